"""Code on which the native back end once differed from Python, or which it could not compile."""

import collections
import enum
import math
import types
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from ppl import ModelError, infer, model, observe, record, sample
from ppl.backends.native.compiler import arithmetic
from ppl.dist import Bernoulli, Choice, DiscreteUniform, MvNormal, Normal
from ppl.errors import NotNative
from tests.native.comparison import assert_agrees, plain

V = np.array([1.0, -2.0, 3.0])
INDEXES = np.array([1, 0, 2])
TABLE = np.arange(6.0).reshape(2, 3)
CUBE = np.arange(8.0).reshape(2, 2, 2)
BYTES = np.array([0, 200], np.uint8)
LABELS = np.array([["a", "b"], ["b", "a"]])
MEANS = {"m0": 1.0, "m1": 2.0, "m2": 3.0, "m3": 4.0}
FRAME = pd.DataFrame({"x": V})
SQUARE = np.eye(2).view(np.matrix)


@model
def applied(function):
    n = yield from sample(DiscreteUniform(0, 3))
    x = yield from sample(Normal(0, 1))
    return function(n, x)


def values(m, backend):
    return plain(list(infer.importance(m, 40, seed=1, backend=backend).values))


class Health(enum.IntEnum):
    WELL = 0
    ILL = 1


class Point(NamedTuple):
    x: float

    def copy(self):
        return Point(self.x)


class Vector(NamedTuple):
    x: float

    def __add__(self, other):
        return Vector(self.x + other.x)


class Size(collections.namedtuple("Size", "x")):
    def __new__(cls, x):
        return super().__new__(cls, abs(x))


class Percent(float):
    def __mul__(self, other):
        return float(self) * other / 100


HALF = Percent(50)
RATES = [[1.0, np.float64(0)]]


class Doubling:
    def __init__(self, x):
        self.x = x

    @property
    def x(self):
        return self._x

    @x.setter
    def x(self, x):
        self._x = 2 * x


def local_imports(n, x):
    import math as maths
    from math import exp

    return exp(x) + maths.sqrt(n)


def masks(n, x):
    clipped = V.copy()
    clipped[clipped < x] = 0
    return clipped, V[(x < V) * (V > -5)], TABLE.T[x < V], TABLE[[n % 2, 0]]


def int_enums(n, x):
    health = Health.ILL if n else Health.WELL
    return health is Health.ILL, health.name, V[health], health + n


def scipy_special(n, x):
    p = special.expit(x)
    return (
        (p, special.logit(p), special.log_expit(800 * x), special.ndtr(x), special.gammaln(n)),
        (special.xlogy(n, n), special.xlog1py(n, p), special.betaln(p, 2), special.gamma(p)),
        (special.logsumexp([x, -np.inf, 900]), special.logsumexp(V - np.inf)),
        special.softmax(x * V),
    )


@pytest.mark.parametrize(
    "function",
    [
        local_imports,
        masks,
        int_enums,
        scipy_special,
        lambda n, x: (Point(x).copy(), n in {1, 2}, isinstance(f"{n}", str), V.dtype == "float64"),
        lambda n, x: (np.diff(CUBE * x), np.where(True, 1, 2) * x, np.cumprod(V * x)),
        lambda n, x: (round(x, n), round(2.675 + 0 * n, 2), round(n, 1), np.round(V * x, 2)),
        lambda n, x: (np.linspace(x, 2, n), np.arange(0, 1, 0.3), math.comb(n + 1, 2)),
        lambda n, x: (np.arange(2.0).dtype == "float64", np.trace(TABLE * x)),
        lambda n, x: (np.roll(V, n), np.append(INDEXES, x), np.repeat(V, n), np.median(V * x)),
        lambda n, x: (np.searchsorted(np.sort(V), n), np.interp(x, [-1, 0, 1], V)),
        lambda n, x: ((TABLE * x).reshape(-1, 2), np.reshape(TABLE, 6), [x] * n + [1.5]),
    ],
)
def test_it_gives_pythons_answer(function):
    assert values(applied(function), "native") == values(applied(function), "python")


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda n, x: (INDEXES + 1) ** -1, ValueError),
        (lambda n, x: np.trace(V), ValueError),
        (lambda n, x: V[V[:2] > x], IndexError),
        (lambda n, x: TABLE[[n]], IndexError),
    ],
)
def test_it_gives_pythons_error(function, error):
    for backend in ("python", "native"):
        with pytest.raises(error):
            values(applied(function), backend)


