"""One suite for the table of checkpoints, through every back end."""

import math
from itertools import pairwise

import numpy as np
import pytest

from ppl import condition, model, observe, record, sample
from ppl.backends.tables.jobs import with_tables
from ppl.dist import (
    IID,
    Bernoulli,
    Beta,
    Choice,
    Dirichlet,
    Gamma,
    Mixture,
    MvNormal,
    Normal,
    Poisson,
    Uniform,
)
from ppl.kernels import table as t
from ppl.lang.prepared import Prepared

TABLES = [("replay", False), ("python", False), ("native", False), ("native", True)]


def table_of(m, backend, wide=False, names=()):
    return with_tables(lambda make: make(1), Prepared(m), backend, 1, wide=wide, names=names)


def whole_run(table):
    rows = [t.new_row(table)]
    t.begin(table, rows[0], False)
    while table.site[rows[-1]] != t.DONE:
        rows.append(t.new_row(table))
        t.step(table, rows[-2], rows[-1], t.FRESH, 0)
    return rows


@model
def every_form():
    yield from sample(Choice(["a", "b"]), "word")
    yield from sample(Poisson(3.0), "count")
    high = yield from sample(Gamma(2.0, rate=1.0), "high", proposal=Gamma(3.0, rate=1.0))
    yield from sample(Uniform(0, high), "below")
    yield from sample(Mixture([Beta(2.0, 3.0), Uniform(0.5, 2.0)]), "mixed")
    yield from sample(MvNormal(np.zeros(2), np.eye(2) * high), "real")
    yield from sample(Beta(np.array([[1.0, 2.0], [3.0, 4.0]]), 2.0), "grid")
    yield from sample(IID(Gamma(2.0, rate=1.0), 3), "each")
    return (yield from sample(Dirichlet([1.0, 2.0, 3.0]), "shares"))


@pytest.mark.parametrize(("backend", "wide"), TABLES)
def test_each_way_of_choosing_gives_the_same_choice_and_densities(backend, wide):
    table = table_of(every_form(), backend, wide, names=["below", "count"])
    engine, rows, other = table.engine, whole_run(table), t.new_row(table)
    sites = [table.site[row] for row in rows[:-1]]
    assert [table.dimension[site] for site in sites] == [0, 0, 1, 1, 1, 2, 4, 3, 2]
    assert [table.counts[site] for site in sites] == [0, 1] + [0] * 7
    assert [table.named[site] for site in sites] == [0, 2, 0, 1] + [0] * 5
    _, recorded = engine.results([t.rerun(table, rows, len(rows))])
    for source, row, site in zip(rows, rows[1:], sites):
        value, name = engine.value(source, row), engine.name(source)
        assert np.array_equal(recorded[name]().flat[0], value)
        assert table.log_prior[row] == pytest.approx(engine.dist(source).log_density(value))
        assert (table.log_proposal[row] != table.log_prior[row]) == (name == "high")
        size = table.dimension[site] + table.counts[site]
        for way in [t.REUSE, None] + [t.PLACE] * bool(size):
            for index in range(size):
                table.given[5 + index] = t.coordinate(table, row, index)
            if way is None:
                engine.step_with(source, other, value)
            else:
                t.step(table, source, other, way, row if way == t.REUSE else 5)
            assert engine.value(source, other) == pytest.approx(value)
            for terms in table.log_prior, table.log_proposal, table.log_jacobian:
                assert terms[other] == pytest.approx(terms[row])


@model
def summed(ys):
    x, total, xs = 0.0, 0.0, []
    for y in ys:
        x = yield from sample(Normal(x, 1.0))
        yield from observe(Normal(x, 1.0), y)
        total += x
        xs.append(x)
        yield from record("total", total)
    return total, np.array(xs)


@model
def looking_back(ys):
    xs = [0.0, 0.0]
    for y in ys:
        xs.append((yield from sample(Normal(xs[-1] - xs[-2], 1.0))))
        yield from observe(Normal(xs[-1], 1.0), y)
    return xs


@model
def feeding_back(ys):
    total = 0.0
    for y in ys:
        total += yield from sample(Normal(0.0, 1.0))
        yield from observe(Normal(total, 1.0), y)


@model
def through_an_alias(ys):
    state = np.zeros(1)
    for y in ys:
        x = yield from sample(Normal(0.0, 1.0))
        yield from sample(Bernoulli(0.5))
        alias = state
        alias += x
        yield from observe(Normal(state[0], 1.0), y)


@pytest.mark.parametrize("backend", ["python", "native"])
@pytest.mark.parametrize(
    ("of", "steps"), [(summed, 2), (looking_back, 3), (feeding_back, 6), (through_an_alias, 12)]
)
def test_a_changed_run_rejoins_once_nothing_that_matters_differs(of, steps, backend):
    table = table_of(of([0.5] * 6), backend)
    rows, new = whole_run(table), t.new_row(table)
    t.step(table, rows[0], new, t.FRESH, 0)
    taken = 1
    while not t.rejoins(table, new, rows[taken]):
        taken += 1
        t.step(table, new, new, t.REUSE, rows[taken])
    assert taken == steps


@pytest.mark.parametrize(("backend", "wide"), TABLES)
def test_a_batch_may_stand_at_many_sites_and_lose_some_runs(backend, wide):
    @model
    def flips():
        count = 0
        while (yield from sample(Bernoulli(0.5))):
            count += 1
            yield from condition(count < 3)
        return count

    table = table_of(flips(), backend, wide)
    rows = [t.new_row(table) for _ in range(800)]
    for row in rows:
        t.begin(table, row, False)
    t.step_all(table, 400, rows, rows, t.PRIOR, rows)
    while paused := [row for row in rows if table.site[row] != t.DONE]:
        t.step_all(table, len(paused), paused, paused, t.PRIOR, paused)
    alive = [row for row in rows if t.is_alive(table, row)]
    shares = np.bincount(table.engine.results(alive)[0]()) / 800
    assert shares == pytest.approx([1 / 2, 1 / 4, 1 / 8], abs=4 * math.sqrt(0.25 / 800))
    assert "condition" in table.engine.extinction.text


def test_compiled_kernels_survive_collections_of_the_heap():
    table = table_of(summed([0.5] * 300), "native")
    rows = whole_run(table)
    reruns = [table.engine.run(t.rerun, table, np.array(rows), len(rows)) for _ in range(100)]
    values, _ = table.engine.results(reruns)
    path = [table.engine.value(source, row) for source, row in pairwise(rows)]
    assert all(xs.tolist() == path for _, xs in values())
