"""Resample-move through a plan: its kernel exactly, and then whole runs on every back end."""

import math
from collections import Counter
from fractions import Fraction as F

import numpy as np
import pytest

from ppl import infer, model, observe, sample, score
from ppl.backends.plan import Pauses, plan_of
from ppl.backends.tables.waiting import ExactWaitingEngine
from ppl.dist import Bernoulli, Beta, Poisson
from ppl.examples import nile
from ppl.kernels import lineage, rejuvenation
from ppl.kernels.exact import exp_of, outcomes
from ppl.kernels.table import DONE, is_alive
from ppl.lang.prepared import Prepared
from ppl.stack import (
    Enum,
    InferenceTransformation,
    Pop,
    Sampler,
    Sus,
    Trace,
    interpret,
    resample_move,
    until_done,
)
from tests.moves.small_models import MODELS, extra_coins, running_total, uneven_scores
from tests.moves.static_models import log_marginal, one_mean

BACKENDS = ["native", "python", "replay"]
DATA = np.random.default_rng(0).normal(3, 1, 12).tolist()


def by_kernel(m, pauses, window=None, backend="python"):
    """The meaning of one particle that moves at every wait, and the chance of each result."""
    prepared = Prepared(m)

    def run(chooser):
        table = ExactWaitingEngine(prepared, chooser, backend, pauses).table
        runs, aligned = lineage.new_lineage(table), pauses is Pauses.AT_STATIONS
        mover = rejuvenation.Mover(window or rejuvenation.NO_WINDOW, aligned, table.engine.ints())
        last = lineage.advanced(table, runs, 0)
        log_weight = runs.log_weight[last]
        while table.site[last] != DONE:
            last = rejuvenation.moved(table, runs, mover, last)
            log_weight -= runs.log_weight[last]
            last = lineage.advanced(table, runs, last)
            log_weight += runs.log_weight[last]
        if not is_alive(table, last):
            return None, 0
        value = table.engine.results([last])[0]()[0]
        lineage.release(table, runs, last)
        assert table.spare[0] == table.spare[1], "a row was never freed"
        return value, exp_of(log_weight)

    chances = Counter()
    for (value, weight), chance in outcomes(run):
        if weight:
            chances[weight, value] += chance
    return chances


def meaning_of(chances):
    meaning = Counter()
    for (weight, value), chance in chances.items():
        meaning[value] += weight * chance
    return dict(meaning)


@pytest.mark.parametrize("m", MODELS)
@pytest.mark.parametrize("window", [None, 1])
def test_the_kernel_gives_each_weighted_particle_the_chance_that_apply_does(m, window):
    pipeline = resample_move(Enum(), n=1, window=window)
    result = pipeline.target.unwrap(pipeline.apply(interpret(m(), pipeline.source)))
    expected = Enum().meaning(Enum().map(result, lambda particles: tuple(particles[0])))
    assert by_kernel(m(), Pauses.AT_STATIONS, window) == {k: p for k, p in expected.items() if k[0]}


@pytest.mark.parametrize("m", MODELS)
@pytest.mark.parametrize("backend", ["python", "replay"])
@pytest.mark.parametrize("pauses", [Pauses.AT_STATIONS, Pauses.AT_SCORES])
def test_the_kernel_preserves_meaning(m, backend, pauses):
    assert meaning_of(by_kernel(m(), pauses, backend=backend)) == dict(infer.exact(m()).mass)


def test_it_does_not_without_the_dimension_correction(monkeypatch):
    monkeypatch.setattr(rejuvenation, "log", lambda chooser, number: 0.0)
    assert meaning_of(by_kernel(extra_coins(), Pauses.AT_STATIONS))[True] != F(1, 2)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_running_total_and_its_sites_follow_the_moves(backend):
    post = infer.smc(running_total((True, False, True)), 1_000, moves=2, seed=1, backend=backend)
    assert post.backend == backend
    assert (post["state"].sum(axis=1) == post.values).all()
    assert post.mean() == pytest.approx(4449 / 2045, abs=4 * post.sd() / math.sqrt(500))
    assert post.log_evidence == pytest.approx(math.log(409 / 5000), abs=0.15)


def test_moves_keep_a_static_parameter_alive():
    post = infer.smc(one_mean(DATA, 1_000.0), 4_000, moves=3, seed=1, backend="native")
    assert len(set(post.values)) > 3_000
    assert post.mean() == pytest.approx(np.mean(DATA), abs=0.04)
    assert post.sd() == pytest.approx(12**-0.5, rel=0.1)


