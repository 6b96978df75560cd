"""Long computations run in loops: no recursion limit, and no quadratic cost."""

import functools
import math
import operator
from fractions import Fraction as F

import pytest

from ppl.stack import Enum, Pop, Sampler, Sus, Term, W, repeat, until_done
from tests.stack.builders import particles, then

# A quadratic cost at this length would take minutes.
LENGTH = 20_000


def nested_right(rep, length):
    return rep.bind(rep.score(1), lambda _: nested_right(rep, length - 1)) if length else rep.flip()


def nested_left(rep, length):
    result = rep.pure(None)
    for _ in range(length):
        result = then(rep, result, rep.score(1))
    return then(rep, result, rep.flip())


@pytest.mark.parametrize("build", [nested_left, nested_right])
@pytest.mark.parametrize("stack", [Term(), W(Enum()), Sus(Sus(Pop(Enum())))], ids=repr)
def test_long_chains_of_binds(stack, build):
    assert stack.meaning(build(stack, LENGTH)) == {False: F(1, 2), True: F(1, 2)}


def test_a_hundred_thousand_scores_on_a_sampler():
    pop = Pop(Sampler())
    sus = Sus(pop)

    def halving(left):
        return sus.bind(sus.score(F(1, 2)), lambda _: halving(left - 1)) if left else sus.pure("x")

    ((weight, value),) = particles(pop, sus.finish().apply(halving(100_000)))
    assert (weight.log, value) == (pytest.approx(-100_000 * math.log(2)), "x")


@pytest.mark.parametrize(
    "loop",
    [
        lambda sus, length: repeat(sus.advance(), length),
        lambda sus, length: functools.reduce(operator.rshift, [sus.advance()] * length),
        lambda sus, _: until_done(sus.align(sus.inner.resample(ess_threshold=0))),
        lambda sus, _: sus.tmap(sus.inner.spawn(1)),
    ],
    ids=["repeat", "chain", "until_done", "tmap"],
)
def test_long_pipelines(loop):
    pop = Pop(Sampler())
    sus, length = Sus(pop), LENGTH // 4
    pipeline = sus.tmap_first(pop.spawn(2)) >> loop(sus, length) >> sus.finish()
    result = particles(pop, pipeline.apply(nested_left(sus, length)))
    assert [float(weight) for weight, _ in result] == pytest.approx([0.5, 0.5])
