"""Native code gives Python's answer, Python's error, or a refusal that names the line."""

import math
import signal
import sys
import types

import numpy as np
import pytest

from ppl import ModelError, explain, infer, model, observe, sample, score
from ppl.backends.native import programs
from ppl.dist import Bernoulli, DiscreteUniform, MvNormal, Normal
from ppl.errors import NotNative
from ppl.lang.loops import StepLimit

SCALE = 1.0
TABLE = np.array([1.0, 2.0])


@model
def applied(function):
    n = yield from sample(DiscreteUniform(0, 40))
    return function(n)


def unbound(n):
    if n < 40:
        found = n
    return found


def asserted(n):
    assert n < 40, f"n is {n}"


def raised(n):
    if n == 40:
        raise OSError("forty", n)


def unpacked(n):
    first, second = np.zeros(2 + n // 40)
    return first + second


@pytest.mark.parametrize(
    "function",
    [
        lambda n: 1 / n,
        lambda n: 1.5 % n,
        lambda n: 7 // n,
        lambda n: math.log(n),
        lambda n: math.sqrt(n - 1),
        lambda n: math.exp(18.0 * n),
        lambda n: 1e10**n,
        lambda n: math.lgamma(n),
        lambda n: int(1e307 * n),
        lambda n: [1, 2][n // 20],
        lambda n: TABLE[-1 - n // 20],
        lambda n: {0: 1, 1: 2}[n // 20],
        lambda n: TABLE + np.zeros(2 + n // 40),
        lambda n: TABLE @ np.zeros(2 + n // 40),
        lambda n: np.zeros(n - 1),
        lambda n: max(range(n)),
        lambda n: np.linalg.cholesky(np.eye(2) * n),
        lambda n: np.linalg.solve(np.eye(2) * n, TABLE),
        lambda n: MvNormal(TABLE, np.eye(2) * n).mean,
        lambda n: Normal(TABLE, TABLE * n).mean,
        unbound,
        asserted,
        raised,
        unpacked,
    ],
)
def test_an_error_is_pythons_own_at_the_users_line(function):
    found = []
    for backend in ("python", "native"):
        with pytest.raises(Exception) as error:
            infer.importance(applied(function), 500, seed=1, backend=backend)
        lines = [entry.lineno for entry in error.traceback if str(entry.path) == __file__]
        found.append((error.type, lines[-1]))
    assert found[0] == found[1] and found[0][0] is not NotNative


@pytest.mark.parametrize(
    "function",
    [
        lambda n: 3**n * 3**n,
        lambda n: (1 << n) << n,
        lambda n: 2 ** (1 - n),
        lambda n: (n - 20.0) ** 0.3,
        lambda n: TABLE[0] / n,
    ],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_where_python_has_an_answer_that_machine_numbers_lack_auto_gives_it(function):
    with pytest.raises(NotNative, match="beyond") as error:
        infer.importance(applied(function), 2000, seed=1, backend="native")
    assert error.value.line.number == function.__code__.co_firstlineno
    expected = infer.importance(applied(function), 2000, seed=1, backend="python")
    assert list(infer.importance(applied(function), 2000, seed=1).values) == list(expected.values)


@pytest.mark.parametrize("value", [math.nan, None, [1.0, math.nan]])
def test_a_missing_observation_points_to_skip_missing(value):
    @model
    def gappy(y):
        yield from observe(Normal(0, 1), y)

    with pytest.raises(ModelError, match="skip_missing=True") as error:
        infer.smc(gappy(value), 10, backend="native")
    assert error.value.line.text == "yield from observe(Normal(0, 1), y)"


@pytest.mark.parametrize(
    "value", [np.zeros((2, 1)), np.zeros(3), np.zeros(1), 0.5, np.zeros((2, 2))]
)
def test_mismatched_shapes_are_an_error(value):
    @model
    def mismatched(y):
        yield from observe(Normal(TABLE, 1), y)

    with pytest.raises(ModelError, match="shape"):
        infer.smc(mismatched(value), 10, backend="native")


def changes_its_argument(table):
    table[0] = 5.0


def keeps_a_set(table):
    return {table[0], 1}


def changes_what_it_appended(table):
    rows, row = [], table.copy()
    for _ in range(3):
        row[0] += 1
        rows.append(row)
    return rows


def appends_through_an_alias(table):
    items = []
    alias = items
    items.append(table[0])
    return alias


@pytest.mark.parametrize(
    ("function", "text", "remedy"),
    [
        (changes_its_argument, "table[0] = 5.0", "Copy it"),
        (keeps_a_set, "return {table[0], 1}", "Use a tuple"),
        (changes_what_it_appended, "rows.append(row)", "a copy"),
        (appends_through_an_alias, "items.append(table[0])", "a copy"),
    ],
)
def test_a_refusal_names_the_line_and_what_to_write(function, text, remedy):
    @model
    def calling(table):
        yield from score(1)
        return function(table)

    with pytest.raises(NotNative, match=remedy) as error:
        infer.smc(calling(np.ones(2)), 10, backend="native")
    assert error.value.line.text == text
    if function is not changes_its_argument:
        assert text in explain(calling(np.ones(2)))


def shifted(x, by=1.0):
    return x + by


settings = types.SimpleNamespace(offset=0.0)


@model
def reading_globals(ys):
    yield from score(1)
    return shifted(sum(ys)) * SCALE + TABLE[0] + settings.offset


def test_changed_data_needs_no_compiling_and_changed_code_is_never_stale(monkeypatch):
    def result(ys):
        return infer.importance(reading_globals(ys), 1, backend="native").values[0]

    module, compiled = sys.modules[__name__], []
    assert result([1.0]) == 3
    original = programs.compile_model
    monkeypatch.setattr(programs, "compile_model", lambda *a: compiled.append(a) or original(*a))
    assert result([1.0, 2.0, 3.0]) == 8
    monkeypatch.setattr(module, "SCALE", 2.0)
    monkeypatch.setattr(module, "TABLE", np.array([10.0, 0.0, 0.0]))
    monkeypatch.setattr(settings, "offset", 100.0)
    assert result([1.0]) == 114
    module.TABLE[0] = 20
    monkeypatch.setattr(shifted, "__defaults__", (2.0,))
    assert (result([1.0]), compiled) == (126, [])
    monkeypatch.setattr(shifted, "__code__", (lambda x, by: x - by).__code__)
    assert result([1.0]) == 118
    monkeypatch.setattr(module, "shifted", lambda x: 0.0)
    assert result([1.0]) == 120


@model
def spins():
    while True:
        yield from sample(Bernoulli(0.5))


@model
def scores_for_ever():
    while True:
        yield from observe(Normal((yield from sample(Normal(0, 1))), 1), 0.0)


@model
def descends(depth):
    yield from descends(depth + 1)


@pytest.mark.parametrize("m", [spins(), scores_for_ever(), descends(0)], ids=lambda m: m.name)
def test_a_model_that_never_ends_stops_at_the_limit(m):
    with pytest.raises(StepLimit, match="max_steps") as error:
        infer.smc(m, 100_000, backend="native", max_steps=50_000)
    assert error.value.line.file == __file__


def test_recursion_100_000_deep():
    @model
    def count(n):
        if n == 0:
            return 0
        return int((yield from sample(Bernoulli(1.0)))) + (yield from count(n - 1))

    assert infer.importance(count(100_000), 20, backend="native").mean() == pytest.approx(100_000)


@pytest.mark.parametrize("m", [spins(), scores_for_ever()], ids=lambda m: m.name)
def test_ctrl_c_stops_machine_code(m):
    def interrupt(*_):
        raise KeyboardInterrupt("from the handler")

    with pytest.raises(StepLimit):  # compiled beforehand, so that the signal finds it running
        infer.smc(m, 10, backend="native", max_steps=100)
    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt, match="from the handler"):
            infer.smc(m, 10, backend="native", max_steps=10**18)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_auto_goes_by_the_size_of_the_job():
    assert infer.smc(reading_globals([1.0]), 10).backend == "python"
    assert infer.smc(reading_globals([1.0]), 1000).backend == "native"
    assert infer.smc(reading_globals([1.0] * 2000), 10).backend == "native"


@pytest.mark.parametrize("backend", ["native", "python"])
def test_a_population_that_cannot_fit_is_refused_at_once(backend):
    with pytest.raises(MemoryError, match="GiB"):
        infer.smc(reading_globals([1.0]), 10**12, backend=backend)
