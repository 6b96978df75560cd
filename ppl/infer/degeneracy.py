"""Warn when a population has come down to a few weights, or to a few ancestors' parameters."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ppl.backends.attempts import Backend
from ppl.backends.forgetting import is_forgotten
from ppl.backends.outcome import Column, Particles
from ppl.backends.pipelines import run_plan
from ppl.backends.plan import Pauses, Plan
from ppl.errors import warn
from ppl.lang.lowering.calls import repeating_names
from ppl.lang.prepared import Prepared
from ppl.numerics.arrays import Ints
from ppl.numerics.weights import effective_size, scaled
from ppl.results.collapse import FEW_DRAWS, origins_from_ties
from ppl.results.columns import leaves, pack

_SAMPLE = 256  # particles to read, which keeps the cost apart from the population's size
_GRID = (np.arange(_SAMPLE) + 0.5) / _SAMPLE
_LEAST_LOSS = 20  # a small population is not a collapsed one
_MOST_QUANTITIES = 16
_PRIOR_RUNS = 12
_repeating_names: WeakKeyDictionary[FunctionType, set[str]] = WeakKeyDictionary()


def warn_if_degenerate(particles: Particles, prepared: Prepared) -> None:
    if problem := _problem(particles, prepared):
        warn(problem)


def _problem(particles: Particles, prepared: Prepared) -> str | None:
    count = len(particles.log_weights)
    few = min(FEW_DRAWS, count / _LEAST_LOSS)
    if few <= 1:
        return None
    if particles.ess < few:
        for_sequences = "" if particles.resampled else ", or infer.smc for a sequence of states"
        return (
            f"the weights have collapsed: the effective size is {particles.ess:.1f}, from "
            f"{count:,} particles, so the answer describes a few of them and not the posterior. "
            f"Use infer.tempered or infer.mh for static parameters{for_sequences}."
        )
    found = next(_collapsed(particles, prepared, few), None) if particles.resampled else None
    return found and (
        f"{found[0]} has collapsed onto about {found[1]:.0f} of the {count:,} particles' "
        "ancestors, so the answer is not the posterior. Resampling cannot renew a value that is "
        "drawn once: use infer.tempered or infer.mh, or infer.pmmh if there are hidden states too."
    )


def _collapsed(particles: Particles, prepared: Prepared, few: float) -> Iterator[tuple[str, float]]:
    """The early states of a healthy filter collapse too, so only lasting values count."""
    edges = scaled(particles.log_weights)[0].cumsum()
    chosen = edges.searchsorted(_GRID * edges[-1])
    part = particles.part(chosen) if particles.part else particles
    picks = np.arange(_SAMPLE) if particles.part else chosen
    backend: Backend = "replay" if particles.backend == "replay" else "python"
    repeating = _repeating(prepared.model.function) if part.sites else set()
    for name in islice((name for name in part.sites if name not in repeating), _MOST_QUANTITIES):
        visits = part.sites[name]()
        if not visits.repeats and visits.counts.all():
            size = _size(visits.origins[picks])
            if size < few and not is_forgotten(prepared, name):
                yield repr(name), size
    for label, numbers in _numbers(part.values()).items():
        ordered, copies = np.sort(numbers[picks]), int(_SAMPLE / few)
        if not (ordered[copies:] == ordered[:-copies]).any():  # with no more, the size is enough
            continue
        origins = origins_from_ties(numbers[picks])
        size = math.inf if origins is None else _size(origins)
        if size < few and _is_continuous(prepared, label, backend):
            yield label, size


def _repeating(function: object) -> set[str]:
    """Kept, since finding them takes as long as a small filter does."""
    if not isinstance(function, FunctionType):
        return set()
    if function not in _repeating_names:
        _repeating_names[function] = repeating_names(function)
    return _repeating_names[function]


def _size(origins: Ints) -> float:
    return effective_size(np.unique(origins, return_counts=True)[1].astype(float))


def _numbers(values: Column) -> dict[str, Any]:
    """The floats in the return value. Of a long sequence, which may be a path, only the last."""
    found = [
        (label, leaf.reshape(len(leaf), -1)[:, -1])
        for label, leaf in leaves(pack(values), "the return value")
        if isinstance(leaf, np.ndarray) and leaf.dtype.kind == "f" and leaf.size
    ]
    return dict(found if len(found) <= _MOST_QUANTITIES else found[-1:])


def _is_continuous(prepared: Prepared, label: str, backend: Backend) -> bool:
    """Whether the prior gives no ties, so that those in the posterior are copies."""
    with suppress(Exception):  # without its conditions, a model may fail
        plan = Plan(_PRIOR_RUNS, (), Pauses.NEVER, weighted=False)
        numbers = _numbers(run_plan(plan, prepared, 0, backend).values())[label]
        return len(np.unique(numbers)) == _PRIOR_RUNS
    return False
