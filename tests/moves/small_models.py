"""Models small enough to enumerate, each of which catches a kind of fault in a move."""

from fractions import Fraction as F

from ppl import condition, model, observe, sample, score
from ppl.dist import Bernoulli, Choice, DiscreteUniform

FAIR = Bernoulli(F(1, 2))


@model
def extra_coins():
    heads = yield from sample(FAIR)
    if heads:
        for _ in range(2):
            yield from sample(FAIR)
    yield from score(1)
    return heads


@model
def changing_support():
    heads = yield from sample(FAIR)
    k = yield from sample(DiscreteUniform(1, 2 if heads else 3))
    yield from score(k)
    return heads, k


@model
def equal_coins():
    first = yield from sample(FAIR)
    second = yield from sample(FAIR)
    yield from condition(first == second)
    return first, second


@model
def all_heads():
    count = 0
    for _ in range(2):
        heads = yield from sample(FAIR)
        count += heads
        yield from condition(heads)
    return count


@model
def proposed():
    heads = yield from sample(FAIR, proposal=Bernoulli(F(9, 10)))
    yield from score(1)
    return heads


@model
def running_total(readings=(True, False)):
    total, state = 0, None
    for reading in readings:
        chance = F(1, 2) if state is None else F(9, 10) if state else F(1, 10)
        state = yield from sample(Bernoulli(chance), "state")
        total += state
        yield from observe(Bernoulli(F(4, 5) if state else F(1, 5)), reading)
    return total


@model
def uneven_scores():
    count = yield from sample(DiscreteUniform(0, 2))
    for _ in range(count):
        yield from score(F(1, 3))
    return count


@model
def two_branches():
    heads = yield from sample(FAIR)
    if heads:
        for _ in range(2):
            yield from score(3)
    else:
        for _ in range(1):
            yield from score(2)
    yield from score(2 if heads else 5)
    return heads


@model
def own_lists():
    left, right = [], []
    picked = yield from sample(Choice([left, right]))
    picked.append(1)
    yield from score(1 + 2 * len(left))
    return len(left), len(right)


MODELS = [
    extra_coins,
    changing_support,
    equal_coins,
    all_heads,
    proposed,
    running_total,
    uneven_scores,
    two_branches,
    own_lists,
]
