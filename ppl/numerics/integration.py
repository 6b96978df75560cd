"""The exact distribution of a function of uniforms, found by running the function itself.

Each uniform is a symbol that ranges over an interval. A comparison that the interval does not
decide splits it: the run goes on in the lower part, and another run takes the upper.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from numbers import Rational, Real
from typing import Any, NoReturn, TypeVar

import numpy as np

from ppl.numerics.regions import Region
from ppl.numerics.resampling import Resampler, checked_ancestors, resampler_name

A = TypeVar("A")

_ZERO, _ONE = Fraction(0), Fraction(1)
_MAX_CELLS = 100_000
_MAX_SPLITS = 2_000


class NotIntegrableError(ValueError):
    """The function does something with its numbers that has no exact rational answer."""


class _Cell:
    """The region that one run stands for, and the regions that it has split off."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.split_off: list[Region] = []

    def is_below(self, index: int, bound: Fraction) -> bool:
        region = self.region
        if region.lows[index] < bound < region.highs[index]:
            self._split(region.below(index, bound), region.above(index, bound))
        return bound > region.lows[index]

    def is_before(self, first: int, second: int) -> bool:
        region = self.region
        if not {(first, second), (second, first)} & region.order:
            self._split(region.ordered(first, second), region.ordered(second, first))
        return (first, second) in self.region.order

    def _split(self, kept: Region, other: Region) -> None:
        if len(self.split_off) == _MAX_SPLITS:
            raise NotIntegrableError("it never stops comparing its uniforms")
        self.region = kept
        self.split_off.append(other)


