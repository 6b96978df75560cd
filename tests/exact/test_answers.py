"""Small models whose answers are known, through both back ends."""

import math
import pickle
from fractions import Fraction as F
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from ppl import ModelError, condition, factor, infer, model, observe, record, sample, score
from ppl.dist import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    Categorical,
    Choice,
    DiscreteUniform,
    Poisson,
)

COIN = Bernoulli(F(1, 2))


@pytest.fixture(params=["python", "replay"])
def exact(request):
    def run(m):
        post = infer.exact(m, backend=request.param)
        assert post.backend == request.param
        return post

    return run


@model
def weighed(heads, tails, times=1, effect=score, coin=COIN):
    x = yield from sample(coin)
    for _ in range(times):
        yield from effect(heads if x else tails)
    return x


def test_extreme_weights(exact):
    post = exact(weighed(-100000, -100001, effect=factor))
    assert post.prob(True) == approx(1 / (1 + math.exp(-1)), rel=1e-14)
    assert post.log_evidence == approx(-100000.379885, abs=1e-6)
    assert exact(weighed(-1e17, -1e17, effect=factor)).prob(True) == approx(0.5)
    assert exact(weighed(-1e17, -1e17, 1, factor, Bernoulli(0.3))).prob(True) == approx(0.3)


def test_scores_give_exact_evidence(exact):
    assert exact(weighed(F(3, 5), F(2, 5))).prob(True) == F(3, 5)
    post = exact(weighed(F(4, 5), F(1, 5), times=2))
    assert (post.evidence, post.prob(True), post.unexplored) == (F(17, 50), F(16, 17), 0)
    assert type(post.evidence) is F


def test_each_datum_counts_once(exact):
    @model
    def tosses():
        heads = 0
        for seen, toss in enumerate([True, False, False]):
            yield from observe(Bernoulli(F(heads + 1, seen + 2)), toss)
            heads += toss
        return (yield from sample(BetaBinomial(1, heads + 1, 4 - heads)))

    post = exact(tosses())
    assert (post.evidence, post.mean()) == (F(1, 12), F(2, 5))


def test_unequal_numbers_of_scores(exact):
    @model
    def halved():
        n = yield from sample(DiscreteUniform(1, 3))
        for _ in range(n):
            yield from score(F(1, 2))
        return n

    assert exact(halved()).mass == {1: F(1, 6), 2: F(1, 12), 3: F(1, 24)}


def in_container(counts):
    return (lambda colour: counts[colour]), counts.__setitem__


def in_object():
    urn = SimpleNamespace(c0=1, c1=1)
    return lambda colour: getattr(urn, f"c{colour}"), lambda c, n: setattr(urn, f"c{c}", n)


def in_closure():
    blue = red = 1

    def put(colour, count):
        nonlocal blue, red
        blue, red = (blue, count) if colour else (count, red)

    return (lambda colour: red if colour else blue), put


@model
def draw_and_add(get, put):
    red = int((yield from sample(Bernoulli(F(int(get(1)), int(get(0) + get(1)))))))
    put(red, get(red) + 1)
    yield from score(1 + red)


@pytest.mark.parametrize(
    "make",
    [
        lambda: in_container({0: 1, 1: 1}),
        lambda: in_container([1, 1]),
        lambda: in_container(np.ones(2, int)),
        in_object,
        in_closure,
    ],
)
def test_an_urn_belongs_to_its_run(exact, make):
    @model
    def urn():
        get, put = make()
        for _ in range(3):
            yield from draw_and_add(get, put)
        return int(get(1)) - 1

    assert exact(urn()).mass == {0: F(1, 4), 1: F(1, 2), 2: 1, 3: 2}


def test_a_memo_lasts_one_run(exact):
    @model
    def memoised():
        memo = {}

        def f(key):
            if key not in memo:
                memo[key] = yield from sample(COIN)
            return memo[key]

        return (yield from f("a")) + (yield from f("a")) + (yield from f("b"))

    assert exact(memoised()).mass == dict.fromkeys(range(4), F(1, 4))


