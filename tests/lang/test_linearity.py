"""Forking costs the same at every step, however long the data or the history."""

import itertools
import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from ppl import infer, model, observe, sample, score
from ppl.dist import Bernoulli, Normal
from ppl.lang.history import History
from ppl.lang.machine import Machine
from ppl.lang.sharing import walk

PARTICLES = 6
MODELS = []


def linear(function):
    MODELS.append(model(function))
    return MODELS[-1]


@model
def step(x, y):
    x = yield from sample(Normal(x, 1.0), "x")
    yield from observe(Normal(x, 0.5), y)
    return x


class State(NamedTuple):
    level: float
    time: int


@linear
def floats(ys):
    xs = []
    for y in ys[1:]:
        xs.append((yield from sample(Normal(xs[-1] if xs else 0.0, 1.0))))
        yield from observe(Normal(xs[-1], 0.5), y)
    return xs


@linear
def lags(ys):
    xs = [0.0] * 7
    for y in ys:
        xs.append((yield from step(xs[-7] + sum(xs[-2:]) / 10, y)))
    return np.array(xs)


@linear
def tuples(ys):
    x, pairs, states = 0.0, [], []
    for t, y in enumerate(ys):
        x = yield from step(x, y)
        pairs.append((t, x))
        states.append(State(x, t))
    return pairs, states


@linear
def arrays_and_dicts(ys):
    state, states, notes = np.zeros(2), [], []
    for t in range(len(ys)):
        state = state + (yield from step(state[0], ys[t]))
        states.append(state)
        notes.append({"time": t})
    return states, notes


@linear
def zipped(ys):
    x = 0.0
    for _, (y, following) in enumerate(zip(ys, ys[1:])):  # noqa: RUF007
        x = yield from step(x, following - y)
    return x


@linear
def neighbours(ys):
    x = 0.0
    for y, following in itertools.pairwise(ys):
        x = yield from step(x, following - y)
    return x


@linear
def derived_data(ys):
    x, doubled, halves, listed = 0.0, np.array(ys) * 2, [y / 2 for y in ys], tuple(ys)
    for t, y in enumerate(halves):
        x = yield from step(x, y + doubled[t] + listed[t])
    return x


@linear
def held_iterators(ys):
    x, items = 0.0, enumerate(reversed(ys))
    for _, y in items:
        x = yield from step(x, y)
    return x


@linear
def recursive(ys, t=0):
    if t == len(ys):
        return 0.0
    x = yield from step(0.0, ys[t])
    return x + (yield from recursive(ys, t + 1))


@model
def dict_views(table):
    x, values = 0.0, iter(table.values())
    for _, y in table.items():
        x = yield from step(x, y + next(values))
    return x


@model
def frame_column(frame):
    x = 0.0
    for y in frame["y"].to_numpy():
        x = yield from step(x, y)
    return x


@model
def frame_rows(frame):
    x = 0.0
    for row in frame.itertuples(index=False):
        x = yield from step(x, row.y)
    return x


@model
def frame_series(frame):
    x = 0.0
    for _, row in frame.iterrows():
        assert row["y"] == 0
        row["y"] += 1
        x = yield from step(x, row["y"])
    return x


def held(run):
    """Every list, tuple, dict and array that the run's frames hold, outside sealed history."""
    values = [value for frame in run.frames() for value in frame.values]
    return list(walk(value.tail if type(value) is History else value for value in values))


def cost(m, monkeypatch):
    """The calls made, plus the items in the containers that forks have made."""
    work, fork = [0], Machine.fork

    def count_call(*_):
        work[0] += 1

    def counting_fork(run):
        twin = fork(run)
        sys.setprofile(None)
        old = {id(value) for value in held(run)}
        for value in held(twin):
            if id(value) not in old and isinstance(value, list | tuple | dict | np.ndarray):
                work[0] += 50 * len(value)
        sys.setprofile(count_call)
        return twin

    infer.smc(m, 1, seed=1, backend="python")  # lowering is paid for once
    with monkeypatch.context() as patch:
        patch.setattr(Machine, "fork", counting_fork)
        sys.setprofile(count_call)
        try:
            infer.smc(m, PARTICLES, ess_threshold=1, seed=1, backend="python")
        finally:
            sys.setprofile(None)
    return work[0]


@pytest.mark.parametrize(
    ("m", "container"),
    [
        *((m, list) for m in MODELS),
        (floats, tuple),
        (zipped, np.array),
        (zipped, pd.Series),
        (dict_views, lambda ys: dict(enumerate(ys))),
        (frame_column, lambda ys: pd.DataFrame({"y": ys})),
        (frame_rows, lambda ys: pd.DataFrame({"y": ys})),
        (frame_series, lambda ys: pd.DataFrame({"y": ys, "day": "Monday"})),
    ],
    ids=lambda part: part.__name__,
)
def test_four_times_the_data_costs_four_times_as_much(m, container, monkeypatch):
    short, long = (cost(m(container([0.0] * length)), monkeypatch) for length in (30, 120))
    assert long < 5.5 * short


def test_the_count_notices_a_model_that_is_quadratic(monkeypatch):
    @model
    def prepending(ys):
        xs = [0.0]
        for y in ys:
            xs.insert(0, (yield from step(xs[0], y)))

    short, long = (cost(prepending([0.0] * length), monkeypatch) for length in (30, 120))
    assert long > 7 * short


SPLITTING_SEED = 4


def countdown(depth):
    if depth == 0:
        yield from score(2 if (yield from sample(Bernoulli(0.5))) else 0)
        return 0
    return 1 + (yield from countdown(depth - 1))


@model
def descent(depth):
    if depth == 0:
        return (yield from countdown(0))
    return 1 + (yield from descent(depth - 1))


@pytest.mark.parametrize(
    ("m", "backend"), [(descent, "python"), (model(countdown), "python"), (descent, "replay")]
)
def test_recursion_100_000_deep_forks(m, backend):
    post = infer.smc(m(100_000), 2, ess_threshold=1, seed=SPLITTING_SEED, backend=backend)
    assert post.log_evidence == pytest.approx(0)  # one of the two died, so the other was forked
    assert list(post.values) == [100_000] * 2
