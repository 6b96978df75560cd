"""Distributions given by a table of weights."""

import bisect
import itertools
import math
import reprlib
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from fractions import Fraction
from functools import cached_property
from math import inf
from numbers import Real
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from ppl.dist.base import A, DiscreteDist, Family, Shape, hashable
from ppl.dist.parameters import NON_NEGATIVE, Scalar, as_vector
from ppl.dist.variates import pick
from ppl.errors import ModelError
from ppl.numerics.special import log, native_form
from ppl.numerics.streams import Rng
from ppl.numerics.weights import LogFloat, Weight, log_of

Weights: TypeAlias = Sequence[Scalar | LogFloat] | NDArray[Any]

_SUM_TOLERANCE = 1e-6  # admits probabilities that were rounded to float32
_PLAIN_SEQUENCES = (list, tuple)


def as_weights(given: Any, family: str, name: str) -> tuple[Any, ...]:
    """A private copy of a sequence of non-negative numbers."""
    if type(given) in _PLAIN_SEQUENCES and given:
        for weight in given:
            if (type(weight) is not float and type(weight) is not int) or not 0.0 <= weight < inf:
                break
        else:
            return tuple(given)
    return tuple(as_vector(given, family, name, NON_NEGATIVE).tolist())


def total_of(weights: Sequence[float]) -> float:
    """The sum of the weights, or 0 if any is negative or NaN."""
    for weight in weights:
        if not weight >= 0:
            return 0.0
    return sum(weights)


def _nearly_one(total: float) -> bool:
    return abs(total - 1) <= _SUM_TOLERANCE


@native_form(_nearly_one)
def is_one(total: float) -> bool:
    """Whether probabilities with this sum are complete: exactly so if they are rational."""
    return _nearly_one(total) if isinstance(total, float) else total == 1


def sum_problem(family: str, probs: Sequence[float]) -> str:
    return (
        f"{family}'s probs must sum to 1, but {reprlib.repr(list(probs))} sum to {sum(probs)}. "
        "Divide them by their sum."
    )


def fit(weights: Sequence[float] | None, count: int) -> bool:
    """Whether these optional weights can be normalised over so many options."""
    if weights is None:
        return count > 0
    return len(weights) == count and 0 < total_of(weights) < inf


def fit_problem(family: str, options: str, weights: Sequence[float] | None, count: int) -> str:
    if weights is None or not count:
        return f"{family}'s {options} are empty. Give at least one."
    if len(weights) != count:
        return f"{family} has {count} {options} but {len(weights)} weights. Give one weight each."
    return (
        f"{family}'s weights must have a finite sum greater than 0, but "
        f"{reprlib.repr(list(weights))} sum to {sum(weights)}. Check how they are computed."
    )


def pick_option(weights: Sequence[float] | None, count: int, rng: Rng) -> int:
    if weights is None:
        return int(rng.uniform() * count)
    return pick(weights, rng.uniform() * sum(weights))


def share(weight: Any, total: Any) -> Weight:
    """weight / total, as a Fraction if both are rational."""
    if isinstance(total, float):
        return LogFloat(log_of(weight) - math.log(total))
    return Fraction(weight, total)


@attrs.define(init=False, eq=False, repr=False)
class Categorical(Family[int], DiscreteDist[int]):
    """The index i with probability probs[i]."""

    probs: Sequence[float]
    total: float = attrs.field(init=False)

    def __init__(self, probs: Weights) -> None:
        self.probs = weights = as_weights(probs, "Categorical", "probs")
        self.total = total = sum(weights)
        if total != 1:  # the weights are already known to be non-negative
            self.__attrs_post_init__()

    def valid(self) -> bool:
        return is_one(total_of(self.probs))

    def problem(self) -> str:
        return sum_problem("Categorical", self.probs) + " Choice normalises its weights."

    def prepare(self) -> None:
        self.total = sum(self.probs)

    def sample(self, rng: Rng) -> int:
        return pick(self.probs, rng.uniform() * self.total)

    def _prob(self, value: float) -> float:
        return self.probs[int(value)] if 0 <= value < len(self.probs) and value % 1 == 0 else 0

    def log_density(self, value: int) -> float:
        return log(self._prob(value) / self.total)

    def mass(self, value: int) -> Weight:
        return share(self._prob(value), self.total)

    def support(self) -> list[int]:
        return [index for index, prob in enumerate(self.probs) if prob > 0]


