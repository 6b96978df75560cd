"""`infer.smc` resamples only among particles that are comparable."""

import math

import numpy as np
import pytest

from ppl import explain, factor, infer, model, observe, sample, score
from ppl.dist import Bernoulli, DiscreteUniform, Normal, Poisson
from ppl.examples import nile
from ppl.lang.lowering.blocks import Meet
from ppl.lang.lowering.lower import lower
from tests.lang.agreement import at_every_score

NILE = -638.9525


@model
def bursts(rounds):
    for _ in range(rounds):
        for _ in range((yield from sample(Poisson(2)))):
            yield from score(2 if (yield from sample(Bernoulli(0.5))) else 0)
        yield from score(1 / 20)


def test_unequal_numbers_of_scores_do_not_bias_the_evidence():
    truth = -60 * math.log(20)
    errors = [infer.smc(bursts(60), 10_000, seed=seed).log_evidence - truth for seed in range(4)]
    assert np.abs(errors).max() < 1 and np.std(errors) < 0.5
    unaligned = infer.run(at_every_score(10_000), bursts(60), seed=0)
    assert unaligned.log_evidence < truth - 10


@pytest.mark.parametrize("backend", ["python", "replay"])
def test_so_too_when_interpreted(backend):
    post = infer.smc(bursts(12), 400, seed=1, backend=backend)
    assert post.log_evidence == pytest.approx(-12 * math.log(20), abs=1.2)


@model
def either_copy(flows):
    first = yield from sample(Bernoulli(0.5))
    if first:
        yield from nile.level(flows)
    else:
        x = yield from sample(Normal(1000, 200))
        for t in range(len(flows)):
            if t:
                x = yield from sample(Normal(x, math.sqrt(1469.1)))
            yield from observe(Normal(x, math.sqrt(15099)), flows[t])
    return first


@pytest.mark.parametrize(("backend", "particles"), [("native", 10_000), ("python", 3_000)])
def test_long_stretches_under_a_branch_are_still_resampled(backend, particles):
    post = infer.smc(either_copy(nile.flows()), particles, seed=1, backend=backend)
    assert post.log_evidence == pytest.approx(NILE, abs=0.5)
    assert post.prob(True) == pytest.approx(0.5, abs=0.15)


@model
def segment(mean, ys):
    for y in ys:
        yield from observe(Normal(mean, 1), y)


@model
def change_point(ys):
    k = yield from sample(DiscreteUniform(1, len(ys) - 1))
    yield from segment(0.0, ys[:k])
    yield from segment(1.0, ys[k:])
    return k


@pytest.mark.parametrize("backend", ["native", "python"])
def test_runs_that_have_seen_different_data_are_not_ranked(backend):
    ys = np.random.default_rng(0).normal(np.arange(40) >= 25)
    exact = infer.exact(change_point(ys))
    post = infer.smc(change_point(ys), 3_000, seed=1, backend=backend)
    assert post.log_evidence == pytest.approx(exact.log_evidence, abs=0.3)
    assert post.mean() == pytest.approx(exact.mean(), abs=0.7)


@model
def regimes(ys):
    high = False
    for y in ys:
        high ^= yield from sample(Bernoulli(0.02))
        if high:
            yield from observe(Normal(3, 1), y)
        else:
            yield from observe(Normal(0, 1), y)
    return high


def test_particles_are_resampled_together_where_branches_rejoin():
    ys = np.random.default_rng(0).normal(3.0 * (np.arange(300) // 50 % 2))
    post = infer.smc(regimes(ys), 3_000, seed=1)
    assert post.log_evidence == pytest.approx(infer.exact(regimes(ys)).log_evidence, abs=1)
    assert "after " in (text := explain(regimes(ys))) and ": if high:\n    live: high" in text


@model
def factored(mean, y):
    yield from factor(-((y - mean) ** 2) / 2 - 1)


@model
def factored_segment(mean, ys):
    for y in ys:
        yield from factor(-((y - mean) ** 2) / 2 - 1)


@model
def by_slices(ys):
    k = yield from sample(DiscreteUniform(1, len(ys) - 1), "k")
    yield from factored_segment(0.0, ys[:k])
    yield from factored_segment(1.0, ys[k:])


@model
def by_indices(ys):
    k = yield from sample(DiscreteUniform(1, len(ys) - 1), "k")
    for t in range(k):
        yield from factored(0.0, ys[t])
    for t in range(k, len(ys)):
        yield from factored(1.0, ys[t])


@model
def by_a_counter(ys):
    k = yield from sample(DiscreteUniform(1, len(ys) - 1), "k")
    t = 0
    while t < k:
        error = ys[t]
        yield from score(math.exp(-(error**2) / 2 - 1))
        t += 1
    for y in ys[k:]:
        yield from factored(1.0, y)


SHIFTED = np.random.default_rng(0).normal(np.arange(40) >= 25)


@pytest.mark.parametrize(
    ("of", "backend", "particles"),
    [
        (by_slices, "native", 3_000),
        (by_indices, "native", 3_000),
        (by_indices, "python", 500),
        (by_a_counter, "python", 500),
        (by_slices, "replay", 300),
    ],
)
def test_scores_on_data_count_as_observations(of, backend, particles):
    exact = infer.exact(m := of(SHIFTED))
    steps = list(infer.filtering(m, particles, seed=1, backend=backend))
    assert len(steps) == len(SHIFTED)
    error = 4.5 * math.sqrt(5 / particles)  # a fifth of the prior's draws count
    for post in infer.smc(m, particles, seed=1, backend=backend), steps[-1]:
        assert post.log_evidence == pytest.approx(exact.log_evidence, abs=error)
        assert post.mean("k") == pytest.approx(exact.mean("k"), abs=error * exact.sd("k"))


@pytest.mark.parametrize("backend", ["native", "python"])
def test_such_scores_are_still_no_steps_of_a_filter_that_has_observations(backend):
    @model
    def mixed(ys):
        yield from by_slices(ys)
        yield from observe(Normal(0, 1), 0.0)

    assert len(list(infer.filtering(mixed(SHIFTED), 50, seed=1, backend=backend))) == 1


def test_a_loop_over_the_runs_own_choices_is_not_over_data():
    @model
    def crowd(rounds):
        for _ in range(rounds):
            xs = []
            for _ in range((yield from sample(Poisson(2)))):
                xs.append((yield from sample(Normal(0, 1))))
            for x in xs:
                yield from factor(-x * x)

    exits = [block.exit for block in lower(crowd(1).function).blocks]
    assert not any(exit.observed for exit in exits if isinstance(exit, Meet))
