"""Discrete models with rational weights, small enough to enumerate a sweep on."""

from fractions import Fraction as F

from ppl import condition, model, observe, sample, score
from ppl.dist import Bernoulli, Categorical

INITIAL, FIRST = (F(1, 3), F(2, 3)), (2, 1)
MOVES = ((F(3, 4), F(1, 4)), (F(2, 5), F(3, 5)))
POTENTIALS = ((1, 3), (2, F(1, 2)))


@model
def markov(steps):
    x = yield from sample(Categorical(INITIAL))
    yield from score(FIRST[x])
    for _ in range(1, steps):
        before = x
        x = yield from sample(Categorical(MOVES[before]))
        yield from score(POTENTIALS[before][x])
    return x


@model
def guided(steps):
    x = 0
    for _ in range(steps):
        before = x
        x = yield from sample(Categorical(MOVES[before]), proposal=Categorical(MOVES[1 - before]))
        yield from score(POTENTIALS[before][x])
    return x


@model
def remembering(steps):
    """The first state bears on every later one."""
    x = first = yield from sample(Categorical(INITIAL))
    yield from score(FIRST[x])
    for _ in range(1, steps):
        x = yield from sample(Categorical(MOVES[x ^ first]))
        yield from score(POTENTIALS[first][x])
    return x


@model
def skipping():
    """The middle step has one value, so the last state depends on the first alone."""
    first = yield from sample(Categorical(INITIAL))
    yield from score(FIRST[first])
    yield from sample(Categorical([1]))
    yield from score(1)
    last = yield from sample(Categorical(MOVES[first]))
    yield from score(POTENTIALS[first][last])


@model
def sometimes_remembering():
    """It is Markov in some runs only."""
    first = yield from sample(Categorical(INITIAL))
    yield from score(FIRST[first])
    second = yield from sample(Categorical(MOVES[first]))
    first *= second
    yield from score(POTENTIALS[first][second])
    third = yield from sample(Categorical(MOVES[first]))
    yield from score(POTENTIALS[second][third])


@model
def stopping(most):
    length = 0
    while length < most and (yield from sample(Bernoulli(MOVES[length % 2][1]))):
        length += 1
        yield from score(2 + length)
    yield from score(F(1, 2))
    return length


@model
def ragged():
    """Steps differ in their choices and their scores, and a run can die."""
    first = yield from sample(Bernoulli(F(1, 3)))
    yield from score(2 if first else 1)
    if first:
        yield from score(F(1, 2))
    else:
        yield from condition((yield from sample(Bernoulli(F(3, 4)))))
    last = yield from sample(Bernoulli(F(1, 4) if first else F(1, 2)))
    yield from score(3 if last else 1)
    return first, last


@model
def with_parameter(steps):
    x = yield from sample(Categorical(INITIAL), "x")
    bias = yield from sample(Categorical(INITIAL), "bias")
    yield from score(POTENTIALS[bias][x])
    for _ in range(1, steps):
        x = yield from sample(Categorical(MOVES[x ^ bias]), "x")
        yield from score(POTENTIALS[bias][x])
    return bias, x


@model
def sensed(readings):
    """The total is stale in any run that is spliced together."""
    x, total = False, 0
    for t, reading in enumerate(readings):
        x = yield from sample(Bernoulli((0.9 if x else 0.1) if t else 0.5), "x")
        yield from observe(Bernoulli(0.8 if x else 0.2), reading)
        total += x
    return total
