"""Rank-normalised split R-hat and bulk effective size (Vehtari and others, 2021).

Each takes an array of series by chains by draws, and gives a number for each series.
"""

import functools

import numpy as np

from ppl.numerics.arrays import Floats
from ppl.numerics.streams import normal_quantile

FEWEST_DRAWS = 4
_WORTH_SCIPY = 100_000  # draws; for fewer, importing it takes longer than a loop


def _split(series: Floats) -> Floats:
    half = series.shape[2] // 2
    return np.concatenate([series[..., :half], series[..., -half:]], axis=1)


@functools.lru_cache(maxsize=1)
def _score_table(size: int) -> Floats:
    """The scores of the ranks 1, 1.5, 2 and so on, up to `size`."""
    levels = (np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4)
    if size < _WORTH_SCIPY:
        return np.fromiter(map(normal_quantile, levels.tolist()), float)
    from scipy.special import ndtri

    return ndtri(levels)


def _normal_scores(series: Floats) -> tuple[Floats, Floats]:
    """Each draw's rank among all chains, ties averaged, as a normal quantile; and the medians."""
    # scipy.stats has ranks, but takes a second to import.
    pooled = series.reshape(len(series), -1)
    size = pooled.shape[1]
    order = pooled.argsort(axis=1)
    order += np.arange(0, pooled.size, size)[:, None]
    ordered = pooled.take(order)
    starts_tie = np.ones(pooled.shape, bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=starts_tie[:, 1:])
    edges = np.append(np.flatnonzero(starts_tie), pooled.size)
    # Twice a tie's mean position, less twice its row's start.
    places = edges[:-1] + edges[1:] - 1 - edges[:-1] // size * (2 * size)
    scores = np.empty(pooled.shape)
    scores.ravel()[order.ravel()] = np.repeat(_score_table(size).take(places), np.diff(edges))
    scores[np.isnan(ordered[:, -1])] = np.nan
    return scores.reshape(series.shape), (ordered[:, size // 2] + ordered[:, size // 2 - 1]) / 2


def _variances(series: Floats) -> tuple[Floats, Floats]:
    """The variance within chains, and the estimate that adds the variance between them."""
    _, chains, draws = series.shape
    means, squares = _moments(series)
    within = squares.sum(axis=1) / (chains * (draws - 1))
    return within, within * (draws - 1) / draws + _moments(means)[1] / (chains - 1)


def _moments(numbers: Floats) -> tuple[Floats, Floats]:
    """Along the last axis: the mean, and the sum of squares about it."""
    means = numbers.sum(axis=-1) / numbers.shape[-1]
    offsets = numbers - means[..., None]
    return means, np.einsum("...i,...i", offsets, offsets)


def r_hat(series: Floats) -> Floats:
    """The worse of the figures for location and for spread; NaN for a constant."""
    halves = _split(series)
    return _r_hat(halves, *_normal_scores(halves))


def bulk_ess(series: Floats) -> Floats:
    return _bulk_ess(_normal_scores(_split(series))[0])


def both(series: Floats) -> Floats:
    """`r_hat` and `bulk_ess` in two rows, ranking the draws only once."""
    halves = _split(series)
    scores, medians = _normal_scores(halves)
    return np.stack([_r_hat(halves, scores, medians), _bulk_ess(scores)])


@np.errstate(divide="ignore", invalid="ignore")
def _r_hat(halves: Floats, scores: Floats, medians: Floats) -> Floats:
    folded, _ = _normal_scores(np.abs(halves - medians[:, None, None]))
    location, spread = (pooled / within for within, pooled in map(_variances, (scores, folded)))
    worse: Floats = np.sqrt(np.fmax(location, spread))
    return worse


@np.errstate(divide="ignore", invalid="ignore")
def _bulk_ess(scores: Floats) -> Floats:
    _, chains, draws = scores.shape
    size = chains * draws
    within, pooled = _variances(scores)
    padded = 1 << (2 * draws - 1).bit_length()
    spectrum = np.fft.rfft(scores - scores.mean(axis=2, keepdims=True), padded)
    covariance = np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1))[:, :draws] / draws
    correlation = 1 - (within[:, None] - covariance) / pooled[:, None]
    correlation[:, 0] = 1

    # Geyer's rule: sum the lags in pairs, forced to fall, until a pair is not positive.
    lags = 2 * max(1, (draws - 1) // 2)
    even = correlation[:, 0:lags:2]
    pairs = even + correlation[:, 1:lags:2]
    kept = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    total = (np.minimum.accumulate(pairs[:, :-1], axis=1) * kept).sum(axis=1)
    stop = np.arange(len(pairs)), kept.sum(axis=1)
    last_lag = np.where(pairs[stop] < 0, np.maximum(even[stop], 0), even[stop])
    time = np.maximum(2 * total - 1 + last_lag, 1 / np.log10(size))
    return np.where(pooled == 0, size, np.where(np.isnan(pooled), np.nan, size / time))
