import gc
import itertools
import math
import tracemalloc
import weakref

import numpy as np
import pytest
from pytest import approx

from ppl import (
    ModelError,
    condition,
    factor,
    infer,
    model,
    observe,
    record,
    sample,
    score,
)
from ppl.dist import Bernoulli, MvNormal, Normal, Poisson, Uniform
from ppl.errors import NotNative
from ppl.examples import nile

BACKENDS = ["native", "python", "replay"]
FLOWS = nile.flows()[:12]
everywhere = pytest.mark.parametrize("backend", BACKENDS)


@model
def walk(ys):
    x = 0.0
    for y in ys:
        x = yield from sample(Normal(x, 1), "x")
        yield from observe(Normal(x, 1), y, skip_missing=True)
    return x


def test_each_step_matches_the_kalman_filter():
    steps = list(infer.filtering(nile.level(FLOWS), 50_000, seed=1))
    assert [step.step for step in steps] == list(range(12))
    for step in steps:
        truth = nile.exact(FLOWS[: step.step + 1])
        error = 8 / math.sqrt(step.ess)  # earlier resampling about doubles the plain error
        assert step.mean("level") == approx(truth.means[-1, 0], abs=error * truth.sds[-1, 0])
        assert step.sd("level") == approx(truth.sds[-1, 0], rel=error)
        assert step.log_evidence == approx(truth.log_evidence, abs=error)
        assert step.backend == "native"


@everywhere
def test_it_is_the_same_filter_as_smc(backend):
    steps = list(infer.filtering(nile.level(FLOWS), 50, seed=2, backend=backend))
    post = infer.smc(nile.level(FLOWS), 50, seed=2, backend=backend)
    assert steps[-1].log_evidence == approx(post.log_evidence)
    assert [step.ess for step in steps] == approx(post.ess_by_step)
    assert set(post.values) <= set(steps[-1]["level"])


@everywhere
@pytest.mark.parametrize("gap", [None, math.nan])
def test_a_skipped_observation_still_yields(backend, gap):
    steps = list(infer.filtering(walk([0.5, gap, gap, 1.0, gap]), 40, seed=1, backend=backend))
    assert len(steps) == 5
    assert steps[2].log_evidence == approx(steps[0].log_evidence)


@pytest.mark.parametrize("backend", BACKENDS[:2])
def test_an_observation_skipped_by_a_branch_still_yields(backend):
    @model
    def guarded(ys):
        for y in ys:
            x = yield from sample(Normal(0, 1), "x")
            yield from condition(x > -3)
            if y is not None:
                yield from observe(Normal(x, 1), y)

    assert len(list(infer.filtering(guarded([1.0, None, 2.0]), 20, seed=1, backend=backend))) == 3


@model
def switching(ys):
    wide = yield from sample(Bernoulli(0.5), "wide")
    for t, y in enumerate(ys):
        if (yield from sample(Bernoulli(0.3))):
            yield from record("last jump", t)
            yield from record("pair", np.array([t, 2.0 * t]))
        yield from record("day", -1)
        yield from record("day", t)
        if wide:
            yield from reading(y, 2.0)
        else:
            yield from reading(y, 1.0)


@model
def reading(y, sd):
    yield from observe(Normal(0, sd), y)


def test_latest_values_follow_their_particles_on_every_back_end():
    ys = [0.3, 2.5, -0.2, 0.1, 1.0]
    options = {"seed": 3, "ess_threshold": 1}
    runs = [list(infer.filtering(switching(ys), 60, backend=b, **options)) for b in BACKENDS]
    for first, *others in zip(*runs, strict=True):
        assert (first["day"] == first.step).all()
        assert (first["pair"][:, 1] == 2 * first["last jump"]).all()
        for other, name in itertools.product(others, first.names):
            assert first[name].tolist() == other[name].tolist()


def test_names_that_some_particles_keep_from_earlier_steps():
    ys = [0.3, 2.5, -0.2]
    *_, last = infer.filtering(switching(ys), 40_000, seed=1, ess_threshold=1)
    odds = math.exp(sum(Normal(0, 2).log_density(y) - Normal(0, 1).log_density(y) for y in ys))
    assert last.mean("wide") == approx(odds / (1 + odds), abs=0.02)  # 5 errors
    assert last.prob(0, "last jump") == approx(0.3 * 0.7**2 / (1 - 0.7**3), abs=0.02)


@pytest.mark.parametrize("backend", ["auto", "python", "replay"])
def test_a_live_iterator_is_not_read_ahead(backend):
    read = []

    def feed():
        for t in itertools.count():
            read.append(t)
            yield math.sin(t)

    live = infer.filtering(walk(feed()), 30, seed=1, backend=backend)
    listed = infer.filtering(walk([math.sin(t) for t in range(9)]), 30, seed=1)
    for known, step in zip(listed, live):
        assert len(read) == step.step + 1
        assert step["x"] == approx(known["x"])


def test_consumed_input_is_dropped_and_cannot_be_read_again():
    class Reading(float):
        pass

    alive = weakref.WeakValueDictionary()
    m = walk(alive.setdefault(t, Reading(0)) for t in itertools.count())
    next(itertools.islice(infer.filtering(m, 3, seed=1), 1_100, None))
    assert len(alive) < 300
    with pytest.raises(ModelError, match="consumed and dropped"):
        next(infer.filtering(m, 3))


@model
def forever():
    x = 0.0
    while True:
        x = yield from sample(Normal(x, 1), "x")
        yield from observe(Normal(x, 1), 0.0, "y")


