"""Every base and stack means what it should, in exact rationals."""

import math
import random
from fractions import Fraction as F

import pytest
from hypothesis import given

from ppl import Mass, ModelError, check
from ppl.dist import Bernoulli, Categorical, DiscreteDist, Normal, Poisson
from ppl.stack import (
    Enum,
    Flip,
    InferenceRepresentation,
    List,
    Pop,
    Return,
    Sampler,
    ScoreRefusedError,
    Stream,
    Sus,
    Term,
    W,
)
from tests.stack.builders import SCORED_COIN, Table, particles, quick, scored_coin, then, uniform

STACKS = [
    stack
    for base in (Enum(), Term(), Table())
    for stack in (base, W(base), Pop(base), Sus(base), Sus(Pop(base)))
] + [
    W(W(Enum())),
    W(List(Enum())),
    W(Sus(Pop(Enum()))),
    Pop(W(Enum())),
    Pop(Sus(Enum())),
    Pop(Pop(Enum())),
    Sus(Sus(Enum())),
    Sus(Pop(Enum()), aligned=True),
]


@pytest.mark.parametrize("stack", [*STACKS, List(Enum()), Sus(List(Term()))], ids=repr)
def test_laws(stack):
    check.laws(stack)


@quick(25)
@given(check.programs(depth=3))
def test_generated_programs_mean_the_same_in_every_stack(program):
    for stack in STACKS:
        assert stack.meaning(program.computation(stack)) == program.mass()


def test_the_scored_coin_as_a_list():
    enum = Enum()
    assert enum.entries(scored_coin(enum)) == [(F(1, 2), False), (F(3, 2), True)]
    assert enum.meaning(scored_coin(enum)) == SCORED_COIN


def test_the_scored_coin_as_a_tree():
    term = Term()
    assert term.tree(scored_coin(term)) == Flip(Return(1, False), Return(3, True))
    assert term.meaning(scored_coin(term)) == SCORED_COIN


def test_a_biased_choice_is_a_tree_of_reweighted_flips():
    term = Term()
    assert term.tree(term.choose([F(1, 6), F(1, 2), F(1, 3)])) == Flip(
        Return(F(1, 3), 0), Flip(Return(2, 1), Return(F(4, 3), 2))
    )


def test_pop_is_not_associative_though_its_meaning_is():
    def both_ways(pop, effect):
        pair = pop.from_particles([(1, "a"), (1, "b")])

        def second(x):
            return pop.map(effect(x, 1), lambda _: x)

        def third(x):
            return effect(x, 2)

        return (
            pop.bind(pop.bind(pair, second), third),
            pop.bind(pair, lambda x: pop.bind(second(x), third)),
        )

    class SharedStream(Sampler):
        each = InferenceRepresentation.each

    shared = Pop(SharedStream())
    left, right = both_ways(shared, lambda *_: uniform(shared))
    assert particles(shared, left) != particles(shared, right)

    exact = Pop(Enum())
    left, right = both_ways(exact, lambda _, k: exact.choose([F(1, k + 2), F(k + 1, k + 2)]))
    assert Enum().entries(exact.unwrap(left)) != Enum().entries(exact.unwrap(right))
    assert exact.meaning(left) == exact.meaning(right)


def test_pop_is_not_associative_on_the_sampler_either():
    pop = Pop(Sampler())
    pair = pop.spark(2)
    left = then(pop, then(pop, pair, pair), uniform(pop))
    right = then(pop, pair, then(pop, pair, uniform(pop)))
    assert particles(pop, left) != particles(pop, right)
    assert len({value for _, value in particles(pop, right)}) == 4


@pytest.mark.parametrize("base", [Enum(), Term(), Table(), W(Enum())], ids=repr)
def test_a_score_below_a_list_is_refused(base):
    with pytest.raises(ScoreRefusedError, match="below a List"):
        List(base).score(3)
    for stack in (List(base), Pop(base)):
        with pytest.raises(ScoreRefusedError, match="below a List"):
            stack.lift(base.score(3))


def test_what_a_score_below_a_list_would_do():
    pop = Pop(Enum())
    assert pop.meaning(pop.spawn(2).apply(pop.lift_draw(Enum().score(3)))).total == 9


