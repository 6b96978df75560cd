"""Weights: exact rationals while they can be, and log floats once a float is involved."""

import math
from fractions import Fraction
from functools import total_ordering
from numbers import Rational, Real
from typing import SupportsFloat, TypeAlias

import attrs
import numpy as np

from ppl.errors import ModelError
from ppl.numerics.arrays import Floats


@total_ordering
@attrs.frozen(eq=False, repr=False)
class LogFloat:
    """A non-negative number held as its logarithm, so that long products do not underflow."""

    log: float

    def __mul__(self, other: SupportsFloat) -> "LogFloat":
        return LogFloat(self.log + log_of(other))

    def __truediv__(self, other: SupportsFloat) -> "LogFloat":
        if not other:
            raise ZeroDivisionError("division by a zero weight")
        return LogFloat(self.log - log_of(other))

    def __rtruediv__(self, other: SupportsFloat) -> "LogFloat":
        return LogFloat(log_of(other)) / self

    def __add__(self, other: SupportsFloat) -> "LogFloat":
        return LogFloat(log_add(self.log, log_of(other)))

    __rmul__ = __mul__
    __radd__ = __add__

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LogFloat | Real):
            return NotImplemented
        return not float(other) < 0 and self.log == log_of(other)

    def __lt__(self, other: SupportsFloat) -> bool:
        return not float(other) < 0 and self.log < log_of(other)

    def __bool__(self) -> bool:
        return self.log > -math.inf

    def __float__(self) -> float:
        return math.exp(self.log) if self.log < 709.78 else math.inf

    def __repr__(self) -> str:
        return f"exp({self.log!r})" if 700 < abs(self.log) < math.inf else f"{float(self):.12g}"


Weight: TypeAlias = Fraction | LogFloat


def log_add(first: float, second: float) -> float:
    high, low = (first, second) if first > second else (second, first)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


def log_of(number: SupportsFloat) -> float:
    """The logarithm of a non-negative number, even of a rational beyond the range of a float."""
    if isinstance(number, LogFloat):
        return number.log
    if not number:
        return -math.inf
    if not isinstance(number, float) and isinstance(number, Rational):
        return math.log(number.numerator) - math.log(number.denominator)
    return math.log(number)


def as_weight(number: SupportsFloat) -> Weight:
    """A checked weight: a Fraction for a rational number, and otherwise a LogFloat."""
    if isinstance(number, LogFloat):
        return number
    if isinstance(number, np.generic | np.ndarray) and number.ndim == 0:
        number = number.item()
    if not isinstance(number, Real) or number < 0 or not number < math.inf:
        raise ModelError(
            f"a weight must be one finite number, 0 or more, but this one is {number!r}. "
            "Check the values that it is computed from; for a log weight, use factor()."
        )
    return Fraction(number) if isinstance(number, Rational) else LogFloat(log_of(number))


def checked_log_weight(log_weight: SupportsFloat) -> float:
    """A log weight as a float. Minus infinity is a real weight; NaN and plus infinity are not."""
    if not isinstance(log_weight, float) and (
        getattr(log_weight, "shape", None) or not hasattr(log_weight, "__float__")
    ):
        raise ModelError(
            f"a log weight must be one number, but this one is {log_weight!r}. Sum the terms."
        )
    value = float(log_weight)
    if not value < math.inf:
        raise ModelError(
            f"the weight here is {'infinite' if value > 0 else 'NaN'} (log weight {value}). "
            "Check the values that it is computed from; -inf is how to rule a run out."
        )
    return value


def relative(small: Floats, huge: Floats) -> tuple[Floats, float]:
    """Log weights that come in two parts, less a huge term common to them; and that term."""
    if not np.count_nonzero(huge):
        return small, 0.0
    common = float(huge[small > -math.inf].max(initial=-math.inf))
    return (small + (huge - common), common) if common > -math.inf else (small, 0.0)


def scaled(log_weights: Floats) -> tuple[Floats, float]:
    """Linear weights whose largest is 1, and the log of the scale (-inf if all are zero)."""
    top = float(log_weights.max(initial=-math.inf))
    return np.exp(log_weights - (top if top > -math.inf else 0.0)), top


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size: (sum w)^2 / sum w^2."""
    total = float(weights.sum())
    return total * total / float((weights * weights).sum()) if total else 0.0


def log_total(log_weights: Floats) -> float:
    weights, scale = scaled(log_weights)
    return scale + math.log(weights.sum()) if scale > -math.inf else scale
