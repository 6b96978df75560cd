"""A continuous number as a coordinate on the whole line: itself, a logarithm or log odds.

Tiny shapes put much of their mass nearer to a bound than any float is. The value then rounds,
and the coordinate does not, so those families are drawn and scored from the coordinate.
"""

import math
from typing import Any

from ppl.dist.bounded import Beta
from ppl.dist.finite import pick_option
from ppl.dist.mixture import Mixture
from ppl.dist.positive import Gamma, InverseGamma, LogNormal, Weibull
from ppl.dist.variates import BELOW_ONE, log_gamma_variate, positive
from ppl.numerics.special import HUGE, LOG_SQRT_2PI, TINY, exp, lgamma, log, log_beta
from ppl.numerics.streams import Rng
from ppl.numerics.weights import log_add

_OVER_HALF_ULP = 1.25 * 2.0**-53


def _log_share(log_odds: float) -> float:
    return min(log_odds, 0.0) - math.log1p(math.exp(-abs(log_odds)))


def _gap(bound: float, distance: float) -> float:
    """At least enough that the value does not round onto the bound, where a model may fail."""
    return max(distance, abs(bound) * _OVER_HALF_ULP)


def value_at(dist: Any, coordinate: float) -> float:
    bounds: tuple[float, float] = dist.bounds()
    low, high = bounds
    if low == -math.inf:
        return coordinate if high == math.inf else high - _gap(high, positive(exp(coordinate)))
    if high == math.inf:
        return low + _gap(low, positive(exp(coordinate)))
    odds = math.exp(-abs(coordinate))
    lesser = odds / (1 + odds)
    if coordinate > 0:
        return max(high - _gap(high, (high - low) * max(lesser, 1 - BELOW_ONE)), low)
    return min(low + _gap(low, (high - low) * max(lesser, TINY)), high)


def coordinate_of(dist: Any, value: float) -> float:
    """NaN for a value beyond the bounds."""
    low, high = dist.bounds()
    if not low <= value <= high:
        return math.nan
    if low == -math.inf:
        return value if high == math.inf else math.log(positive(high - value))
    above = math.log(positive(value - low))
    return above if high == math.inf else above - math.log(positive(high - value))


def kept_coordinate(dist: Any, value: float, coordinate: float) -> float:
    """The value's old coordinate, which has more digits, unless the bounds have moved."""
    return coordinate if value_at(dist, coordinate) == value else coordinate_of(dist, value)


def log_stretch(dist: Any, coordinate: float) -> float:
    """log |d value / d coordinate|."""
    low, high = dist.bounds()
    if low == -math.inf:
        return 0.0 if high == math.inf else coordinate
    if high == math.inf:
        return coordinate
    return log(high - low) + _log_share(coordinate) + _log_share(-coordinate)


def draw_coordinate(dist: Any, rng: Rng) -> float:
    if isinstance(dist, Mixture):
        chosen = pick_option(dist.weights, len(dist.components), rng)
        for index, component in enumerate(dist.components):
            if index == chosen:
                return draw_coordinate_for(dist, component, rng)
    return _draw_plain(dist, rng)


def draw_coordinate_for(dist: Any, other: Any, rng: Rng) -> float:
    """The coordinate, in `dist`, of a value drawn from `other`."""
    coordinate = draw_coordinate(other, rng)
    if other.bounds() == dist.bounds():
        return coordinate
    return coordinate_of(dist, value_at(other, coordinate))


def _draw_plain(dist: Any, rng: Rng) -> float:
    if isinstance(dist, Beta):
        return log_gamma_variate(dist.a, rng) - log_gamma_variate(dist.b, rng)
    if isinstance(dist, Gamma):
        return log_gamma_variate(dist.shape, rng) - dist._log_rate()
    if isinstance(dist, InverseGamma):
        return log(dist.scale) - log_gamma_variate(dist.shape, rng)
    if isinstance(dist, LogNormal):
        return float(dist.log_mean + dist.log_sd * rng.normal())
    if isinstance(dist, Weibull):
        return float(log(dist.scale) + math.log(-math.log(rng.uniform())) / dist.shape)
    return coordinate_of(dist, float(dist.sample(rng)))


def log_density_at(dist: Any, value: float, coordinate: float) -> float:
    """The log density of the value, not of its coordinate."""
    if not abs(coordinate) < math.inf:
        return -math.inf
    if isinstance(dist, Mixture):
        total = -math.inf
        for index, component in enumerate(dist.components):
            term = log_density_for(dist, component, value, coordinate)
            total = log_add(total, log(dist._weight(index)) + term)
        return total - math.log(dist._total())
    return float(_log_density_plain(dist, value, coordinate))


def log_density_for(dist: Any, other: Any, value: float, coordinate: float) -> float:
    """Under `other`, of a value whose coordinate is that of `dist`."""
    own = coordinate if other.bounds() == dist.bounds() else coordinate_of(other, value)
    return log_density_at(other, value, own)


def _log_density_plain(dist: Any, value: float, u: float) -> Any:
    if isinstance(dist, Beta):
        shares = (dist.a - 1) * _log_share(u) + (dist.b - 1) * _log_share(-u)
        return shares - log_beta(dist.a, dist.b)
    if isinstance(dist, Gamma):
        standard = u + dist._log_rate()
        return dist.shape * standard - exp(standard) - lgamma(dist.shape) - u
    if isinstance(dist, InverseGamma):
        standard = log(dist.scale) - u
        return dist.shape * standard - exp(standard) - lgamma(dist.shape) - u
    if isinstance(dist, LogNormal):
        z = (u - dist.log_mean) / dist.log_sd
        return -0.5 * z * z - log(dist.log_sd) - LOG_SQRT_2PI - u
    if isinstance(dist, Weibull):
        log_hazard = dist.shape * (u - log(dist.scale))
        return log(dist.shape) + log_hazard - exp(log_hazard) - u
    # The value stops at the largest float while the stretch goes on growing.
    return dist.log_density(value) if abs(value) < HUGE else -math.inf
