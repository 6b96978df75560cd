"""What `sample` and `observe` need of a distribution and of data."""

import itertools
import reprlib
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.dist.base import DiscreteDist, Dist
from ppl.dist.broadcast import check_shape, total_log_density
from ppl.dist.coverage import check_proposal
from ppl.dist.data import as_array, entries, is_container, is_missing, is_number, plain
from ppl.dist.finite import Choice
from ppl.dist.frozen import as_dist
from ppl.dist.supports import joint_mass
from ppl.errors import ModelError
from ppl.numerics.weights import LogFloat, Weight

__all__ = ["as_dist", "check_proposal", "observed_log_density", "observed_weight"]


def observed_log_density(dist: Dist[Any], value: Any, skip_missing: bool) -> float:
    """The log likelihood of one value, or of an array of independent ones."""
    kind = type(value)
    if ((kind is float and value == value) or kind is int or kind is bool) and not dist.value_ndim:
        return dist.log_density(value)
    if kind is np.float64:
        return observed_log_density(dist, float(value), skip_missing)
    dist, value, repeated = _observation(dist, value, skip_missing)
    return _repeated_log_density(dist, value) if repeated else dist.log_density(value)


def observed_weight(dist: Dist[Any], value: Any, skip_missing: bool) -> Weight:
    """The likelihood: a Fraction where the distribution is discrete and rational."""
    dist, value, repeated = _observation(dist, value, skip_missing)
    if not repeated:
        return (
            dist.mass(value)
            if isinstance(dist, DiscreteDist)
            else LogFloat(dist.log_density(value))
        )
    if not value.size:
        return Fraction(1)
    if isinstance(dist, DiscreteDist) and isinstance(dist.mass(value.item(0)), Fraction):
        return joint_mass(itertools.repeat(dist), value.tolist())
    return LogFloat(_repeated_log_density(dist, value))


def _repeated_log_density(dist: Dist[Any], values: NDArray[Any]) -> float:
    if not values.size:
        return 0.0
    return total_log_density(dist.log_densities(values))


def _observation(dist: Dist[Any], value: Any, skip_missing: bool) -> tuple[Dist[Any], Any, bool]:
    """What to score, what to score it with, and whether it is a 1-D array of separate values."""
    nothing = dist, np.empty(0), True
    if not is_container(value):
        value = plain(value)
        if is_missing(value) and not (value is None and _offers_none(dist)):
            _allow_missing(skip_missing, "the observed value is missing")
            return nothing
        if dist.value_ndim:
            check_shape(dist, ())
        _check_numbers(dist, [value])
        return dist, value, False
    shape = dist.value_shape()
    if shape is None:
        return _whole_observation(dist, value, skip_missing)
    values, missing = entries(value)
    if shape != ():
        check_shape(dist, values.shape)
    if values.dtype == object and _offers_none(dist):
        missing &= np.not_equal(values, np.array(None))
    if missing.any():
        _allow_missing(skip_missing, _where_missing(missing))
        if missing.all():
            return nothing
        values = values[~missing]
        dist = dist if shape == () else dist.marginal(~missing)
    if values.dtype == object:
        _check_numbers(dist, values.ravel().tolist())
        values = values if shape == () else as_array(values.ravel().tolist()).reshape(values.shape)
    return (dist, values.ravel(), True) if shape == () else (dist, values, False)


def _whole_observation(dist: Dist[Any], value: Any, skip_missing: bool) -> tuple[Any, Any, bool]:
    """A container that the distribution takes as it is. Only gaps among numbers are missing."""
    if hasattr(value, "__array__") or all(is_number(item) or is_missing(item) for item in value):
        values, missing = entries(value)
        if missing.any() and not (isinstance(dist, Choice) and dist.mass(value)):
            _allow_missing(skip_missing, _where_missing(missing))
            if missing.all():
                return dist, np.empty(0), True
            return dist.marginal(~missing), as_array(values[~missing].tolist()), False
        if hasattr(value, "__array__"):
            value = values
    return dist, value, False


def _offers_none(dist: Dist[Any]) -> bool:
    return isinstance(dist, Choice) and bool(dist.mass(None))


def _where_missing(missing: NDArray[np.bool_]) -> str:
    first = [int(index) for index in np.argwhere(missing)[0]]
    return f"{missing.sum()} of {missing.size} observed values are missing, the first at {first}"


def _allow_missing(skip_missing: bool, found: str) -> None:
    if not skip_missing:
        raise ModelError(
            f"{found} (NaN, None, pd.NA or masked). "
            "Pass skip_missing=True to observe() to leave missing values out of the likelihood."
        )


def _check_numbers(dist: Dist[Any], values: list[Any]) -> None:
    for value in values:
        if not is_number(value) and dist.is_numeric():
            raise ModelError(
                f"{type(dist).__name__} is a distribution over numbers, but the observed value "
                f"is {reprlib.repr(value)}. Pass a number, or a list or array of numbers."
            )