def test_a_deep_score_counts_and_a_forgotten_one_raises(exact):
    @model
    def inner(x):
        yield from score(3 if x else 1)

    @model
    def middle(x):
        yield from inner(x)

    @model
    def outer():
        x = yield from sample(COIN)
        yield from middle(x)
        return x

    @model
    def forgetful():
        x = yield from sample(COIN)
        middle(x)
        return x

    assert exact(outer()).mass == {True: F(3, 2), False: F(1, 2)}
    with pytest.raises(ModelError, match="yield from"):
        exact(forgetful())


def test_supports_that_depend_on_a_draw(exact):
    @model
    def cells():
        x = yield from sample(COIN)
        return x, (yield from sample(DiscreteUniform(1, 3 if x else 6)))

    post = exact(cells())
    assert (len(post.mass), post.prob((True, 3)), post.prob((False, 6))) == (9, F(1, 6), F(1, 12))


def test_only_possible_runs_remain(exact):
    @model
    def equal(n):
        first = yield from sample(COIN)
        for _ in range(n - 1):
            yield from condition((yield from sample(COIN)) == first)
        return first

    @model
    def impossible():
        yield from condition((yield from equal(2)) == 2)

    assert exact(equal(5)).mass == {True: F(1, 32), False: F(1, 32)}
    post = exact(impossible())
    assert (post.evidence, post.log_evidence) == (0, -math.inf)
    with pytest.raises(ModelError, match="== 2"):
        post.prob(None)


def test_a_proposal_changes_nothing_but_is_checked(exact):
    @model
    def proposed(p):
        return (yield from sample(COIN, proposal=Bernoulli(p)))

    assert exact(proposed(0.9)).prob(True) == F(1, 2)
    with pytest.raises(ModelError, match="does not cover"):
        exact(proposed(1))


def test_smoothing_and_an_accumulator(exact):
    @model
    def chain():
        p, total = F(1, 2), 0
        for reading in (True, False, True):
            x = yield from sample(Bernoulli(p), "x")
            yield from observe(Bernoulli(F(4, 5) if x else F(1, 5)), reading)
            p, total = F(9, 10) if x else F(1, 10), total + x
        yield from record("total", total)
        return total

    post = exact(chain())
    assert (post.evidence, post.mean()) == (F(409, 5000), F(4449, 2045))
    assert post.mean("x").tolist() == [F(308, 409), F(1369, 2045), F(308, 409)]
    assert pickle.loads(pickle.dumps(post)).mean("total") == F(4449, 2045)
    runs = post.joint()
    assert runs["x"].shape == (8, 3)
    assert runs["x"].sum(axis=1).tolist() == runs.values.tolist()
    assert runs.mean("x") == approx([308 / 409, 1369 / 2045, 308 / 409])


def test_parameters_on_the_boundary(exact):
    @model
    def fitted(values, family, datum):
        parameter = yield from sample(Choice(values))
        yield from observe(family(parameter), datum)
        return parameter

    post = exact(fitted([0, F(1, 2), 1], lambda p: Binomial(3, p), 3))
    assert post.mass == {F(1, 2): F(1, 24), 1: F(1, 3)}
    post = exact(fitted([0, 1], Poisson, 0))
    assert (float(post.evidence), post.prob(0)) == approx((0.683940, 0.731059), abs=1e-6)


def test_float_and_rational_probabilities_are_not_confused(exact):
    @model
    def either():
        if (yield from sample(COIN)):
            return (yield from sample(Categorical([0.5, 0.5])))
        return 2 + (yield from sample(Categorical([F(1, 2), F(1, 2)])))

    mass = exact(either()).mass
    assert (type(mass[0]) is F, type(mass[2]) is F) == (False, True)


def test_vector_draws_may_be_changed_in_place(exact):
    @model
    def vectors():
        total = 0
        for _ in range(2):
            bits = yield from sample(Binomial(1, [F(1, 2), F(1, 2)]))
            bits += 1
            total += int(bits.sum())
        return total

    assert exact(vectors()).mass == {4 + k: F(math.comb(4, k), 16) for k in range(5)}