@pytest.mark.parametrize(("backend", "particles"), [("native", 200), ("python", 4)])
def test_memory_does_not_grow(backend, particles):
    steps = infer.filtering(forever(), particles, seed=1, backend=backend)

    def used_after(count):
        next(itertools.islice(steps, count, None))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    used_after(300)
    tracemalloc.start()
    try:
        early, late = used_after(100), used_after(1_000)
    finally:
        tracemalloc.stop()
    assert late - early < 30_000


@everywhere
def test_extinction_is_the_last_step(backend):
    @model
    def bounded(ys):
        for y in ys:
            x = yield from sample(Uniform(0, 1), "x")
            yield from observe(Uniform(0, 1 + x), y)

    first, last = infer.filtering(bounded([0.5, 3.0, 0.5]), 20, seed=1, backend=backend)
    assert math.isfinite(first.log_evidence) and last.log_evidence == -math.inf
    with pytest.raises(ModelError, match="observe"):
        last.mean("x")


@everywhere
def test_a_model_without_observe_steps_at_its_scores(backend):
    @model
    def scored():
        for t in range(3):
            yield from factor(-1.0 * t)

    steps = infer.filtering(scored(), 4, backend=backend)
    assert [step.log_evidence for step in steps] == approx([0, -1, -3])


@pytest.mark.parametrize("backend", ["auto", "python", "replay"])
def test_observations_made_by_a_plain_function_count(backend):
    def seen(y):
        return observe(Normal(0, 1), y)

    @model
    def indirect(ys):
        for y in ys:
            yield from seen(y)
        yield from seen(0.0)

    assert len(list(infer.filtering(indirect([1.0, 2.0]), 1_000, backend=backend))) == 3


@model
def burst():
    """Its scores have a mean of 1, so its length stays Poisson."""
    for _ in range((yield from sample(Poisson(2), "length"))):
        yield from score(2 if (yield from sample(Bernoulli(0.5))) else 0)


@model
def bursts(rounds):
    for _ in range(rounds):
        yield from burst()
        yield from score(1 / 20)


@model
def recursive_bursts(rounds):
    if rounds:
        yield from burst()
        yield from score(1 / 20)
        yield from recursive_bursts(rounds - 1)


@model
def burst_first(rounds):
    yield from burst()
    for _ in range(rounds):
        yield from score(1 / 10 if (yield from sample(Bernoulli(0.5))) else 0)


@pytest.mark.parametrize(
    ("of", "backend", "rounds", "particles"),
    [
        (bursts, "native", 60, 10_000),
        (bursts, "python", 15, 500),
        (bursts, "replay", 5, 300),
        (recursive_bursts, "python", 15, 500),
        (burst_first, "native", 30, 10_000),
    ],
)
def test_runs_that_make_more_scores_catch_up(of, backend, rounds, particles):
    steps = list(infer.filtering(of(rounds), particles, seed=1, backend=backend))
    assert len(steps) == rounds
    error = 4.5 * math.sqrt(5 * rounds / particles)
    assert steps[-1].log_evidence == approx(-rounds * math.log(20), abs=error)
    assert steps[-1].mean("length") == approx(2, abs=error)


@everywhere
def test_runs_that_end_early_keep_their_weight(backend):
    @model
    def uneven():
        for _ in range(1 + (yield from sample(Bernoulli(0.5), "long")) * 3):
            yield from factor(1.0 if (yield from sample(Bernoulli(0.5))) else 0.0)

    steps = list(infer.filtering(uneven(), 400, ess_threshold=1, seed=1, backend=backend))
    exact = infer.exact(uneven())
    assert len(steps) == 4
    assert steps[-1].log_evidence == approx(exact.log_evidence, abs=0.25)
    assert steps[-1].mean("long") == approx(exact.mean("long"), abs=0.06)


@pytest.mark.parametrize("backend", ["python", "replay"])
def test_scores_in_branches_and_plain_functions_are_steps(backend):
    def halved():
        return score(0.5)

    @model
    def indirect():
        for _ in range(3):
            if (yield from sample(Bernoulli(0.5))):
                yield from halved()
            else:
                yield from halved()
        yield from halved()

    steps = infer.filtering(indirect(), 20, seed=1, backend=backend)
    assert [math.exp(step.log_evidence) for step in steps] == approx([1 / 2, 1 / 4, 1 / 8, 1 / 16])


def test_python_takes_over_from_native_code_without_repeating_a_step():
    @model
    def pairs(ys):
        for y in ys:
            x = yield from sample(Normal(0, 1), "x")
            yield from observe(MvNormal([x, x], np.eye(2)), y, skip_missing=True)

    steps = list(infer.filtering(pairs(np.array([[0, 1], [np.nan, 1], [1, 1]])), 1_000, seed=1))
    assert [(s.step, s.backend) for s in steps] == [(0, "native"), (1, "python"), (2, "python")]


def test_it_says_that_it_is_filtered_and_has_no_return_value():
    step = next(infer.filtering(walk([1.0]), 100, seed=1))
    assert "filtered, not smoothed" in repr(step)
    assert list(step.to_pandas()) == ["weight", "x"]
    with pytest.raises(ValueError, match=r"mean\('x'\)"):
        step.mean()


def test_bad_input_is_refused():
    @model
    def changing(ys):
        for _ in range(3):
            ys.append(0.0)
            yield from observe(Normal(0, 1), 0.0)

    with pytest.raises(ModelError, match="argument"):
        next(infer.filtering(changing([]), 5))
    with pytest.raises(ModelError, match="nothing to filter"):
        next(infer.filtering(walk([]), 5))
    with pytest.raises(NotNative, match="iterator"):
        next(infer.filtering(walk(iter([1.0])), 5, backend="native"))
    with pytest.raises(ValueError, match="backend"):
        infer.filtering(walk([1.0]), backend="gpu")
