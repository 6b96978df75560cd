"""Compile a user's resampler, so that one written as a loop is as quick as ours."""

import inspect
from typing import Any

import numpy as np
from numba import njit
from numba.core.errors import NumbaError

from ppl.numerics.resampling import Resampler

_SIGNATURE = "int64[:](float64[::1], float64[::1])"
_compiled: dict[Resampler, tuple[list[Any], Resampler]] = {}


def compiled(resampler: Resampler) -> Resampler:
    """The resampler under numba if that is possible and safe, and otherwise as it is."""
    if not inspect.isfunction(resampler):
        return resampler
    # numba freezes the values of outer names.
    names = inspect.getclosurevars(resampler)
    outer = [*names.globals.values(), *names.nonlocals.values()]
    if any(isinstance(value, np.ndarray) for value in outer):
        return resampler
    frozen = [value if np.isscalar(value) else id(value) for value in outer]
    if resampler not in _compiled or _compiled[resampler][0] != frozen:
        try:
            _compiled[resampler] = frozen, njit(_SIGNATURE, boundscheck=True)(resampler)
        except NumbaError:
            _compiled[resampler] = frozen, resampler
    return _compiled[resampler][1]