def writes_through_ravel(n, x):
    table = np.zeros((2, 2))
    table.ravel()[n] = x
    return table


def changes_a_diagonal(n, x):
    square = np.eye(2)
    diagonal = np.diag(square)
    square[0, 0] = x
    return diagonal


def changes_a_dict_that_it_kept(n, x):
    state = {"x": x}
    states = []
    for _ in range(n):
        state["x"] += 1
        states.append(state)
    return states


def changes_the_last_row(n, x):
    rows, last = [], np.zeros(2)
    for _ in range(3):
        row = np.zeros(2) + x
        last[0] += 1
        rows.append(row)
        last = row
    return rows


def sometimes_starts_again(n, x):
    items = []
    alias = items
    if n:
        items = []
    items.append(x)
    return alias


def keeps_a_list_that_grows_on(n, x):
    groups = []
    for t in range(4):
        if t in (0, n):
            group = []
        group.append(t)
        groups.append(group)
    return groups


def keeps_numpy_numbers_in_a_list(n, x):
    rates = [0.0, 0.0]
    rates[0] = V[0] * n
    return 1 / rates[0]


def loops_twice(pairs):
    return sum(a for a, _ in pairs) + sum(b for _, b in pairs)


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (writes_through_ravel, "a copy"),
        (changes_a_diagonal, "a copy"),
        (changes_a_dict_that_it_kept, "a copy"),
        (changes_the_last_row, "a copy"),
        (lambda n, x: 1 / RATES[0][1], "division by zero"),
        (lambda n, x: HALF * x, "plain float"),
        (lambda n, x: np.linalg.norm(V, 1), "norm.. is not compiled with these arguments"),
        (sometimes_starts_again, "a copy"),
        (keeps_a_list_that_grows_on, "a copy"),
        (keeps_numpy_numbers_in_a_list, "division by zero"),
        (lambda n, x: ~list(x < V)[n % 3], "Use `not`"),
        (lambda n, x: loops_twice(zip(V, V)), "where it is made"),
        (lambda n, x: MEANS[f"m{n}"], "not compiled"),
        (lambda n, x: f"{0 if n else 0.5}", "needs a format"),
        (lambda n, x: BYTES[0] - n, "astype"),
        (lambda n, x: SQUARE * SQUARE, "matrix"),
        (lambda n, x: LABELS.shape, "outside the model"),
        (lambda n, x: Vector(x) + Vector(n), "Vector"),
        (lambda n, x: Size(x).x, "NamedTuple"),
        (lambda n, x: Doubling(x).x, "defined by the class"),
        (lambda n, x: ((1, 2), (3, 4))[n:], "Use an array"),
        (lambda n, x: np.where(x < V), "elementwise form"),
        (lambda n, x: FRAME["x"], "each column"),
        (lambda n, x: stats.norm.cdf(x), "ppl.dist"),
    ],
)
def test_what_would_differ_is_refused(function, remedy):
    with pytest.raises(NotNative, match=remedy) as error:
        values(applied(function), "native")
    assert error.value.line.file == __file__


def test_a_fault_in_the_compiler_is_a_refusal(monkeypatch):
    m = applied(lambda n, x: round(x, 1))
    monkeypatch.setattr(arithmetic, "rounded", None)
    with pytest.raises(NotNative, match="TypeError") as error:
        values(m, "native")
    assert "round(x, 1)" in error.value.line.text
    assert infer.importance(m, 1000).backend == "python"


