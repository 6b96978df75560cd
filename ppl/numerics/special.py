"""Special functions for densities. Each takes a number or, entry by entry, an array.

They are typed for numbers, so that a formula built from them is checked as scalar code.
"""

import math
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray

_Function = TypeVar("_Function", bound=Callable[..., Any])

TINY = sys.float_info.min
HUGE = sys.float_info.max
LOG_HUGE = math.log(HUGE)
LOG_2 = math.log(2)
LOG_PI = math.log(math.pi)
LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
# Past this, differences of lgamma cancel badly, and one term of Stirling's series is exact.
_LARGE = 1e5


def native_form(plain: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Mark a function that the compiler cannot read; it compiles `plain` in its place."""

    def mark(function: _Function) -> _Function:
        vars(function)["native_form"] = plain
        return function

    return mark


def _with_arrays(on_arrays: Callable[[Any], Any]) -> Callable[[_Function], _Function]:
    def extend(plain: Any) -> Any:
        return native_form(plain)(lambda x: on_arrays(x) if type(x) is ndarray else plain(x))

    return extend


def _scipy_special() -> Any:
    import scipy.special

    return scipy.special


def _log(x: float) -> float:
    return math.log(x) if x > 0.0 else -math.inf


@native_form(_log)
def log(x: Any) -> float:
    """The logarithm, and -inf at 0. Nearly every density calls it, so it is spelled out."""
    if type(x) is float and x > 0.0:
        return math.log(x)
    result: float = np.log(x) if type(x) is ndarray else _log(x)  # type: ignore[assignment]
    return result


@_with_arrays(np.log1p)
def log1p(x: float) -> float:
    return math.log1p(x) if x > -1.0 else -math.inf


@_with_arrays(np.exp)
def exp(x: float) -> float:
    return math.inf if x > LOG_HUGE else math.exp(x)


@_with_arrays(np.sin)
def sin(x: float) -> float:
    return math.sin(x)


@_with_arrays(lambda x: _scipy_special().gammaln(x))
def lgamma(x: float) -> float:
    return math.inf if x > 2e305 else math.lgamma(x)


def _is_whole(x: float) -> bool:
    return isinstance(x, int) or (math.isfinite(x) and bool(np.floor(x) == x))


@native_form(_is_whole)
def is_whole(x: Any) -> bool:
    whole: bool = np.isfinite(x) & (np.floor(x) == x) if type(x) is ndarray else x % 1 == 0
    return whole


@_with_arrays(np.any)
def anywhere(holds: bool) -> bool:
    return holds


@_with_arrays(lambda x: np.log(_scipy_special().i0e(x)))
def log_scaled_bessel(x: float) -> float:
    """log(I0(x) exp(-x)), by the power series or, for large x, the asymptotic one."""
    small = x < 25.0
    term, total, k = 1.0, 1.0, 0.0
    while term > 1e-17 * total:
        k += 1.0
        term *= x * x / (4 * k * k) if small else (2 * k - 1) * (2 * k - 1) / (8 * k * x)
        total += term
    return math.log(total) - (x if small else 0.5 * math.log(x) + LOG_SQRT_2PI)


def _where(holds: bool, then: float, otherwise: float) -> float:
    return then if holds else otherwise


@native_form(_where)
def where(holds: Any, then: float, otherwise: float) -> float:
    choose: Any = np.where if type(holds) is ndarray else _where
    chosen: float = choose(holds, then, otherwise)
    return chosen


def xlogy(x: float, y: float) -> float:
    """x log(y), where 0 log(0) is 0."""
    return where(x == 0, 0.0, x * log(y))


def xlog1py(x: float, y: float) -> float:
    """x log(1 + y), where 0 log(0) is 0."""
    return x * log1p(y + (x == 0))


def log1p_square(x: float) -> float:
    """log(1 + x^2), even where x^2 overflows."""
    if anywhere(abs(x) > 1e100):
        return where(abs(x) > 1e100, 2 * log(abs(x)), log1p(x * x))
    return log1p(x * x)


def log_rising(start: float, steps: float) -> float:
    """lgamma(start + steps) - lgamma(start), accurate however large `start` is."""
    end = start + steps
    direct = lgamma(end) - lgamma(start)
    if not anywhere(start > _LARGE):
        return direct
    stirling = (start - 0.5) * log1p(steps / start) + steps * (log(end) - 1)
    return where(start > _LARGE, stirling + (1 / end - 1 / start) / 12, direct)


def log_beta(a: float, b: float) -> float:
    small, large = where(a < b, a, b), where(a < b, b, a)
    return lgamma(small) - log_rising(large, small)


def log_poisson(count: float, rate: float) -> float:
    """log(rate^count exp(-rate) / count!), accurate for large counts near the rate."""
    direct = xlogy(count, rate) - rate - lgamma(count + 1.0)
    near = (count > _LARGE) & (abs(rate - count) < 0.5 * count)
    if not anywhere(near):
        return direct
    deviance = (rate - count) - count * log1p((rate - count) / count)
    return where(near, -deviance - 0.5 * log(count) - LOG_SQRT_2PI - 1 / (12.0 * count), direct)


def log_choose(n: float, k: float) -> float:
    fewer = where(k < n - k, k, n - k)
    return log_rising(n - fewer + 1.0, fewer) - lgamma(fewer + 1.0)


def log_binomial(count: float, n: float, p: float) -> float:
    """The log probability of `count` successes, between 0 and n, in n trials."""
    direct = log_choose(n, count) + xlogy(count, p) + xlog1py(n - count, -p)
    large = (count > _LARGE) & (n - count > _LARGE)
    if not anywhere(large):
        return direct
    # Two Poisson counts, given their sum.
    joint = log_poisson(count, n * p) + log_poisson(n - count, n * (1 - p))
    return where(large, joint - log_poisson(n, n), direct)
