"""Continuous families over the whole line."""

import math

from ppl.dist.base import Elementwise
from ppl.dist.elementwise import elementwise
from ppl.dist.parameters import F, Positive, Real
from ppl.dist.tails import beta_tails, log_normal_tail, symmetric
from ppl.dist.variates import finite, log_gamma_variate
from ppl.numerics.special import (
    LOG_2,
    LOG_PI,
    LOG_SQRT_2PI,
    exp,
    log,
    log1p,
    log1p_square,
    log_rising,
)
from ppl.numerics.streams import Rng


@elementwise
class Normal(Elementwise[F]):
    """The normal distribution, by its mean and standard deviation."""

    mean: Real[F]
    sd: Positive[F]

    def draw(self, rng: Rng) -> float:
        return self.mean + self.sd * rng.normal()

    def log_density_inside(self, value: float) -> float:
        z = (value - self.mean) / self.sd
        return -0.5 * z * z - log(self.sd) - LOG_SQRT_2PI

    # The formula holds at infinity too, so the commonest density skips the test of its support.
    log_density = log_density_inside  # type: ignore[assignment]

    def log_tails(self, value: float) -> tuple[float, float]:
        z = (value - self.mean) / self.sd
        return symmetric(z, log_normal_tail(abs(z)))


@elementwise
class Cauchy(Elementwise[F]):
    loc: Real[F]
    scale: Positive[F]

    def draw(self, rng: Rng) -> float:
        return self.loc + self.scale * math.tan(math.pi * (rng.uniform() - 0.5))

    def log_density_inside(self, value: float) -> float:
        return -log1p_square((value - self.loc) / self.scale) - log(self.scale) - LOG_PI

    def log_tails(self, value: float) -> tuple[float, float]:
        offset = value - self.loc
        return symmetric(offset, log(math.atan2(self.scale, abs(offset))) - LOG_PI)


@elementwise
class Laplace(Elementwise[F]):
    loc: Real[F]
    scale: Positive[F]

    def draw(self, rng: Rng) -> float:
        u = rng.uniform()
        distance = -self.scale * math.log(2 * min(u, 1 - u))
        return self.loc + (distance if u > 0.5 else -distance)

    def log_density_inside(self, value: float) -> float:
        return -abs(value - self.loc) / self.scale - log(self.scale) - LOG_2

    def log_tails(self, value: float) -> tuple[float, float]:
        z = (value - self.loc) / self.scale
        return symmetric(z, -abs(z) - LOG_2)


@elementwise
class Logistic(Elementwise[F]):
    loc: Real[F]
    scale: Positive[F]

    def draw(self, rng: Rng) -> float:
        u = rng.uniform()
        return self.loc + self.scale * math.log(u / (1 - u))

    def log_density_inside(self, value: float) -> float:
        distance = abs(value - self.loc) / self.scale
        return -distance - 2 * log1p(exp(-distance)) - log(self.scale)

    def log_tails(self, value: float) -> tuple[float, float]:
        z = (value - self.loc) / self.scale
        return symmetric(z, -abs(z) - log1p(exp(-abs(z))))


@elementwise
class StudentT(Elementwise[F]):
    """Student's t with `df` degrees of freedom. `scale` is not its standard deviation."""

    df: Positive[F]
    loc: Real[F]
    scale: Positive[F]

    def draw(self, rng: Rng) -> float:
        log_precision = log_gamma_variate(self.df / 2, rng) - log(self.df / 2)
        # The cap keeps the density finite when a tiny df sends the draw past every float.
        z = min(exp(-0.5 * log_precision), 1e300 * min(self.df, 1.0)) * rng.normal()
        return finite(self.loc + self.scale * z)

    def log_density_inside(self, value: float) -> float:
        spread = log1p_square((value - self.loc) / self.scale / self.df**0.5)
        constant = log_rising(self.df / 2, 0.5) - 0.5 * (log(self.df) + LOG_PI)
        return constant - log(self.scale) - (self.df + 1) / 2 * spread

    def log_tails(self, value: float) -> tuple[float, float]:
        z = (value - self.loc) / self.scale / math.sqrt(self.df)
        spread = log1p_square(z)
        both_sides, _ = beta_tails(self.df / 2, 0.5, -spread, 2 * log(abs(z)) - spread)
        return symmetric(z, both_sides - LOG_2)
