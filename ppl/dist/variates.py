"""Exact samplers that several families share. Each takes constant expected time."""

import math
from collections.abc import Sequence

from ppl.numerics.special import HUGE, TINY, log_binomial, log_poisson
from ppl.numerics.streams import Rng

BELOW_ONE = 1 - 2.0**-53
# Counts with a smaller mean are found by inversion; rejection needs a mean of 10 or more.
_SMALL_MEAN = 20.0


def positive(value: float) -> float:
    """The nearest positive finite float. Redrawing an underflow would change the distribution."""
    return min(max(value, TINY), HUGE)


def finite(value: float) -> float:
    return min(max(value, -HUGE), HUGE)


def pick(weights: Sequence[float], point: float) -> int:
    """The index whose share of the total weight holds `point`; never one of weight 0."""
    chosen, before = 0, 0.0
    for index, weight in enumerate(weights):
        if weight > 0 and before <= point:
            chosen = index
        before += weight
    return chosen


def _gamma_from_one(shape: float, rng: Rng) -> float:
    """Marsaglia and Tsang's method, for a shape of 1 or more."""
    centre = shape - 1 / 3
    spread = 1 / (3 * math.sqrt(centre))
    while True:
        z = rng.normal()
        step = spread * z
        if step > -1:
            growth = step * (3 + step * (3 + step))  # (1 + step)^3 - 1
            if math.log(rng.uniform()) < 0.5 * z * z + centre * (3 * math.log1p(step) - growth):
                return centre * (1 + step) * (1 + step) * (1 + step)


def log_gamma_variate(shape: float, rng: Rng) -> float:
    """The log of a Gamma(shape, rate=1) draw, which for a tiny shape would itself underflow."""
    log_draw = math.log(_gamma_from_one(shape + 1.0 if shape < 1 else float(shape), rng))
    if shape < 1:
        log_draw += max(math.log(rng.uniform()) / shape, -HUGE)
    return log_draw


def beta_variate(a: float, b: float, rng: Rng) -> float:
    log_odds = log_gamma_variate(a, rng) - log_gamma_variate(b, rng)
    odds = math.exp(-abs(log_odds))
    lesser = odds / (1 + odds)
    return min(1 - lesser, BELOW_ONE) if log_odds > 0 else max(lesser, TINY)


def poisson_variate(rate: float, rng: Rng) -> int:
    if rate < _SMALL_MEAN:
        return _invert(math.exp(-rate), rate, 0.0, rng.uniform())
    # Hormann's transformed rejection with a squeeze (PTRS).
    b = 0.931 + 2.53 * math.sqrt(rate)
    a = -0.059 + 0.02483 * b
    while True:
        u, v = rng.uniform() - 0.5, rng.uniform()
        edge = 0.5 - abs(u)
        count = math.floor((2 * a / edge + b) * u + rate + 0.43) if edge > 1e-12 else -1
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return count
        height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
        if count >= 0 and math.log(height) <= log_poisson(count, rate):
            return count


def binomial_variate(n: int, p: float, rng: Rng) -> int:
    rare = float(min(p, 1 - p))
    if n * rare < _SMALL_MEAN:
        odds = rare / (1 - rare)
        first = math.exp(n * math.log1p(-rare))
        count = min(_invert(first, (n + 1) * odds, odds, rng.uniform()), n)
    else:
        count = _binomial_by_rejection(n, rare, rng)
    return n - count if p > 0.5 else count


def _invert(mass: float, scale: float, shift: float, u: float) -> int:
    """The quantile of a count with mass(k) = mass(k - 1) * (scale / k - shift), from mass(0)."""
    count = 0
    while u > mass:
        u -= mass
        mass *= scale / (count + 1) - shift
        if mass < 1e-18:  # only rounding is left
            break
        count += 1
    return count


def _binomial_by_rejection(n: int, p: float, rng: Rng) -> int:
    """Hormann's transformed rejection with a squeeze (BTRS), for p up to 1/2."""
    sd = math.sqrt(n * p * (1 - p))
    b = 1.15 + 2.53 * sd
    a = -0.0873 + 0.0248 * b + 0.01 * p
    while True:
        u, v = rng.uniform() - 0.5, rng.uniform()
        edge = 0.5 - abs(u)
        count = math.floor((2 * a / edge + b) * u + n * p + 0.5) if edge > 1e-12 else -1
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return count
        if 0 <= count <= n:
            height = v * (2.83 + 5.1 / b) * sd / (a / (edge * edge) + b)
            peak = log_binomial(math.floor((n + 1) * p), n, p)
            if math.log(height) <= log_binomial(count, n, p) - peak:
                return count
