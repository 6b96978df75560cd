"""The measurements that steer tempering."""

import math

import numpy as np

from ppl.numerics.arrays import Floats
from ppl.numerics.weights import effective_size, scaled

_LOG_SMALLEST_GAP, _HALVINGS = -700.0, 24


def next_gap(log_likelihoods: Floats, most: float, ess_threshold: float) -> float:
    """The largest rise in the power, up to `most`, that keeps this share of the effective size."""
    relative = log_likelihoods - log_likelihoods.max()

    def is_safe(gap: float) -> bool:
        return effective_size(scaled(gap * relative)[0]) >= ess_threshold * len(relative)

    if is_safe(most):
        return most
    low, high = _LOG_SMALLEST_GAP, math.log(most)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if is_safe(math.exp(middle)) else (low, middle)
    return math.exp(low)


def autocorrelation_times(series: Floats, chains: int) -> Floats:
    """For each column, the states that make one independent draw, from 1 to a chain's length.

    The rows are the chains' states, one chain after another. Ranks make it safe for heavy tails.
    """
    starts = len(series) * np.arange(chains + 1) // chains
    times = np.ones(series.shape[1])
    for index, column in enumerate(series.T):
        _, which, ties = np.unique(column, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(ties) - ties / 2)[which] - len(column) / 2
        if len(ties) > 1:
            times[index] = (np.add.reduceat(ranks, starts[:-1]) ** 2).sum() / (ranks**2).sum()
    return np.maximum(times, 1.0)
