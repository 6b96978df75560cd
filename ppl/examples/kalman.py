"""Exact answers for linear Gaussian models, against which the other examples are judged.

Run by itself, it filters three readings of a random walk.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ppl.numerics.arrays import Floats


class Smoothed(NamedTuple):
    log_evidence: float
    means: Floats
    sds: Floats


def kalman(
    readings: Iterable[ArrayLike],
    *,
    first_mean: ArrayLike,
    first_cov: ArrayLike,
    motion: ArrayLike,
    motion_cov: ArrayLike,
    sensor: ArrayLike,
    sensor_cov: ArrayLike,
) -> Smoothed:
    """Each state given all the readings: a Kalman filter, then a Rauch-Tung-Striebel pass back."""
    move, noise, look, blur, cov = (
        np.atleast_2d(np.asarray(m, float))
        for m in (motion, motion_cov, sensor, sensor_cov, first_cov)
    )
    mean, log_evidence, filtered = np.atleast_1d(np.asarray(first_mean, float)), 0.0, []
    for reading in readings:
        surprise, spread = np.asarray(reading) - look @ mean, look @ cov @ look.T + blur
        log_evidence -= (
            surprise @ np.linalg.solve(spread, surprise)
            + math.log(np.linalg.det(2 * math.pi * spread))
        ) / 2
        gain = cov @ look.T @ np.linalg.inv(spread)
        mean, cov = mean + gain @ surprise, cov - gain @ look @ cov
        filtered.append((mean, cov))
        mean, cov = move @ mean, move @ cov @ move.T + noise
    smoothed = [filtered[-1]]
    for mean, cov in reversed(filtered[:-1]):
        (later_mean, later_cov), predicted = smoothed[-1], move @ cov @ move.T + noise
        gain = cov @ move.T @ np.linalg.inv(predicted)
        smoothed.append(
            (
                mean + gain @ (later_mean - move @ mean),
                cov + gain @ (later_cov - predicted) @ gain.T,
            )
        )
    means, covs = zip(*reversed(smoothed))
    return Smoothed(float(log_evidence), np.array(means), np.sqrt(np.diagonal(covs, 0, 1, 2)))


if __name__ == "__main__":
    print(
        kalman([1, 2, 3], first_mean=0, first_cov=1, motion=1, motion_cov=1, sensor=1, sensor_cov=1)
    )
