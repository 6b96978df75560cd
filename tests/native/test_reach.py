"""What modellers write compiles, and means what it does in Python."""

import dataclasses
import enum
import math
from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd
import pytest

from ppl import condition, factor, model, observe, record, sample, score
from ppl.dist import (
    IID,
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Choice,
    Dirichlet,
    DiscreteUniform,
    Dist,
    Exponential,
    Gamma,
    HalfCauchy,
    Laplace,
    Mixture,
    MvNormal,
    Normal,
    Poisson,
    StudentT,
    Truncated,
    Uniform,
)
from tests.native.comparison import assert_agrees

YS = [0.3, -1.2, 0.8, 2.0, 1.1]
MATRIX = np.array([[2.0, 0.5, 0.1], [0.5, 1.0, -0.3], [0.1, -0.3, 1.5]])
CASES = []


def case(*args, **kwargs):
    def register(function):
        CASES.append(pytest.param(model(function)(*args, **kwargs), id=function.__name__))
        return model(function)

    return register


class Point(NamedTuple):
    x: float
    y: float = 0.0

    def norm(self):
        return math.hypot(self.x, self.y)


@dataclasses.dataclass(frozen=True)
class Settings:
    sd: float
    drift: Point
    name: str = "walk"

    @property
    def variance(self):
        return self.sd**2


@attrs.define
class Tally:
    total: float
    count: int = 0


class Mood(enum.Enum):
    CALM = 0.5
    WILD = 2.0


class Rayleigh(Dist):
    def __init__(self, scale):
        self.variance = scale * scale

    def sample(self, rng):
        return math.sqrt(-2 * self.variance * math.log(rng.uniform()))

    def log_density(self, value):
        return (
            math.log(value / self.variance) - value**2 / (2 * self.variance)
            if value > 0
            else -math.inf
        )


@case(YS, Settings(0.7, Point(0.1, -0.1)), noise={"sd": 1.5, "df": 4})
def records_and_dicts(ys, settings, *, noise):
    at, tally = Point(0.0), Tally(0.0)
    for y in ys:
        step = yield from sample(Normal(settings.drift.x, math.sqrt(settings.variance)))
        at = at._replace(x=at.x + step, y=at.x)
        tally = Tally(tally.total + at.norm(), count=tally.count + 1)
        yield from observe(StudentT(noise["df"], at.x, noise.get("sd", 1)), y)
    return {"at": at, "settings": dataclasses.replace(settings, sd=tally.total / tally.count)}


@case(YS)
def text_and_enum_states(ys):
    weather, mood = "sun", Mood.CALM
    for t, y in enumerate(ys):
        chances = {"sun": [0.8, 0.2], "rain": [0.4, 0.6]}[weather]
        weather = yield from sample(Choice(["sun", "rain"], chances), "weather")
        match weather:
            case "rain":
                mood = yield from sample(Choice([Mood.CALM, Mood.WILD]))
            case _:
                mood = Mood.CALM
        yield from observe(Normal(weather == "rain", mood.value), y, f"y[{t}]")
    return weather, mood


@case([0.5, None, 1.5, math.nan])
def none_as_a_state_and_as_a_gap(ys):
    x = None
    for y in ys:
        x = yield from sample(Normal(0, 3) if x is None else Laplace(x, 1))
        if y is not None and not math.isnan(y):
            yield from factor(-abs(y - x))
        yield from observe(Normal(x, 1), y, skip_missing=True)
    return x if x > 0 else None


@case(np.arange(12.0).reshape(4, 3) / 7, np.array([0.1, 1.0, np.nan, 2.5]))
def regression(design, ys):
    beta = yield from sample(IID(Normal(0, 1), design.shape[1]), "beta")
    sd = yield from sample(HalfCauchy(1), "sd")
    yield from observe(Normal(design @ beta, sd), ys, skip_missing=True)
    yield from observe(Normal(beta.mean(), 2), ys[:2])
    yield from observe(Poisson(np.exp(beta / 4)), [1, 0, 2])
    return beta


@case(MATRIX, np.array([[0.2, 0.1, 0.0], [1.0, -1.0, 0.5]]))
def matrix_state(noise, ys):
    mean, cov = np.zeros(3), np.eye(3)
    for y in ys:
        cov = cov + (yield from sample(Gamma(2, rate=2))) * noise
        yield from observe(MvNormal(mean, cov + noise), y)
        gain = cov @ np.linalg.inv(cov + noise)
        mean, cov = mean + gain @ (y - mean), (cov - gain @ cov + (cov - gain @ cov).T) / 2
    return mean, cov


@case(YS, [[0.9, 0.1], [0.3, 0.7]], (-1.0, 1.0))
def hidden_markov(ys, rows, means):
    state, path, visits = 0, [], [0] * len(rows)
    for y in ys:
        state = yield from sample(Categorical(rows[state]))
        path.append((state, y))
        visits[state] += 1
        yield from observe(Normal(means[state], 1), y)
    return path, visits, path[-1][0], len(path)


