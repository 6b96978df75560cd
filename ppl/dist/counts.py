"""Families over a run of consecutive integers."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, ClassVar

import attrs
import numpy as np

from ppl.dist.base import A, DiscreteDist, Elementwise
from ppl.dist.elementwise import elementwise
from ppl.dist.parameters import (
    B,
    Count,
    N,
    NonNegative,
    Positive,
    PositiveProbability,
    Probability,
    Whole,
    ZeroOrOne,
)
from ppl.dist.supports import integers
from ppl.dist.tails import beta_tails, from_upper, gamma_tails
from ppl.dist.variates import beta_variate, binomial_variate, log_gamma_variate, poisson_variate
from ppl.numerics.special import (
    exp,
    is_whole,
    lgamma,
    log,
    log1p,
    log_binomial,
    log_choose,
    log_poisson,
    log_rising,
    where,
    xlog1py,
    xlogy,
)
from ppl.numerics.streams import Rng
from ppl.numerics.weights import LogFloat, Weight

_CELLS = 2**52  # how many values `rng.uniform()` takes


class Counts(Elementwise[A], DiscreteDist[A]):
    """A family that gives positive mass to exactly the integers within its `bounds`."""

    __slots__ = ()

    dtype: ClassVar[type] = np.int64

    @abstractmethod
    def rational_mass(self, count: int) -> Fraction | None:
        """The mass of a count in the support, given rational parameters; None if irrational."""

    def centre(self) -> float:
        """A value in the bulk of the mass."""
        return self.bounds()[0]

    def contains(self, value: float) -> bool:
        return is_whole(value) & (value >= 0)

    def round_down(self, value: float) -> int:
        return math.floor(value)

    def support(self) -> Iterable[A]:
        counts: Iterable[Any] = integers(*self.bounds(), self.centre())
        return counts

    def mass(self, value: A) -> Weight:
        number: Any = value
        if float not in map(type, self.parameters().values()):
            exact = self.rational_mass(int(number)) if self.contains(number) else Fraction(0)
            if exact is not None:
                return exact
        return LogFloat(self.log_density(value))


def _rising(start: float, steps: int) -> Fraction:
    return math.prod((Fraction(start) + step for step in range(steps)), start=Fraction(1))


@elementwise
class Bernoulli(Counts[B]):
    """True with probability p."""

    p: Probability[B]

    dtype = np.bool_

    def bounds(self) -> tuple[float, float]:
        return float(self.p == 1), float(self.p > 0)

    def support(self) -> Iterable[Any]:
        return (False, True) if 0 < self.p < 1 else (self.p == 1,)

    def contains(self, value: float) -> bool:
        return (value == 0) | (value == 1)

    def draw(self, rng: Rng) -> bool:
        return rng.uniform() < self.p

    def log_density_inside(self, value: float) -> float:
        return log(where(value == 1, self.p, 1 - self.p))

    def rational_mass(self, count: int) -> Fraction:
        return Fraction(self.p if count else 1 - self.p)


@elementwise
class DiscreteUniform(Counts[N]):
    """Each integer from low to high, both included."""

    low: Whole[N]
    high: Whole[N]

    def consistent(self) -> bool:
        return (self.low <= self.high) & (self.high <= self.low + (_CELLS - 1))

    def problem(self) -> str:
        return f"{self!r} needs low <= high, with at most 2**52 values. Both ends are included."

    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def support(self) -> Iterable[Any]:
        return range(int(self.low), int(self.high) + 1)

    def contains(self, value: float) -> bool:
        return is_whole(value) & (value >= self.low) & (value <= self.high)

    def draw(self, rng: Rng) -> int:
        size = int(self.high - self.low) + 1
        cells_each = _CELLS // size
        while True:  # the few cells left over would bias a wide range
            offset = int(rng.uniform() * _CELLS) // cells_each
            if offset < size:
                return int(self.low) + offset

    def log_density_inside(self, value: float) -> float:
        return -log(self.high - self.low + 1.0)

    def rational_mass(self, count: int) -> Fraction:
        return Fraction(1, int(self.high - self.low) + 1)

    def log_tails(self, value: float) -> tuple[float, float]:
        size = self.high - self.low + 1
        return log((value - self.low + 1) / size), log((self.high - value) / size)


@elementwise
class Binomial(Counts[N]):
    """The number of successes in n trials."""

    n: Count[N]
    p: Probability[N]

    def bounds(self) -> tuple[float, float]:
        return self.n * (self.p == 1), self.n * (self.p > 0)

    def centre(self) -> float:
        return self.n * self.p

    def contains(self, value: float) -> bool:
        return is_whole(value) & (value >= 0) & (value <= self.n)

    def draw(self, rng: Rng) -> int:
        return binomial_variate(int(self.n), self.p, rng)

    def log_density_inside(self, value: float) -> float:
        return log_binomial(value, self.n, self.p)

    def rational_mass(self, count: int) -> Fraction:
        n, p = int(self.n), Fraction(self.p)
        return math.comb(n, count) * p**count * (1 - p) ** (n - count)

    def log_tails(self, value: float) -> tuple[float, float]:
        return beta_tails(self.n - value, value + 1, log1p(-self.p), log(self.p))


@elementwise
class BetaBinomial(Counts[N]):
    """Binomial(n, p), where p is Beta(a, b)."""

    n: Count[N]
    a: Positive[N]
    b: Positive[N]

    def bounds(self) -> tuple[float, float]:
        return 0, self.n

    def centre(self) -> float:
        return self.n * self.a / (self.a + self.b)

    def contains(self, value: float) -> bool:
        return is_whole(value) & (value >= 0) & (value <= self.n)

    def draw(self, rng: Rng) -> int:
        return binomial_variate(int(self.n), beta_variate(self.a, self.b, rng), rng)

    def log_density_inside(self, value: float) -> float:
        each_order = log_rising(self.a, value) + log_rising(self.b, self.n - value)
        return log_choose(self.n, value) + each_order - log_rising(self.a + self.b, self.n)

    def rational_mass(self, count: int) -> Fraction:
        n = int(self.n)
        each_order = _rising(self.a, count) * _rising(self.b, n - count)
        return math.comb(n, count) * each_order / _rising(self.a + self.b, n)


@elementwise
class Poisson(Counts[N]):
    rate: NonNegative[N]

    def bounds(self) -> tuple[float, float]:
        return 0.0, math.inf if self.rate > 0 else 0.0

    def centre(self) -> float:
        return self.rate

    def draw(self, rng: Rng) -> int:
        return poisson_variate(float(self.rate), rng)

    def log_density_inside(self, value: float) -> float:
        return log_poisson(value, self.rate)

    def rational_mass(self, count: int) -> Fraction | None:
        return Fraction(count == 0) if self.rate == 0 else None

    def log_tails(self, value: float) -> tuple[float, float]:
        upper, lower = gamma_tails(value + 1.0, self.rate)
        return lower, upper


@elementwise
class Geometric(Counts[N]):
    """The failures before the first success if start=0, or the trials up to it if start=1."""

    p: PositiveProbability[N]
    start: ZeroOrOne[N] = attrs.field(kw_only=True)

    def bounds(self) -> tuple[float, float]:
        return float(self.start), math.inf if self.p < 1 else float(self.start)

    def contains(self, value: float) -> bool:
        return is_whole(value) & (value >= self.start)

    def draw(self, rng: Rng) -> int:
        return int(self.start) + math.floor(math.log(rng.uniform()) / log1p(-self.p))

    def log_density_inside(self, value: float) -> float:
        return log(self.p) + xlog1py(value - self.start, -self.p)

    def rational_mass(self, count: int) -> Fraction:
        p = Fraction(self.p)
        return p * (1 - p) ** (count - int(self.start))

    def log_tails(self, value: float) -> tuple[float, float]:
        return from_upper((value - self.start + 1) * log1p(-self.p))


@elementwise
class NegativeBinomial(Counts[N]):
    """The failures before so many `successes`, each of probability `p`.

    Or, by `mean` and `concentration`, the count of variance mean + mean^2 / concentration.
    """

    successes: Positive[N] = attrs.field(default=None, kw_only=True)
    p: PositiveProbability[N] = attrs.field(default=None, kw_only=True)
    mean: NonNegative[N] = attrs.field(default=None, kw_only=True)
    concentration: Positive[N] = attrs.field(default=None, kw_only=True)

    def consistent(self) -> bool:
        if self.mean is None and self.concentration is None:
            return self.successes is not None and self.p is not None
        by_mean = self.mean is not None and self.concentration is not None
        return by_mean and self.successes is None and self.p is None

    def problem(self) -> str:
        return f"{self!r} needs either successes= and p=, or mean= and concentration=."

    def _size_and_odds(self) -> tuple[float, float]:
        """The number of successes, and the odds of a failure."""
        if self.mean is None:
            return self.successes, (1 - self.p) / self.p
        return self.concentration, self.mean / self.concentration

    def bounds(self) -> tuple[float, float]:
        return 0.0, math.inf if self._size_and_odds()[1] > 0 else 0.0

    def centre(self) -> float:
        size, odds = self._size_and_odds()
        return (size - 1) * odds

    def draw(self, rng: Rng) -> int:
        size, odds = self._size_and_odds()
        return poisson_variate(odds * exp(log_gamma_variate(size, rng)), rng)

    def log_density_inside(self, value: float) -> float:
        size, odds = self._size_and_odds()
        orders = log_rising(size, value) - lgamma(value + 1.0)
        return orders + xlogy(value, odds / (1 + odds)) - size * log1p(odds)

    def rational_mass(self, count: int) -> Fraction | None:
        if self.mean is None:
            size, p = self.successes, Fraction(self.p)
        else:
            size = self.concentration
            p = Fraction(size) / Fraction(size + self.mean)
        if not is_whole(size):
            return None
        return math.comb(count + int(size) - 1, count) * p ** int(size) * (1 - p) ** count

    def log_tails(self, value: float) -> tuple[float, float]:
        size, odds = self._size_and_odds()
        return beta_tails(size, value + 1, -log1p(odds), log(odds) - log1p(odds))