def test_a_series_keeps_the_defaults_of_pandas():
    @model
    def summarised(y):
        x = yield from sample(Normal(y.mean(), y.std()))
        return x, y[1:].var(), np.std(y), y.max(), np.sum(y), y.values[2:].std(), y.iloc[0]

    assert_agrees(summarised(pd.Series([0.5, math.nan, 2.0, 4.5], index=[3, 2, 1, 0])))


def test_a_dict_can_be_filled_and_changed():
    @model
    def tallies(ys):
        state = {"heads": 0, "tails": 0}
        state["level"] = yield from sample(Normal(0, 1))
        for y in ys:
            side = yield from sample(Choice(["heads", "tails"]))
            state[side] += 1
            yield from record("state", state)
            yield from observe(Normal(state["level"] + state["heads"], 1), y)
        return state

    assert_agrees(tallies(V))


def test_a_choice_keeps_the_values_that_it_was_given():
    @model
    def changing():
        options = np.zeros(2)
        choice = Choice(options)
        options[0] = 1
        return (yield from sample(choice))

    assert_agrees(changing())


@model
def observing(make, y):
    x = yield from sample(Normal(0, 1))
    yield from observe(make(x), y, skip_missing=True)


@pytest.mark.parametrize(
    ("make", "y"),
    [
        (lambda x: Choice(["a", "b"], [1, x * x]), ["a", "b", "b"]),
        (lambda x: Normal(x, 1), [0.5, None]),
        (lambda x: Normal(x * V, 1), np.ma.array(V, mask=[0, 1, 0])),
    ],
)
def test_observations_of_text_and_with_gaps(make, y):
    assert_agrees(observing(make, y))


def test_text_is_not_a_gap():
    with pytest.raises((ModelError, NotNative)):
        values(observing(lambda x: MvNormal(V, np.eye(3)), ["a", "b"]), "native")


@model
def counts_calls(counter, depth):
    first = counter[:1]
    counter[0] += 1
    if depth and (yield from sample(Bernoulli(0.7))):
        yield from counts_calls(counter, depth - 1)
    return first[0]


@model
def shares_a_counter():
    return (yield from counts_calls(np.zeros(2) + (yield from sample(Normal(0, 1))), 3))


@model
def records_a_function():
    yield from record("f", lambda: 1)


@pytest.mark.parametrize("m", [shares_a_counter(), records_a_function()], ids=lambda m: m.name)
def test_models_that_would_differ_are_refused(m):
    with pytest.raises(NotNative):
        values(m, "native")


def test_a_module_without_a_file_is_never_stale():
    settings = types.ModuleType("settings")
    m = applied(lambda n, x: settings.scale)
    for settings.scale in (1, 2):
        assert values(m, "native") == values(m, "python")


def test_a_proposal_is_resampled_where_nothing_is_observed():
    @model
    def guided(batches):
        x = 0.0
        for batch in batches:
            x = yield from sample(Normal(x, 1), proposal=Normal(x, 1.5))
            for y in batch:
                yield from observe(Normal(x, 2), y)
        return x

    assert_agrees(guided([[0.5], [], [], [1.0]]))


def test_booleans_in_a_list_of_ints_are_not_taken_for_indexes():
    def masked(n, x):
        chosen = [0] * 3
        for index in range(3):
            chosen[index] = index < n
        return V[np.array(chosen)].sum()

    with pytest.raises(NotNative, match="could be a mask"):
        infer.importance(applied(masked), 40, backend="native")
    assert set(infer.importance(applied(masked), 2_000, seed=1).values) == {0, 1, -1, 2}


def test_a_function_that_all_lanes_share_follows_its_argument():
    @model
    def waves(times):
        total = yield from sample(Normal(0.0, 1.0), "start")
        for time in times:
            total += math.cos(time) + math.exp(time) + math.copysign(1.0, math.atan2(time, -1.0))
        return total

    times = [0.0, -0.0, 1.0, 1.0, 2.0, 0.0]
    post = infer.prior(waves(times), 100, seed=1, backend="native")
    expected = sum(math.cos(t) + math.exp(t) + math.copysign(1.0, t) for t in times)
    np.testing.assert_allclose(post.values - post["start"], expected)
