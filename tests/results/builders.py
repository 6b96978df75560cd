"""Posteriors made by hand, as a back end would make them."""

import numpy as np

from ppl.numerics.weights import effective_size, scaled
from ppl.results import ChainPosterior, Posterior, Site


def site(runs, repeats=False, origins=None):
    """From each run's list of visits."""
    flat = [value for run in runs for value in run]
    return Site(flat, np.array([len(run) for run in runs]), repeats, origins)


def path(table, origins=None):
    """From an array of runs by visits."""
    runs, visits, *shape = table.shape
    origins = None if origins is None else origins.ravel()
    return Site(table.reshape(-1, *shape), np.full(runs, visits), origins=origins)


def _lazily(sites):
    return {name: lambda each=each: each for name, each in (sites or {}).items()}


def posterior(values, weights=None, sites=None, log_weights=None, **options):
    if log_weights is None:
        log_weights = np.zeros(len(values)) if weights is None else np.log(weights)
    log_weights = np.asarray(log_weights, dtype=float)
    defaults = {"log_evidence": -1.5, "ess": effective_size(scaled(log_weights)[0])}
    return Posterior(
        values=lambda: values,
        log_weights=log_weights,
        sites=_lazily(sites),
        backend="python",
        **defaults | options,
    )


def chain(values, chains, sites=None, acceptance=None):
    return ChainPosterior(
        values=lambda: values,
        sites=_lazily(sites),
        chains=chains,
        draws=len(values) // chains,
        acceptance=acceptance or {"walk": 0.4},
        backend="python",
    )


def autoregressive(coefficient, shape, seed=0):
    """Series along the second axis."""
    series = np.random.default_rng(seed).normal(size=shape)
    for draw in range(1, shape[1]):
        series[:, draw] += coefficient * series[:, draw - 1]
    return series


def collapsed_path(runs=1000, visits=20):
    """A path whose first visit has two ancestors, its second four, and so on."""
    origins = np.arange(runs)[:, None] % 2 ** np.arange(1, visits + 1)
    draws = np.random.default_rng(0).normal(size=(runs, visits))
    return np.take_along_axis(draws, origins, axis=0), origins
