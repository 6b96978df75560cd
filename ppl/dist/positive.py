"""Continuous families over the positive numbers."""

import math

import attrs

from ppl.dist.base import A, Elementwise
from ppl.dist.elementwise import elementwise
from ppl.dist.parameters import F, Positive, Real
from ppl.dist.tails import from_lower, from_upper, gamma_tails, log_normal_tail, symmetric
from ppl.dist.variates import log_gamma_variate, positive
from ppl.numerics.special import (
    LOG_2,
    LOG_PI,
    LOG_SQRT_2PI,
    exp,
    lgamma,
    log,
    log1p_square,
    xlogy,
)
from ppl.numerics.streams import Rng, normal_quantile


class _HalfLine(Elementwise[A]):
    __slots__ = ()

    def bounds(self) -> tuple[float, float]:
        return 0.0, math.inf

    def contains(self, value: float) -> bool:
        return (value >= 0) & (value < math.inf)


class _OpenHalfLine(_HalfLine[A]):
    __slots__ = ()

    def contains(self, value: float) -> bool:
        return (value > 0) & (value < math.inf)


@elementwise
class Exponential(_HalfLine[F]):
    """The waiting time for an event; its mean is 1 / rate."""

    rate: Positive[F]

    def draw(self, rng: Rng) -> float:
        return positive(-math.log(rng.uniform()) / self.rate)

    def log_density_inside(self, value: float) -> float:
        return log(self.rate) - self.rate * value

    def log_tails(self, value: float) -> tuple[float, float]:
        return from_upper(-self.rate * value)


@elementwise
class Gamma(_HalfLine[F]):
    """The gamma distribution, with mean shape / rate or shape * scale. Give one of the two."""

    shape: Positive[F]
    rate: Positive[F] = attrs.field(default=None, kw_only=True)
    scale: Positive[F] = attrs.field(default=None, kw_only=True)

    def consistent(self) -> bool:
        return (self.rate is None) != (self.scale is None)

    def problem(self) -> str:
        return f"{self!r} needs exactly one of rate= and scale=. The scale is 1 / rate."

    def _log_rate(self) -> float:
        return -log(self.scale) if self.rate is None else log(self.rate)

    def _standardised(self, value: float) -> float:
        return value / self.scale if self.rate is None else value * self.rate

    def draw(self, rng: Rng) -> float:
        return positive(exp(log_gamma_variate(self.shape, rng) - self._log_rate()))

    def log_density_inside(self, value: float) -> float:
        constant = self.shape * self._log_rate() - lgamma(self.shape)
        return constant + xlogy(self.shape - 1, value) - self._standardised(value)

    def log_tails(self, value: float) -> tuple[float, float]:
        return gamma_tails(self.shape, self._standardised(value))


@elementwise
class InverseGamma(_OpenHalfLine[F]):
    """The distribution of scale / x, where x is Gamma(shape, rate=1)."""

    shape: Positive[F]
    scale: Positive[F] = attrs.field(kw_only=True)

    def draw(self, rng: Rng) -> float:
        return positive(exp(log(self.scale) - log_gamma_variate(self.shape, rng)))

    def log_density_inside(self, value: float) -> float:
        constant = self.shape * log(self.scale) - lgamma(self.shape)
        return constant - (self.shape + 1) * log(value) - self.scale / value

    def log_tails(self, value: float) -> tuple[float, float]:
        upper, lower = gamma_tails(self.shape, self.scale / value if value > 0 else math.inf)
        return lower, upper


@elementwise
class LogNormal(_OpenHalfLine[F]):
    """The distribution whose logarithm is Normal(log_mean, log_sd)."""

    log_mean: Real[F] = attrs.field(kw_only=True)
    log_sd: Positive[F] = attrs.field(kw_only=True)

    def draw(self, rng: Rng) -> float:
        return positive(exp(self.log_mean + self.log_sd * rng.normal()))

    def log_density_inside(self, value: float) -> float:
        log_value = log(value)
        z = (log_value - self.log_mean) / self.log_sd
        return -0.5 * z * z - log_value - log(self.log_sd) - LOG_SQRT_2PI

    def log_tails(self, value: float) -> tuple[float, float]:
        z = (log(value) - self.log_mean) / self.log_sd
        return symmetric(z, log_normal_tail(abs(z)))


@elementwise
class HalfNormal(_HalfLine[F]):
    """The absolute value of Normal(0, scale)."""

    scale: Positive[F]

    def draw(self, rng: Rng) -> float:
        return positive(-self.scale * normal_quantile(0.5 * rng.uniform()))

    def log_density_inside(self, value: float) -> float:
        z = value / self.scale
        return -0.5 * z * z - log(self.scale) + (LOG_2 - LOG_SQRT_2PI)

    def log_tails(self, value: float) -> tuple[float, float]:
        z = value / self.scale
        if z < 1:
            return from_lower(log(math.erf(z / math.sqrt(2))))
        return from_upper(log_normal_tail(z) + LOG_2)


@elementwise
class HalfCauchy(_HalfLine[F]):
    """The absolute value of Cauchy(0, scale)."""

    scale: Positive[F]

    def draw(self, rng: Rng) -> float:
        return positive(self.scale * math.tan(0.5 * math.pi * rng.uniform()))

    def log_density_inside(self, value: float) -> float:
        return -log1p_square(value / self.scale) - log(self.scale) + (LOG_2 - LOG_PI)

    def log_tails(self, value: float) -> tuple[float, float]:
        if value < self.scale:
            return from_lower(log(math.atan2(value, self.scale)) + (LOG_2 - LOG_PI))
        return from_upper(log(math.atan2(self.scale, value)) + (LOG_2 - LOG_PI))


@elementwise
class Weibull(_HalfLine[F]):
    """The lifetime that exceeds x with probability exp(-(x / scale)^shape)."""

    shape: Positive[F]
    scale: Positive[F] = attrs.field(kw_only=True)

    def _log_hazard(self, value: float) -> float:
        """The log of the cumulative hazard."""
        return self.shape * (log(value) - log(self.scale))

    def draw(self, rng: Rng) -> float:
        return positive(exp(log(self.scale) + math.log(-math.log(rng.uniform())) / self.shape))

    def log_density_inside(self, value: float) -> float:
        constant = log(self.shape) - self.shape * log(self.scale)
        return constant + xlogy(self.shape - 1, value) - exp(self._log_hazard(value))

    def log_tails(self, value: float) -> tuple[float, float]:
        log_hazard = self._log_hazard(value)
        return from_lower(log_hazard) if log_hazard < -40 else from_upper(-exp(log_hazard))
