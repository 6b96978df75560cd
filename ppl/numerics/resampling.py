"""Resampling schemes, each written once.

CPython runs these functions on float arrays, numba compiles them as they stand, and the exact
checker runs them on object arrays. So they keep to the numpy that all three understand.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ppl.numerics.arrays import Floats, Ints

# (weights, uniforms) -> ancestors. The weights are linear, with a positive sum that need not be
# 1. There is one uniform in [0, 1) for each offspring.
Resampler: TypeAlias = Callable[[Floats, Floats], Ints]


def multinomial(weights: Floats, uniforms: Floats) -> Ints:
    """Independent draws: offspring j descends from the particle whose cell holds u[j]."""
    cumulative, total = _inner_edges(weights)
    return np.searchsorted(cumulative / total, uniforms, side="right")


def stratified(weights: Floats, uniforms: Floats) -> Ints:
    """Offspring j of n descends from the particle whose cell holds (j + u[j]) / n."""
    count = len(uniforms)
    cumulative, total = _inner_edges(weights)
    edges = cumulative / total * count
    strata = np.minimum(edges.astype(np.int64), count - 1)
    return _ancestors(strata + (uniforms[strata] < edges - strata), count)


def systematic(weights: Floats, uniforms: Floats) -> Ints:
    """Offspring j of n descends from the particle whose cell holds (j + u[0]) / n."""
    count = len(uniforms)
    cumulative, total = _inner_edges(weights)
    return _ancestors(points_below(cumulative / total * count, uniforms[0]).astype(np.int64), count)


def points_below(edge: Any, place: float) -> Any:
    """How many of the points j + place, for j = 0, 1, ..., lie below the edge, or below each."""
    return np.ceil(edge - place)


def residual(weights: Floats, uniforms: Floats) -> Ints:
    """Each particle keeps the whole part of its expected offspring; the rest are multinomial."""
    count = len(uniforms)
    relative = weights / weights.max()  # equal weights then expect whole numbers, not 0.999...
    expected = relative * count / np.cumsum(relative)[-1]
    copies = expected.astype(np.int64)
    ends = np.cumsum(copies)
    ancestors = _ancestors(ends, count)
    if ends[-1] < count:
        drawn = multinomial(expected - copies, uniforms[ends[-1] :])
        for offset in range(len(drawn)):
            ancestors[ends[-1] + offset] = drawn[offset]
    return ancestors


def _inner_edges(weights: Floats) -> tuple[Floats, float]:
    """The cumulative weights before the last live particle, and the total.

    That particle's cell is left open above, so no rounding can carry a draw past it.
    """
    last = len(weights) - 1
    while last > 0 and weights[last] == 0:
        last -= 1
    cumulative = np.cumsum(weights)
    return cumulative[:last], cumulative[last]


def _ancestors(ends: Ints, count: int) -> Ints:
    """Ancestors in order, given how many offspring descend from particles 0..i for each i."""
    return np.cumsum(np.bincount(ends, minlength=count)[:count])


SCHEMES: dict[str, Resampler] = {
    "multinomial": multinomial,
    "stratified": stratified,
    "systematic": systematic,
    "residual": residual,
}


def as_resampler(scheme: str | Resampler) -> Resampler:
    if callable(scheme):
        return scheme
    if not isinstance(scheme, str) or scheme not in SCHEMES:
        raise ValueError(
            f"unknown resampling scheme {scheme!r}. Use one of {', '.join(map(repr, SCHEMES))}, "
            "or a function (weights, uniforms) -> ancestors."
        )
    return SCHEMES[scheme]


def resampler_name(resampler: Resampler) -> str:
    return str(getattr(resampler, "__name__", resampler))


def checked_ancestors(resampler: Resampler, result: object, weights: Floats, count: int) -> Ints:
    """What `resampler` returned, as `count` int64 indexes of particles that have weight."""
    ancestors = np.asarray(result)
    if ancestors.dtype == object:
        ancestors = np.asarray(ancestors.tolist())
    if ancestors.shape != (count,):
        fault = f"an array of shape {ancestors.shape} for {count} uniforms"
    elif ancestors.dtype.kind not in "iu":
        fault = f"values of type {ancestors.dtype}"
    elif (outside := ancestors[(ancestors < 0) | (ancestors >= len(weights))]).size:
        fault = f"the index {outside[0]} for {len(weights)} particles"
    elif (dead := ancestors[weights[ancestors] == 0]).size:
        fault = f"the index {dead[0]}, whose weight is zero"
    else:
        return ancestors.astype(np.int64, copy=False)
    raise ValueError(
        f"the resampler {resampler_name(resampler)} returned {fault}. It must return one integer "
        "for each uniform: the index of a particle whose weight is positive."
    )
