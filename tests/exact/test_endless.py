"""Unbounded loops, recursion and supports."""

import itertools
import math
from fractions import Fraction as F

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

from ppl import condition, factor, infer, model, observe, sample, score
from ppl.dist import Bernoulli, Binomial, DiscreteUniform, Geometric, Normal, Poisson

COIN, DIE = Bernoulli(F(1, 2)), DiscreteUniform(1, 6)


@model
def retry_by_while():
    while (roll := (yield from sample(DIE))) <= 2:
        pass
    return roll


@model
def retry_by_count():
    for _ in itertools.count():
        if (roll := (yield from sample(DIE))) > 2:
            return roll


@model
def retry_by_recursion():
    roll = yield from sample(DIE)
    return roll if roll > 2 else (yield from retry_by_recursion())


@model
def retry_in_place(rolls=None):
    rolls = rolls or [0]
    rolls[0] = yield from sample(DIE)
    if rolls[0] <= 2:
        yield from retry_in_place(rolls)
    return rolls[0]


@pytest.mark.parametrize(
    "retry", [retry_by_while, retry_by_count, retry_by_recursion, retry_in_place]
)
def test_retrying_accounts_for_all_the_weight(retry):
    post = infer.exact(retry(), lookahead=100)
    assert post.mass.normalised() == dict.fromkeys(range(3, 7), F(1, 4))
    assert 0 < post.unexplored < 1e-12
    assert post.evidence + post.unexplored == 1


@model
def tails(cap=None):
    n = 0
    while n != cap and (yield from sample(COIN)):
        n += 1
    return n


@model
def tails_by_recursion(cap=math.inf):
    if cap == 0 or not (yield from sample(COIN)):
        return 0
    return 1 + (yield from tails_by_recursion(cap - 1))


@model
def drawn(dist):
    return (yield from sample(dist))


def test_replay_truncates_too():
    post = infer.exact(tails(), backend="replay", lookahead=100)
    assert (post.mass[5], post.evidence + post.unexplored) == (F(1, 64), 1)
    assert 0 < post.unexplored < 1e-12


@pytest.mark.parametrize(
    ("m", "n"),
    [(tails(1000), 1000), (tails_by_recursion(120), 120), (drawn(Binomial(1500, F(1, 2))), 1500)],
)
def test_a_finite_model_is_not_truncated(m, n):
    post = infer.exact(m)
    assert (post.unexplored, post.evidence, post.mass[n]) == (0, 1, F(1, 2**n))


def test_tolerance_sets_the_share_left():
    assert 1e-12 < infer.exact(tails(), tolerance=1e-3, lookahead=10).unexplored < 1e-3


@model
def weighed(inner, log_weight):
    n = yield from inner
    yield from factor(log_weight(n))
    return n


@pytest.mark.parametrize("sd", [1.0, 0.01])
@pytest.mark.parametrize("prior", [Poisson(4), stats.poisson(4)])
def test_data_far_in_the_tail(prior, sd):
    post = infer.exact(weighed(drawn(prior), lambda n: Normal(n, sd).log_density(60)), lookahead=1)
    counts = np.arange(200)
    terms = stats.poisson(4).logpmf(counts) + stats.norm(counts, sd).logpdf(60)
    assert post.log_evidence == approx(special.logsumexp(terms), abs=1e-10)
    assert post.mean() == approx(special.softmax(terms) @ counts)
    assert stats.poisson(4).sf(max(post.mass)) <= post.unexplored < post.evidence * 1e-12


@pytest.mark.parametrize("count", [tails(), tails_by_recursion(), drawn(Geometric(0.5, start=0))])
def test_a_condition_that_only_the_tail_meets(count):
    post = infer.exact(weighed(count, lambda n: 0 if n >= 90 else -math.inf), lookahead=1)
    assert (post.log_evidence, float(post.mean())) == approx((-90 * math.log(2), 91))


def test_scores_that_grow_along_the_tail():
    post = infer.exact(weighed(drawn(Poisson(4)), lambda n: n * math.log(50)), lookahead=1)
    assert (post.log_evidence, post.mean()) == approx((196, 200))
    post = infer.exact(weighed(tails(), lambda n: n * math.log(1.8)), lookahead=1)
    assert (float(post.evidence), post.mean()) == approx((5, 9), rel=1e-10)


@pytest.mark.parametrize("count", [tails(), drawn(Geometric(F(1, 2), start=0))])
def test_one_late_large_score(count):
    post = infer.exact(weighed(count, lambda n: 201 * math.log(2) * (n == 200)))
    assert post.prob(200) == approx(0.5)


def test_weight_that_dips_and_recovers():
    @model
    def dipping():
        if not (yield from sample(COIN)):
            return -1
        yield from factor(-1e5)
        n = yield from sample(Poisson(2))
        yield from factor(1e5)
        return n

    assert infer.exact(dipping(), lookahead=1).mean() == approx(0.5, rel=1e-10)


@pytest.mark.parametrize("sd", [0.001, 2.0])
def test_endless_supports_in_a_loop_with_densities_above_or_below_one(sd):
    ys = [3.0, 0.0, 9.0, 4.0, 30.0] * 4

    @model
    def counts():
        for y in ys:
            n = yield from sample(Poisson(3), "n")
            yield from observe(Normal(n, sd), y)

    grid = np.arange(100)
    terms = stats.poisson(3).logpmf(grid) + stats.norm(grid, sd).logpdf(np.c_[ys])
    post = infer.exact(counts())
    assert post.log_evidence == approx(special.logsumexp(terms, axis=1).sum(), abs=1e-9)
    assert post.mean("n") == approx(special.softmax(terms, axis=1) @ grid)


def test_endless_supports_in_sequence():
    @model
    def split():
        first = yield from sample(Poisson(1))
        second = yield from sample(Poisson(3))
        yield from condition(first + second == 70)
        return first

    post = infer.exact(split())
    assert (post.mean(), post.log_evidence) == approx((17.5, stats.poisson(4).logpmf(70)))


def test_a_branching_process():
    @model
    def leaves():
        if (yield from sample(Bernoulli(0.05))):
            return (yield from leaves()) + (yield from leaves())
        return 1

    post = infer.exact(leaves())
    assert (post.mean(), post.prob(3)) == approx((0.95 / 0.9, 2 * 0.05**2 * 0.95**3), rel=1e-10)


def test_a_truncated_table_is_deepened_for_a_heavier_caller():
    @model
    def twice():
        if not (yield from sample(COIN)):
            yield from score(F(1, 10**30))
        if (yield from sample(Bernoulli(F(1, 10**30)))):
            yield from tails()
        return (yield from tails()) + 0

    post = infer.exact(twice(), lookahead=1)
    assert post.evidence + post.unexplored == F(1, 2) + F(1, 2 * 10**30)
    assert float(post.mean()) == approx(1, rel=1e-10)
