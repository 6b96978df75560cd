"""Whether a job is large enough to repay compiling. It depends on nothing but the job."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ppl.lang.bytecode import nested_code
from ppl.lang.prepared import Prepared

LARGE = 20_000
"""Particles times the length of a run."""
_SHORTEST_RUN = 20
_SCORES_PER_STEP, _NUMBERS_PER_STEP = 5, 50  # that cost about as much as one
_SCALAR_SLOWDOWN = 8  # of a density over an array, without vector instructions


def is_large(prepared: Prepared, particles: int) -> bool:
    if particles * _SHORTEST_RUN >= LARGE:
        return True
    return any(particles * length >= LARGE for length in _lengths(prepared))


def step_cost(prepared: Prepared, scores: int, choices: int, wide: bool = True) -> float:
    """Of going from one choice to the next, in a run that has so many, where a bare step is 1."""
    numbers = sum(
        item.size if isinstance(item, np.ndarray) else len(item)
        for item in prepared.setting.shared.objects.values()
        if isinstance(item, np.ndarray | list | tuple)
    )
    numbers *= 1 if wide else _SCALAR_SLOWDOWN
    return 1 + float(scores / _SCORES_PER_STEP + numbers / _NUMBERS_PER_STEP) / max(choices, 1)


def _lengths(prepared: Prepared) -> Iterator[int]:
    """Guesses at the length of a run: the sizes of the data, and the whole numbers in sight."""
    m = prepared.model
    yield from map(_length, (*m.args, *m.kwargs.values()))
    if code := getattr(m.function, "__code__", None):
        for inner in nested_code(code):
            yield from (constant for constant in inner.co_consts if type(constant) is int)
            yield from (_length(m.function.__globals__.get(name)) for name in inner.co_names)
    yield from map(_length, list(prepared.setting.shared.objects.values()))


def _length(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.size
    if type(value) is int:
        return value
    return len(value) if isinstance(value, list | tuple | range) else 0
