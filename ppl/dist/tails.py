"""Tail probabilities as logarithms, accurate where the probabilities themselves underflow.

A pair of tails is (log P(X <= x), log P(X > x)).
"""

import math

from ppl.numerics.special import LOG_2, LOG_SQRT_2PI, log, log1p, log_beta, log_poisson

_SQRT_HALF = math.sqrt(0.5)
_PRECISION = 1e-15
_NEARLY_ZERO = 1e-300


def log_complement(log_p: float) -> float:
    """log(1 - p), from log(p)."""
    return log(-math.expm1(log_p)) if log_p > -LOG_2 else log1p(-math.exp(log_p))


def from_lower(log_lower: float) -> tuple[float, float]:
    return log_lower, log_complement(log_lower)


def from_upper(log_upper: float) -> tuple[float, float]:
    return log_complement(log_upper), log_upper


def symmetric(z: float, log_outer: float) -> tuple[float, float]:
    """The tails at z of a distribution symmetric about 0, from the smaller of the two."""
    return from_lower(log_outer) if z < 0 else from_upper(log_outer)


def log_normal_tail(z: float) -> float:
    """log P(Z > z) for a standard normal."""
    if z < 30:
        return math.log(0.5 * math.erfc(z * _SQRT_HALF))
    fraction = z  # Laplace's continued fraction for the inverse of Mills' ratio
    for depth in range(8, 0, -1):
        fraction = z + depth / fraction
    return -0.5 * z * z - LOG_SQRT_2PI - math.log(fraction)


def _lentz(numerator: float, denominator: float, c: float, d: float) -> tuple[float, float]:
    """One more term of a continued fraction, whose value is then multiplied by c * d."""
    c, d = denominator + numerator / c, denominator + numerator * d
    return (c if c != 0 else _NEARLY_ZERO), 1 / (d if d != 0 else _NEARLY_ZERO)


def gamma_tails(shape: float, x: float) -> tuple[float, float]:
    """The tails of Gamma(shape, rate=1): a series below the mean, a continued fraction above."""
    if x == math.inf:
        return 0.0, -math.inf
    step = 0.0
    if x < shape + 1:
        term, total = 1.0, 1.0
        while term > 1e-17 * total:
            step += 1.0
            term *= x / (shape + step)
            total += term
        return from_lower(log_poisson(shape, x) + math.log(total))
    fraction = x + 1.0 - shape
    c, d = fraction, 0.0
    while abs(c * d - 1) > _PRECISION:
        step += 1.0
        c, d = _lentz(step * (shape - step), x + 1.0 - shape + 2 * step, c, d)
        fraction *= c * d
    return from_upper(log_poisson(shape, x) + math.log(shape) - math.log(fraction))


def beta_tails(a: float, b: float, log_x: float, log_rest: float) -> tuple[float, float]:
    """The tails of Beta(a, b) at x, from log(x) and log(1 - x)."""
    front = a * log_x + b * log_rest - log_beta(a, b)
    x, rest = math.exp(log_x), math.exp(log_rest)
    if x * (b + 1) < rest * (a + 1):
        return from_lower(front - math.log(_beta_fraction(a, b, x, rest)))
    return from_upper(front - math.log(_beta_fraction(b, a, rest, x)))


def _beta_fraction(a: float, b: float, x: float, rest: float) -> float:
    """DiDonato and Morris's continued fraction, which stays accurate when x rounds to 1."""
    offset = a * rest - b * x + 1
    fraction = a / (a + 1) * offset
    c, d, m = fraction, 0.0, 0.0
    while abs(c * d - 1) > _PRECISION:
        m += 1.0
        odd = a + (2 * m - 1)
        shared = m * (b - m) * x / odd
        numerator = (a + (m - 1)) / odd * (a + b + (m - 1)) * x * shared
        denominator = m + shared + (a + m) / (odd + 2) * (offset + m * (1 + rest))
        c, d = _lentz(numerator, denominator, c, d)
        fraction *= c * d
    return fraction
