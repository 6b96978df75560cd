"""Continuous families over an interval."""

import math

import numpy as np

from ppl.dist.base import Elementwise
from ppl.dist.elementwise import elementwise
from ppl.dist.parameters import F, NonNegative, Positive, Real
from ppl.dist.tails import beta_tails
from ppl.dist.variates import beta_variate
from ppl.numerics.special import (
    LOG_SQRT_2PI,
    log,
    log1p,
    log_beta,
    log_scaled_bessel,
    sin,
    xlog1py,
    xlogy,
)
from ppl.numerics.streams import Rng


@elementwise
class Uniform(Elementwise[F]):
    low: Real[F]
    high: Real[F]

    def consistent(self) -> bool:
        return (self.low < self.high) & (self.high - self.low < math.inf)

    def problem(self) -> str:
        return f"{self!r} needs low below high, a finite distance apart. Check their order."

    def is_degenerate(self) -> bool:
        return np.asarray(self.high - self.low).dtype.kind == "f" and bool(
            np.all(self.low <= self.high)
        )

    def bounds(self) -> tuple[float, float]:
        return float(self.low), float(self.high)

    def contains(self, value: float) -> bool:
        return (value >= self.low) & (value <= self.high)

    def draw(self, rng: Rng) -> float:
        return min(self.low + (self.high - self.low) * rng.uniform(), float(self.high))

    def log_density_inside(self, value: float) -> float:
        return -log(self.high - self.low)

    def log_tails(self, value: float) -> tuple[float, float]:
        width = self.high - self.low
        return log((value - self.low) / width), log((self.high - value) / width)


@elementwise
class Beta(Elementwise[F]):
    """The distribution on [0, 1] with mean a / (a + b)."""

    a: Positive[F]
    b: Positive[F]

    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    def contains(self, value: float) -> bool:
        return (value >= 0) & (value <= 1)

    def draw(self, rng: Rng) -> float:
        return beta_variate(self.a, self.b, rng)

    def log_density_inside(self, value: float) -> float:
        return xlogy(self.a - 1, value) + xlog1py(self.b - 1, -value) - log_beta(self.a, self.b)

    def log_tails(self, value: float) -> tuple[float, float]:
        return beta_tails(self.a, self.b, log(value), log1p(-value))


@elementwise
class VonMises(Elementwise[F]):
    """An angle in [-pi, pi] around `mean`; uniform when the concentration is 0."""

    mean: Real[F]
    concentration: NonNegative[F]

    def bounds(self) -> tuple[float, float]:
        return -math.pi, math.pi

    def contains(self, value: float) -> bool:
        return abs(value) <= math.pi

    def draw(self, rng: Rng) -> float:
        # With t = tan(offset / 2) the density is exp(-2 k s) / (1 + t^2), for s = t^2 / (1 + t^2).
        # A Cauchy t of scale 1 / sqrt(1 + 4 k) leaves the ratio (1 + 4 k s) exp(-2 k s), whose
        # greatest value is 2 / sqrt(e). At least 65% of proposals are accepted.
        scale = 0.5 / math.sqrt(0.25 + self.concentration)
        while True:
            t = scale * math.tan(math.pi * (rng.uniform() - 0.5))
            fall = self.concentration * (2 * t * t / (1 + t * t))
            if rng.uniform() <= (0.5 + fall) * math.exp(0.5 - fall):
                angle = self.mean + 2 * math.atan(t)
                return math.atan2(math.sin(angle), math.cos(angle))

    def log_density_inside(self, value: float) -> float:
        chord = sin((value - self.mean) / 2)
        constant = 2 * LOG_SQRT_2PI + log_scaled_bessel(self.concentration)
        return -2 * chord * chord * self.concentration - constant