def test_native_code_and_python_take_the_same_moves():
    native, python = (
        infer.smc(one_mean(DATA, 10.0), 19, moves=2, seed=1, backend=backend)
        for backend in ("native", "python")
    )
    assert native.values == pytest.approx(python.values)


def test_the_evidence_of_a_few_particles_is_unbiased():
    m = one_mean(DATA[:4], 3.0)
    post = infer.smc(m, 10, moves=1, replicates=150, seed=1, backend="python")
    assert abs(post.log_evidence - log_marginal(DATA[:4], 3.0)) < 4 * post.log_evidence_se < 0.5


class ByApply(InferenceTransformation):
    def __init__(self, step):
        self.source, self.target, self.step = step.source, step.target, step

    def apply(self, computation):
        return self.step.apply(computation)


@model
def bias():
    p = yield from sample(Beta(1, 1))
    yield from observe(Bernoulli(p), True)
    yield from observe(Bernoulli(p), False)
    yield from observe(Bernoulli(p), False)
    return p


@pytest.mark.parametrize("wrap", [ByApply, lambda step: step], ids=["apply", "plan"])
def test_a_walk_on_a_bounded_site_keeps_the_posterior(wrap):
    pop = Pop(Sampler())
    trace = Trace(pop)
    pipeline = trace.tmap(pop.spawn(500) >> pop.resample()) >> trace.mh(15) >> trace.marginal()
    post = infer.run(wrap(pipeline), bias(), seed=1, backend="python")
    assert len(set(post.values)) == 500
    assert post.mean() == pytest.approx(0.4, abs=4 * 0.2 / math.sqrt(400))
    assert post.sd() == pytest.approx(0.2, abs=0.025)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_unaligned_composite_has_a_plan(backend):
    pop = Pop(Sampler())
    trace = Trace(pop)
    sus = Sus(trace)
    step = sus.tmap_first(trace.tmap(pop.resample()) >> trace.mh()) >> sus.advance()
    pipeline = sus.tmap_first(trace.tmap(pop.spawn(1_500))) >> until_done(step) >> sus.finish()
    pipeline = pipeline >> trace.mh(2) >> trace.marginal()
    assert plan_of(pipeline).moves
    post = infer.run(pipeline, uneven_scores(), seed=1, backend=backend)
    assert [post.prob(n) for n in range(3)] == pytest.approx([9 / 13, 3 / 13, 1 / 13], abs=0.05)


def test_a_window_keeps_the_work_linear(monkeypatch):
    steps = []
    step = lineage.step
    monkeypatch.setattr(lineage, "step", lambda *args: steps.append(step(*args)))

    def work(length, window):
        steps.clear()
        infer.smc(
            nile.level([1000.0] * length), 4, moves=1, window=window, seed=1, backend="python"
        )
        return len(steps)

    assert work(80, 3) < 4.5 * work(20, 3) < work(80, None) / 4


def test_moves_keep_particles_aligned():
    @model
    def bursts():
        for _ in range(20):
            for _ in range((yield from sample(Poisson(2)))):
                yield from score(2 if (yield from sample(Bernoulli(0.5))) else 0)
            yield from score(1 / 20)

    post = infer.smc(bursts(), 5_000, moves=1, window=4, seed=1, backend="native")
    assert post.log_evidence == pytest.approx(-20 * math.log(20), abs=1)


def test_the_nile_with_a_window():
    post = infer.smc(nile.level(nile.flows()), 2_000, moves=1, window=5, seed=1, backend="native")
    assert post.log_evidence == pytest.approx(-638.9525, abs=0.8)
    assert post.mean() == pytest.approx(798.37, abs=8)


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_particle_may_die(backend):
    post = infer.smc(one_mean([math.inf], 1.0), 10, moves=1, seed=1, backend=backend)
    assert post.log_evidence == -math.inf


def test_bad_keywords_are_refused():
    with pytest.raises(ValueError, match="there are none"):
        infer.smc(bias(), window=3)
    with pytest.raises(ValueError, match="moves must be 0 or more"):
        infer.smc(bias(), moves=-1)
    with pytest.raises(TypeError, match="moves must be an integer"):
        infer.smc(bias(), moves=True)