@pytest.mark.parametrize("below", [W(Sampler()), Sus(W(Sampler()))], ids=repr)
def test_a_score_below_a_list_is_refused_on_a_sampler(below):
    def run(computation):
        inner = List(below).unwrap(List(below).lift(computation))
        weighted = below.finish().apply(inner) if isinstance(below, Sus) else inner
        return Sampler().run(W(Sampler()).unwrap(weighted), Stream(1))

    assert run(below.pure(7)) == (1, [7])
    with pytest.raises(ScoreRefusedError):
        run(then(below, below.score(1), below.score(3)))


def test_a_sampler_neither_scores_nor_has_a_meaning():
    with pytest.raises(ScoreRefusedError, match=r"Pop\(Sampler\(\)\)"):
        Sampler().score(2)
    with pytest.raises(TypeError, match="not exact"):
        Pop(Sampler()).meaning(Pop(Sampler()).pure(1))


@pytest.mark.parametrize("stack", STACKS, ids=repr)
def test_a_run_of_weight_zero_is_not_continued(stack):
    def next_step(heads):
        assert heads
        return stack.pure("alive")

    filtered = stack.bind(stack.flip(), lambda h: stack.map(stack.score(int(h)), lambda _: h))
    assert stack.meaning(stack.bind(filtered, next_step)) == {"alive": F(1, 2)}


@pytest.mark.parametrize("stack", [Enum(), Term(), Table(), Sus(Pop(Enum()))], ids=repr)
def test_exact_stacks_draw_from_finite_distributions_only(stack):
    assert stack.meaning(stack.draw(Bernoulli(F(1, 3)))) == {True: F(1, 3), False: F(2, 3)}
    assert stack.meaning(stack.draw(Categorical([0.25, 0.75]))).isclose(Mass({0: 0.25, 1: 0.75}))
    for dist, fault in [(Normal(0, 1), "is continuous"), (Poisson(2), "more than 65,536 values")]:
        with pytest.raises(ModelError, match=fault) as caught:
            stack.draw(dist)
        assert caught.value.line.file == __file__


def test_masses_that_do_not_sum_to_one_are_refused():
    class Short(DiscreteDist):
        def support(self):
            return [0, 1]

        def mass(self, value):
            return F(1, 3)

    with pytest.raises(ModelError, match="sum to 2/3"):
        Enum().draw(Short())


@pytest.mark.parametrize("weight", [-1, math.nan, math.inf, "2"])
@pytest.mark.parametrize("stack", [Enum(), Sus(Pop(Sampler()))], ids=repr)
def test_a_bad_weight_is_refused(stack, weight):
    with pytest.raises(ModelError, match="a weight must be"):
        stack.score(weight)


def test_an_endless_enumeration_stops_with_an_error():
    def retry(rep):
        return rep.bind(rep.flip(), lambda heads: rep.pure(0) if heads else retry(rep))

    with pytest.raises(ModelError, match="max_choices=2,000"):
        Enum().meaning(retry(Enum()))
    small = Enum(max_runs=7)
    with pytest.raises(ModelError, match="max_runs=7"):
        small.meaning(small.each([small.flip()] * 3))
    assert len(Enum(max_runs=8).meaning(small.each([small.flip()] * 3))) == 8


def test_a_users_sampling_base_needs_only_four_methods():
    source = random.Random(0)

    class Thunks(InferenceRepresentation):
        def pure(self, value):
            return lambda: value

        def bind(self, computation, then):
            return lambda: then(computation())()

        def choose(self, probabilities):
            return lambda: source.choices(range(len(probabilities)), probabilities)[0]

        def score(self, weight):
            raise NotImplementedError

    pop, count = Pop(Thunks()), 1000
    positive = pop.bind(
        pop.draw(Normal(0, 1)), lambda x: pop.map(pop.score(int(x > 0)), lambda _: x)
    )
    result = pop.unwrap((pop.spawn(count) >> pop.resample()).apply(positive))()
    mean = sum(value for _, value in result) / count
    assert mean == pytest.approx(math.sqrt(2 / math.pi), abs=4 * 0.6 / math.sqrt(count / 2))