@case(YS)
def mixture_with_unknown_weights(ys):
    weights = yield from sample(Dirichlet([1.0, 2.0, 3.0]), "weights")
    means = []
    for _ in weights:
        means.append((yield from sample(Normal(0, 2), "mean")))
    for y in ys:
        yield from observe(Normal(means[(yield from sample(Categorical(weights)))], 1), y)
    yield from observe(Mixture([Normal(means[0], 1), Laplace(means[1], 2)], weights[:2]), ys)
    return np.array(means)


@case(YS)
def a_filled_array_and_a_history_of_arrays(ys):
    levels, pairs, x = np.zeros(len(ys)), [], np.zeros(2)
    for t in range(len(ys)):
        levels[t] = yield from sample(Normal(levels[t - 1], 1))
        x = x[::-1] * 0.5 + levels[t]
        pairs.append(x)
        yield from record("so far", levels)
        yield from observe(Normal(levels[: t + 1].sum(), 2), ys[t])
    return levels, pairs


@case([[0.1, 0.4], [], [1.0, 2.0, 1.5]])
def ragged_groups(groups):
    tau = yield from sample(Truncated(Normal(0, 1), low=0))
    for number, group in zip(range(10), groups):
        mean = yield from sample(Normal(0, tau), f"mean {number}")
        yield from observe(Normal(mean, 1), group)
    return tau


@case([(0.5, 2), (1.5, 0), (2.0, 3)])
def early_finishers(events):
    alive, last = 3, 0.0
    for time, count in events:
        alive = yield from sample(Binomial(alive, math.exp(last - time)), "alive")
        if alive == 0:
            break
        last = time
        yield from observe(Poisson(alive), count)
    else:
        return -1.0
    return last


@case(2.0)
def a_jump_process(horizon):
    clock, size = 0.0, 2
    while size and (clock := clock + (yield from sample(Exponential(size)))) < horizon:
        size += 1 if (yield from sample(Bernoulli(0.45))) else -1
        yield from score(1 / (1 + size))
    return size


@model
def expression(depth):
    if depth > 3 or (yield from sample(Bernoulli(0.4))):
        return (yield from sample(DiscreteUniform(1, 3), "leaf"))
    left = yield from term(depth + 1)
    yield from score(1 + left % 2)
    return left + (yield from expression(depth + 1))


def term(depth):
    if (yield from sample(Bernoulli(0.5))):
        return 2 * (yield from expression(depth))
    return 1


@case()
def mutual_recursion():
    return (yield from expression(0))


@case(YS, 4)
def a_filter_by_recursion(ys, t):
    before = (yield from a_filter_by_recursion(ys, t - 1)) if t else np.zeros(2)
    x = yield from sample(Normal(before, 1))
    yield from observe(Normal(x[0] + x[1], 1), ys[t])
    return x


@case(YS, lambda x: math.tanh(x) / 2)
def closures_and_functions_as_arguments(ys, drift):
    x, steps = 0.0, 0

    def moved(scale=1.0):
        nonlocal steps
        steps += 1
        return (yield from sample(Normal(drift(x), scale)))

    for y in ys:
        x = yield from moved()
        if x > 1:
            x = yield from moved(0.1)
        yield from observe(Normal(x, 1), y)
    return x, steps


class Walker:
    def __init__(self, sd, ys):
        self.step, self.ys = Normal(0, sd), ys

    def noise(self, x):
        return Rayleigh(1 + abs(x))

    @model
    def walk(self):
        x = 0
        for y in self.ys:
            x += (yield from sample(self.step, proposal=Laplace(0, 1))) + (
                yield from sample(Rayleigh(0.1))
            )
            yield from observe(self.noise(x), abs(y))
        yield from observe(Rayleigh(2 + x * x), [1.0, 2.0])
        return x


CASES.append(
    pytest.param(Walker(0.5, pd.Series(YS, index=list("abcde")).to_numpy()).walk(), id="a method")
)


@case(
    pd.Series([1, None, 3], dtype="Int64", index=[7, 8, 9]),
    np.ma.masked_invalid([0.5, np.nan]),
    np.float32([0.5, 2]),
)
def data_as_it_comes(counts, masked, narrow):
    rate = yield from sample(Gamma(2, scale=narrow[1]))
    for t in range(len(counts)):
        yield from observe(Poisson(rate), counts[t], skip_missing=True)
    for y in masked:
        yield from observe(Normal(rate, narrow[0]), y, skip_missing=True)
    yield from observe(Normal(rate, 3), masked, skip_missing=True)
    return rate