class _ByEquality:
    """A dictionary key for an unhashable value."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByEquality) and _equal(self.value, other.value)


def _equal(first: Any, second: Any) -> bool:
    try:
        return first is second or bool(first == second)
    except ValueError:  # they hold arrays
        if isinstance(first, Mapping) and isinstance(second, Mapping):
            return first.keys() == second.keys() and all(_equal(first[k], second[k]) for k in first)
        if isinstance(first, tuple) and isinstance(second, tuple):
            return len(first) == len(second) and all(map(_equal, first, second))
        return False


def lookup_key(value: Any) -> Hashable:
    """A dictionary key that equal values share."""
    try:
        hash(value)
    except TypeError:
        value = hashable(value)
        try:
            hash(value)
        except TypeError:
            return _ByEquality(value)
    key: Hashable = value
    return key


@attrs.define(init=False, eq=False, repr=False)
class Choice(Family[A], DiscreteDist[A]):
    """One of `values`, in proportion to `weights`, or uniformly. Repeated values add up."""

    values: Sequence[A]
    weights: Sequence[float] | None = None

    def __init__(self, values: Iterable[A], weights: Weights | None = None) -> None:
        if isinstance(values, Set | Mapping) and not isinstance(values, type({}.keys())):
            raise ModelError(
                f"Choice's values must be a sequence, but they are a {type(values).__name__}. "
                "Pass sorted(values), or for a table, its keys and then a list of its weights."
            )
        flat = isinstance(values, np.ndarray) and values.ndim == 1
        self.values = tuple(np.asarray(values).tolist() if flat else values)
        self.weights = None if weights is None else as_weights(weights, "Choice", "weights")
        self.__attrs_post_init__()

    def valid(self) -> bool:
        return fit(self.weights, len(self.values))

    def problem(self) -> str:
        return fit_problem("Choice", "values", self.weights, len(self.values))

    def _sample_by_scan(self, rng: Rng) -> A:
        return self.values[pick_option(self.weights, len(self.values), rng)]

    def _log_density_by_scan(self, value: A) -> float:
        matching, total = 0.0, 0.0
        for index, option in enumerate(self.values):
            weight = 1.0 if self.weights is None else self.weights[index]
            matching += weight if option == value else 0.0
            total += weight
        return log(matching / total)

    # A posterior makes a Choice of many thousands of values, so CPython looks them up in tables.

    @cached_property
    def _cumulative(self) -> list[float]:
        return list(itertools.accumulate(self.weights or [1] * len(self.values)))

    @cached_property
    def _table(self) -> dict[Hashable, tuple[A, float]]:
        table: dict[Hashable, tuple[A, float]] = {}
        for value, weight in zip(self.values, self.weights or itertools.repeat(1)):
            if weight > 0:
                key = lookup_key(value)
                first, so_far = table.get(key, (value, 0))
                table[key] = first, so_far + weight
        return table

    @native_form(_sample_by_scan)
    def sample(self, rng: Rng) -> A:
        if self.weights is None or len(self.values) < 16:
            return self._sample_by_scan(rng)
        total = self._cumulative[-1]
        return self.values[bisect.bisect(self._cumulative, rng.uniform() * total)]

    @native_form(_log_density_by_scan)
    def log_density(self, value: A) -> float:
        return log_of(self.mass(value))

    def mass(self, value: A) -> Weight:
        _, weight = self._table.get(lookup_key(value), (value, 0))
        return share(weight, self._cumulative[-1])

    def member(self, value: A) -> A:
        """The option that equals `value`, such as True for 1, or else the value itself."""
        return self._table.get(lookup_key(value), (value, 0))[0]

    def support(self) -> list[A]:
        return [value for value, _ in self._table.values()]

    def value_shape(self) -> Shape | None:
        nested = any(isinstance(value, list | tuple | np.ndarray) for value in self.values)
        return None if nested else ()

    def is_numeric(self) -> bool:
        return all(isinstance(value, Real) for value in self.values)

    def key(self) -> Hashable:
        # 1, 1.0 and True are equal, yet a model can tell them apart.
        values: Any = tuple((type(value), lookup_key(value)) for value in self.values)
        return values, hashable(self.weights)
