"""A distribution restricted to an interval."""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property
from typing import Any, overload

import attrs
import numpy as np
from numpy.typing import NDArray

from ppl.dist.base import A, DiscreteDist, Dist, Elementwise, Family
from ppl.dist.counts import Counts
from ppl.dist.parameters import Domain, Scalar, as_number
from ppl.dist.supports import integers
from ppl.dist.tails import log_complement
from ppl.errors import BeyondFloats, ModelError
from ppl.numerics.arrays import Floats
from ppl.numerics.special import HUGE, TINY
from ppl.numerics.streams import Rng
from ppl.numerics.weights import LogFloat, Weight, log_add

_LIMIT = Domain(-math.inf, math.inf, "a number")
_LOG_WORTH_REJECTING = math.log(0.05)  # with less mass, inversion costs less than redrawing
_MOST_REDRAWS = 200
# Beyond these, rounding would leave the normaliser with fewer than six correct digits.
_NARROWEST = 1e-9
_FARTHEST = -1e9


def _between(low: float, high: float) -> float:
    """A point that halves an interval: by magnitude if it is wide, so that any float is near."""
    if low < 0 < high:
        return 0.0
    near, far = min(abs(low), abs(high)), max(abs(low), abs(high))
    middle = near + (far - near) / 2
    if far > 4 * near:
        middle = min(math.sqrt(max(near, TINY)) * math.sqrt(far), 1e4 * max(near, 1.0))
    return middle if high > 0 else -middle


@attrs.define(init=False, eq=False, repr=False)
class Truncated(Family[A]):
    """`dist`, given that its value is from low to high, both included. Discrete if `dist` is."""

    dist: Elementwise[Any]
    low: float = -math.inf
    high: float = math.inf
    log_below: float = attrs.field(init=False)
    log_inside: float = attrs.field(init=False)
    log_above: float = attrs.field(init=False)

    @overload
    def __new__(
        cls, dist: DiscreteDist[A], low: Scalar = ..., high: Scalar = ...
    ) -> "DiscreteTruncated[A]": ...
    @overload
    def __new__(cls, dist: Dist[A], low: Scalar = ..., high: Scalar = ...) -> "Truncated[A]": ...
    def __new__(cls, dist: Any, low: Scalar = -math.inf, high: Scalar = math.inf) -> "Truncated[A]":
        has_tails = getattr(type(dist), "log_tails", None) not in (None, Elementwise.log_tails)
        if not (has_tails and isinstance(dist, Elementwise) and dist.value_shape() == ()):
            raise ModelError(
                f"Truncated cannot restrict {dist!r}: it needs a built-in family of numbers, with "
                "scalar parameters and known tails. For array parameters, loop over the entries."
            )
        self = object.__new__(DiscreteTruncated if dist.is_discrete() else Truncated)
        self.dist = dist
        self.low = as_number(low, "Truncated", "low", _LIMIT)
        self.high = as_number(high, "Truncated", "high", _LIMIT)
        self.__attrs_post_init__()
        return self

    def valid(self) -> bool:
        return self.low <= self.high

    def problem(self) -> str:
        return (
            f"{self.dist!r} has no mass from low={self.low} to high={self.high}, or too little to "
            "normalise accurately. Check their order, or widen the interval."
        )

    def prepare(self) -> None:
        below, from_low = self._tails(self._just_below(self.low))
        to_high, above = self._tails(float(self.high))
        # Subtract the two smaller tails, which have the more digits.
        outer, inner = (to_high, below) if to_high < from_low else (from_low, above)
        if not (outer > _FARTHEST and outer - inner > _NARROWEST * max(1.0, -outer)):
            if outer > -math.inf and not self.dist.is_discrete():  # only rounding is at fault
                raise BeyondFloats(self.problem())
            raise ModelError(self.problem())
        self.log_below = below
        self.log_inside = outer + log_complement(inner - outer)
        self.log_above = above

    def _tails(self, value: float) -> tuple[float, float]:
        first, last = self.dist.bounds()
        if value < first or value == -math.inf:
            return -math.inf, 0.0
        if value >= last:
            return 0.0, -math.inf
        return self.dist.log_tails(self.dist.round_down(value))

    def bounds(self) -> tuple[float, float]:
        first, last = self.dist.bounds()
        low, high = max(float(first), float(self.low)), min(float(last), float(self.high))
        if self.dist.is_discrete():
            return float(np.ceil(low)), float(np.floor(high))
        return low, high

    def _just_below(self, value: float) -> float:
        """The point whose lower tail is P(X < value)."""
        return float(np.ceil(float(value))) - 1 if self.dist.is_discrete() else float(value)

    def sample(self, rng: Rng) -> A:
        draw: A = self._draw(rng)
        return draw

    def _draw(self, rng: Rng) -> Any:
        if self.log_inside > _LOG_WORTH_REJECTING:
            for _ in range(_MOST_REDRAWS):
                value = self.dist.draw(rng)
                if self.low <= value <= self.high:
                    return value
        return self._quantile(rng.uniform())

    def _quantile(self, u: float) -> float:
        """Bisect for the least value that has a share u of the mass at or below it."""
        lower = log_add(self.log_below, math.log(u) + self.log_inside)
        upper = log_add(self.log_above, math.log1p(-u) + self.log_inside)
        first, last = self.bounds()
        low, high = max(self._just_below(first), -HUGE), min(last, HUGE)
        while True:
            middle = _between(low, high)
            if not low < middle < high:
                # A density may be 0 or infinite at the very end of its support.
                at_end = high == last and not self.dist.is_discrete()
                return self.dist.round_down(low if at_end else max(high, first))
            at_most, beyond = self._tails(middle)
            if at_most < lower if lower < upper else beyond > upper:
                low = middle
            else:
                high = middle

    def log_density(self, value: A) -> float:
        number: Any = value
        inside = self.low <= number <= self.high
        return self.dist.log_density(number) - self.log_inside if inside else -math.inf

    def log_densities(self, values: NDArray[Any]) -> Floats:
        inside = (values >= self.low) & (values <= self.high)
        return np.where(inside, self.dist.log_densities(values) - self.log_inside, -math.inf)


@attrs.define(init=False, eq=False, repr=False)
class DiscreteTruncated(Truncated[A], DiscreteDist[A]):
    def _counts(self) -> Counts[Any]:
        assert isinstance(self.dist, Counts)
        return self.dist

    def support(self) -> Iterable[Any]:
        return integers(*self.bounds(), self._counts().centre())

    def mass(self, value: A) -> Weight:
        untruncated = self._counts().mass(value)
        if isinstance(untruncated, LogFloat) or not isinstance(self._inside, Fraction):
            return LogFloat(self.log_density(value))
        number: Any = value
        return untruncated / self._inside if self.low <= number <= self.high else Fraction(0)

    @cached_property
    def _inside(self) -> Weight:
        """The mass of the interval, summed over the interval or its complement, whichever ends."""
        counts, (low, high) = self._counts(), self.bounds()
        endless = high == math.inf
        summed = range(int(counts.bounds()[0]), int(low)) if endless else self.support()
        total: Any = sum(map(counts.mass, summed), Fraction(0))
        if isinstance(total, LogFloat):
            return LogFloat(self.log_inside)
        return Fraction(1 - total if endless else total)