@case()
def arithmetic_as_in_python():
    n, x = (yield from sample(DiscreteUniform(-9, 9))), (yield from sample(Uniform(-3, 3)))
    yield from condition(n != 0)
    on_ints = (
        7 // n,
        7 % n,
        n // -2,
        n % -4,
        n**3,
        2 ** abs(n),
        n / 2,
        n << 2,
        n >> 1,
        n & 5,
        ~n,
        divmod(n, 4),
    )
    on_floats = (
        x // 0.7,
        x % -0.7,
        abs(x) ** 0.5,
        2**x,
        x**-2,
        round(x),
        int(x),
        math.floor(x),
        math.ceil(x),
    )
    chosen = (
        min(n, 2, 3),
        max(x, 0.5),
        n if n > 2 else -n,
        0 < n <= 3,
        n in (1, 2),
        (x > 0) + (n > 0),
        not n,
    )
    return on_ints, on_floats, chosen, math.factorial(abs(n)), math.log(abs(x), 3)


@case()
def math_functions():
    p = yield from sample(Beta(2, 2))
    trig = (
        math.sin(p),
        math.cos(p),
        math.tan(p),
        math.asin(p),
        math.acos(p),
        math.atan(p),
        math.atan2(p, -1),
    )
    other = (
        math.erf(p),
        math.erfc(p),
        math.lgamma(p),
        math.gamma(p),
        math.expm1(p),
        math.log1p(p),
        math.log2(p),
    )
    return (
        trig,
        other,
        math.sinh(p),
        math.atanh(p),
        math.pow(p, p),
        math.copysign(2, -p),
        math.prod([p, 3]),
        math.radians(p),
    )


@case(MATRIX)
def numpy_reductions(matrix):
    v = yield from sample(Normal(np.zeros(3), 1))
    m = matrix * v
    whole = (
        v.sum(),
        np.mean(v),
        v.std(),
        np.var(v, ddof=1),
        v.prod(),
        v.max(),
        np.min(m),
        v.argmax(),
        np.argmin(v),
    )
    by_axis = (
        m.sum(axis=0),
        m.mean(axis=1),
        np.max(m, axis=-1),
        (m > 0).any(axis=0),
        (v > 0).all(),
        np.sum(v > 0),
    )
    return (
        whole,
        by_axis,
        np.cumsum(v),
        np.diff(v),
        np.linalg.norm(v),
        np.sort(v),
        sorted(v.tolist()),
    )


@case(MATRIX)
def numpy_algebra(matrix):
    v = yield from sample(Normal(np.zeros(3), 1))
    m = matrix + np.outer(v, v)
    products = m @ v, v @ m, v.dot(v), m @ m.T, np.trace(m), np.diag(m), np.diag(v)
    return products, np.linalg.solve(m[::-1], v), np.linalg.cholesky(m), np.linalg.det(m[::-1])


@case(MATRIX)
def numpy_building_and_indexing(matrix):
    v = yield from sample(Normal(np.zeros(3), 1))
    m = np.ones((2, 3))
    m[0] = v
    m[:, 1] *= 2
    m[1, -1] = v[np.argmax(v)]
    picked = (
        v[[2, 0]],
        matrix[1:, ::2],
        v[:, None] + v,
        m.ravel(),
        np.concatenate([v, v[:1]]),
        np.stack([v, -v]),
    )
    changed = (
        np.where(v > 0, v, 0),
        np.clip(v, -0.5, None),
        np.maximum(v, 0),
        np.abs(v),
        np.sign(v),
        np.round(v),
        np.logaddexp(v, 0),
    )
    return (
        m,
        picked,
        changed,
        (3 * v).astype(int),
        np.arange(1, 7, 2) * np.full(3, 2),
        np.zeros_like(v),
        np.log(v),
    )


@case(YS)
def comprehensions(ys):
    x = yield from sample(Normal(0, 1))
    near = [y - x for y in ys if abs(y - x) < 1]
    first, *rest = (x, 2 * x, 3)
    yield from factor(-sum((y - x) ** 2 for y in ys) / len(ys))
    table = [[i * j + x for j in range(2)] for i in range(3)]
    return (
        near,
        any(y < x for y in ys),
        all(y < x for y in reversed(ys)),
        max(abs(y - x) for y in ys),
        table,
        first,
        rest,
    )


@pytest.mark.parametrize("m", CASES)
def test_it_agrees_with_the_python_back_end(m):
    assert_agrees(m)


@pytest.mark.filterwarnings("ignore:.* collapsed")  # as 40 particles must, over 300 steps
def test_a_long_run_survives_many_collections():
    @model
    def long_run(steps):
        x, trail = np.zeros(3), []
        for t in range(steps):
            x = yield from sample(Normal(0.9 * x, 1), "x")
            trail.append((t, x[:2]))
            if (yield from sample(Bernoulli(0.1))):
                for _ in range(2):
                    yield from score(1.1)
            yield from observe(Normal(x[0], 2), 0.5)
        return trail[::50]

    assert_agrees(long_run(300), particles=40)