def _rational(number: Real) -> Fraction:
    """A float counts as the simple fraction that rounds to it, as `i / n` gives."""
    if isinstance(number, Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    if math.isfinite(number):
        simple = Fraction(float(number)).limit_denominator(10_000)
        if float(simple) == number:
            return simple
    raise NotIntegrableError(f"it computes with the rounded float {number}")


def _binary(operation: Callable[["_Affine", "_Affine"], Any]) -> Callable[["_Affine", Any], Any]:
    def method(self: "_Affine", other: object) -> Any:
        if isinstance(other, np.bool_):
            other = int(other)
        if isinstance(other, Real):
            other = _Affine(self.cell, _rational(other))
        return operation(self, other) if isinstance(other, _Affine) else NotImplemented

    return method


class _Affine:
    """The number offset + slope * u[index]. Weights are such numbers too, with no slope, so that
    adding one to the float 0.0 does not round it."""

    __slots__ = ("cell", "index", "offset", "slope")

    def __init__(
        self, cell: _Cell, offset: Fraction, slope: Fraction = _ZERO, index: int = 0
    ) -> None:
        self.cell = cell
        self.offset = offset
        self.slope = slope
        self.index = index

    def _constant(self, use: str) -> Fraction:
        if self.slope:
            raise NotIntegrableError(f"it {use}")
        return self.offset

    def _scaled(self, factor: Fraction) -> "_Affine":
        return _Affine(self.cell, self.offset * factor, self.slope * factor, self.index)

    def _add(self, other: "_Affine") -> "_Affine":
        if self.slope and other.slope and self.index != other.index:
            raise NotIntegrableError("it adds two uniforms")
        index = self.index if self.slope else other.index
        return _Affine(self.cell, self.offset + other.offset, self.slope + other.slope, index)

    def _multiply(self, other: "_Affine") -> "_Affine":
        if not self.slope:
            return other._scaled(self.offset)
        return self._scaled(other._constant("multiplies two uniforms"))

    def _divide(self, other: "_Affine") -> "_Affine":
        return self._scaled(1 / other._constant("divides by a uniform"))

    def _power(self, other: "_Affine") -> "_Affine":
        if other.slope or other.offset.denominator != 1:
            raise NotIntegrableError("it takes a power that is not a whole number")
        base = self._constant("takes a power of a uniform")
        return _Affine(self.cell, base**other.offset.numerator)

    def _less(self, other: "_Affine") -> bool:
        if self.slope and other.slope and self.index != other.index:
            return self._less_than_another_uniform(other)
        gap = self._add(-other)
        if not gap.slope:
            return gap.offset < 0
        return self.cell.is_below(gap.index, -gap.offset / gap.slope) == (gap.slope > 0)

    def _less_than_another_uniform(self, other: "_Affine") -> bool:
        mine, theirs = self._range(), other._range()
        if mine[1] <= theirs[0] or theirs[1] <= mine[0]:
            return mine < theirs
        if (self.offset, self.slope) != (other.offset, other.slope):
            raise NotIntegrableError("it compares two uniforms that are scaled differently")
        return self.cell.is_before(self.index, other.index) == (self.slope > 0)

    def _range(self) -> list[Fraction]:
        ends = self.cell.region.lows[self.index], self.cell.region.highs[self.index]
        return sorted(self.offset + self.slope * end for end in ends)

    __add__ = __radd__ = _binary(_add)
    __mul__ = __rmul__ = _binary(_multiply)
    __sub__ = _binary(lambda a, b: a + -b)
    __rsub__ = _binary(lambda a, b: b + -a)
    __truediv__ = _binary(_divide)
    __rtruediv__ = _binary(lambda a, b: b / a)
    __floordiv__ = _binary(lambda a, b: math.floor(a / b))
    __mod__ = _binary(lambda a, b: a - b * (a // b))
    __pow__ = _binary(_power)
    __lt__ = _binary(_less)
    __gt__ = _binary(lambda a, b: b < a)
    __le__ = _binary(lambda a, b: not b < a)
    __ge__ = _binary(lambda a, b: not a < b)
    __eq__ = _binary(
        lambda a, b: not (a - b if a.index == b.index else a.slope or b.slope or a - b)
    )

    def __neg__(self) -> "_Affine":
        return _Affine(self.cell, -self.offset, -self.slope, self.index)

    def __abs__(self) -> "_Affine":
        return -self if self < 0 else self

    def __bool__(self) -> bool:
        return bool(self.slope or self.offset)  # a uniform hits a given point with probability 0

    def __floor__(self) -> int:
        if not self.slope:
            return math.floor(self.offset)
        whole = math.floor(self._range()[0])
        while self >= whole + 1:
            whole += 1
        return whole

    def __ceil__(self) -> int:
        return -math.floor(-self)

    def __int__(self) -> int:
        return math.ceil(self) if self < 0 else math.floor(self)

    def __round__(self) -> int:
        return math.floor(self + Fraction(1, 2)) if self.slope else round(self.offset)

    def __float__(self) -> NoReturn:
        raise NotIntegrableError("it converts a weight or a uniform to a float")

    def __repr__(self) -> str:
        return f"{self.offset} + {self.slope} * u[{self.index}]" if self.slope else str(self.offset)


class _FlippedCell(_Cell):
    """Of one uniform. A coin says in which part of a split the run goes on."""

    def __init__(self, flip: Callable[[Fraction], bool]) -> None:
        super().__init__(Region((_ZERO,), (_ONE,)))
        self._flip = flip

    def is_below(self, index: int, bound: Fraction) -> bool:
        (low,), (high,) = self.region.lows, self.region.highs
        if not low < bound < high:
            return bound > low
        below = self._flip((bound - low) / (high - low))
        self.region = Region((low,), (bound,)) if below else Region((bound,), (high,))
        return below


def undecided_uniform(flip: Callable[[Fraction], bool]) -> Any:
    """A uniform whose comparisons with rationals are settled by `flip(chance)` as they come."""
    return _Affine(_FlippedCell(flip), _ZERO, _ONE)


def integrate(
    function: Callable[[Any, Any], A], weights: Sequence[Fraction], count: int
) -> Iterator[tuple[A, Fraction]]:
    """Each result of `function(weights, uniforms)`, with the volume of the region that gives it."""
    pending = [Region.cube(count)]
    for _ in range(_MAX_CELLS):
        cell = _Cell(pending.pop())
        result = function(
            np.array([_Affine(cell, weight) for weight in weights], dtype=object),
            np.array([_Affine(cell, _ZERO, _ONE, index) for index in range(count)], dtype=object),
        )
        yield result, cell.region.volume
        pending += cell.split_off
        if not pending:
            return
    raise NotIntegrableError(f"it has over {_MAX_CELLS:,} outcomes for {count} particles")


def ancestor_probabilities(
    resampler: Resampler, weights: Sequence[Fraction], count: int
) -> dict[tuple[int, ...], Fraction]:
    """The probability of each list of ancestors that `resampler` can return."""
    uncompiled = getattr(resampler, "py_func", resampler)
    try:
        outcomes = list(integrate(uncompiled, weights, count))
    except (ValueError, TypeError, AttributeError) as error:
        # numpy reports a failed store into a float array as an error of its own.
        reason = error.__cause__ if isinstance(error.__cause__, NotIntegrableError) else error
        raise NotIntegrableError(
            f"the resampler {resampler_name(resampler)} cannot be integrated exactly: {reason}. "
            "Use few particles, and only comparisons, floor, ceil and arithmetic on one uniform "
            "at a time. Make scratch arrays with np.empty_like(weights), not as floats."
        ) from error
    alive = np.array([float(weight > 0) for weight in weights])
    table: dict[tuple[int, ...], Fraction] = {}
    for result, volume in outcomes:
        ancestors = tuple(checked_ancestors(resampler, result, alive, count).tolist())
        table[ancestors] = table.get(ancestors, _ZERO) + volume
    return table
