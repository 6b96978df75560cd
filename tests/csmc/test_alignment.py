"""Forests line their particles up by address where counting scores would mismatch them."""

import math
import random
from fractions import Fraction as F

import numpy as np
import pytest

from ppl import check, condition, infer, kernels, model, observe, sample, score
from ppl.backends.tables.jobs import with_tables
from ppl.backends.tables.ranks import Ranks
from ppl.dist import Bernoulli, DiscreteUniform, Normal, Poisson
from ppl.infer.smoothing import _by_address
from ppl.kernels import forest
from ppl.lang.addresses import Address
from ppl.lang.prepared import Prepared
from tests.csmc.small_models import ragged, stopping
from tests.csmc.test_filters_exactly import exact_mass, smoothed, weighted_results


@model
def bursts(rounds):
    """Each burst's scores have a mean of 1, so its length stays Poisson."""
    for _ in range(rounds):
        for _ in range((yield from sample(Poisson(2), "length"))):
            yield from score(2 if (yield from sample(Bernoulli(0.5))) else 0)
        yield from score(1 / 20)


def assert_poisson(post, size):
    assert np.abs(post.mean("length") - 2).max() < 4.5 * math.sqrt(2 / size)


def test_smoothing_at_its_defaults():
    post = infer.smooth(bursts(60), seed=1)
    assert post.backend == "native"
    assert post.log_evidence == pytest.approx(-60 * math.log(20), abs=1)
    assert post.ess > 300
    assert_poisson(post, 300)


def test_smoothing_in_python():
    post = infer.smooth(bursts(15), 300, draws=100, seed=1, backend="python")
    assert post.log_evidence == pytest.approx(-15 * math.log(20), abs=1.5)
    assert_poisson(post, 30)


def test_conditional_smc_mixes():
    post = infer.csmc(bursts(20), draws=300, warmup=20, chains=1, seed=1)
    assert post.update_rate("length").min() > 0.5
    assert_poisson(post, 100)


@model
def with_a_parameter(rounds):
    mean = yield from sample(Normal(0, 1), "mean")
    yield from observe(Normal(mean, 1), 1.0)
    yield from bursts(rounds)


@pytest.mark.parametrize(("method", "particles"), [("pmmh", 100), ("particle_gibbs", 16)])
def test_chains_with_parameters(method, particles):
    rounds, draws = {"pmmh": (12, 1_500), "particle_gibbs": (30, 300)}[method]
    post = getattr(infer, method)(
        with_a_parameter(rounds), ["mean"], particles, draws=draws, warmup=100, chains=1, seed=1
    )
    assert method == "pmmh" or post.update_rate("length").min() > 0.5
    assert post.mean("mean") == pytest.approx(0.5, abs=4.5 * math.sqrt(0.5 / 100))
    assert_poisson(post, 100)


@model
def change_point(ys):
    k = yield from sample(DiscreteUniform(1, len(ys) - 1))
    for y in ys[:k]:
        yield from observe(Normal((yield from sample(Normal(0, 1))), 1), y)
    for y in ys[k:]:
        yield from observe(Normal((yield from sample(Normal(2, 1))), 1), y)


def test_runs_on_either_side_of_a_change_point_still_go_by_count():
    m = change_point(np.random.default_rng(0).normal(2.0 * (np.arange(40) >= 25)))
    assert not with_tables(
        lambda new_table: _by_address(new_table(1), 100), Prepared(m), "python", 1, wide=True
    )


@model
def optional_burst():
    if (yield from sample(Bernoulli(F(1, 3)))):
        yield from score(2)
        yield from condition((yield from sample(Bernoulli(F(3, 4)))))
        yield from score(3)
    else:
        yield from score(F(1, 2))
    last = yield from sample(Bernoulli(F(1, 4)))
    yield from score(3 if last else 1)
    return last


@pytest.fixture
def by_address(monkeypatch):
    def plant(table, *arguments):
        table.by_address[0] = 1
        forest.plant(table, *arguments)

    for module in "sweep", "smoothing":
        monkeypatch.setattr(f"ppl.kernels.{module}.plant", plant)


@pytest.mark.parametrize("rule", ["fm-at", "cm-bs", "as"])
@pytest.mark.parametrize("m", [optional_burst(), ragged()], ids=repr)
def test_a_sweep_by_address_is_exact(m, rule, by_address):
    holds = check.invariant if rule == "as" else check.reversible
    holds(kernels.conditional_smc(2, rule=rule), m)


@pytest.mark.parametrize("m", [optional_burst(), ragged(), stopping(2)], ids=repr)
def test_a_run_smoothed_by_address_is_properly_weighted(m, by_address):
    assert weighted_results(m, smoothed) == exact_mass(m)


def test_ranks_keep_the_order_of_addresses_when_the_gaps_run_out():
    steps = [0, *range(100, 0, -1), *random.Random(1).choices(range(200), k=100)]
    ranks, rank = Ranks(), {}
    for site, step in enumerate(steps):
        ranks.add(site, Address(None, (step,)), rank)
    assert min(rank.values()) > 0
    for site, step in enumerate(steps):
        assert [rank[site] < own for own in rank.values()] == [step < other for other in steps]
