"""Samplers on fair bits, and the base that runs models on them."""

from fractions import Fraction as F
from itertools import count, cycle, product

import pytest
from hypothesis import given

from ppl import Mass, check, model, sample, score
from ppl.dist import Bernoulli, Categorical, Uniform
from ppl.measure import (
    BitStream,
    OutOfBitsError,
    bisection,
    constant,
    pushforward,
    sequenced,
    split,
)
from ppl.measure.bits import pick
from ppl.stack import Bits, W, interpret
from tests.stack.builders import quick

bits = Bits()


def first_bit(stream):
    return stream[0]


def geometric(stream):
    return next(index for index in count() if stream[index])


def trace(m, given):
    return bits.run(interpret(m, bits), given).trace()


@model
def draw(dist):
    return (yield from sample(dist))


@model
def both():
    return (yield from draw(Bernoulli(F(1, 2)))) and (yield from draw(Bernoulli(F(1, 2))))


@pytest.mark.parametrize("half", [F(1, 2), 0.5])
def test_a_fair_coin_takes_one_bit_and_one_is_true(half):
    assert trace(draw(Bernoulli(half)), [1, 0]) == ["draw 1", "return True"]
    assert trace(draw(Bernoulli(half)), [0, 1]) == ["draw 0", "return False"]


def test_a_branch_reads_only_the_bits_that_it_needs():
    assert trace(both(), [1, 0]) == ["draw 1", "draw 0", "return False"]
    assert trace(both(), [0, 1]) == ["draw 0", "return False"]
    assert pushforward(bits.sampler(interpret(both(), bits)), 2) == {True: F(1, 4), False: F(3, 4)}


def test_exhaustion_is_not_a_value():
    assert trace(both(), [1]) == ["draw 1", "exhausted"]
    assert bits.run(bits.flip(), []).exhausted
    assert bits.run(bits.pure(None), []).trace() == ["return None"]


def test_a_certain_choice_takes_no_bits():
    assert trace(draw(Categorical([0, 1])), []) == ["return 1"]


@pytest.mark.parametrize("odds", ["1/3 2/3", "1/4 1/2 1/4", "1/7 0 2/5 16/35"])
def test_each_length_decides_as_much_as_any_sampler_could(odds):
    chances = [F(chance) for chance in odds.split()]
    sampler = bits.sampler(bits.draw(Categorical(chances)))
    for length in range(12):
        best = {i: F(int(p * 2**length), 2**length) for i, p in enumerate(chances)}
        assert pushforward(sampler, length) == best


def test_a_continuous_draw_bisects():
    run = bits.run(interpret(draw(Uniform(0, 1)), bits), [1, 1] + [0] * 60)
    assert (len(run.drawn), run.result.unwrap()) == (52, 0.75 + 2**-53)


def test_a_scored_model_runs_under_w():
    @model
    def scored():
        heads = yield from sample(Bernoulli(F(1, 2)))
        yield from score(3 if heads else 1)
        return heads

    stack = W(bits)
    assert bits.run(stack.unwrap(interpret(scored(), stack)), [1]).result.unwrap() == (3, True)


@quick(20)
@given(check.programs())
def test_the_pushforward_approaches_the_meaning_from_below(program):
    stack = W(bits)
    runs = pushforward(bits.sampler(stack.unwrap(program.computation(stack))), 20)
    reached = runs.bind(lambda run: Mass({run.value: run.weight}))
    assert reached <= program.mass()
    assert reached.isclose(program.mass(), rel_tol=1e-3)


def test_pushforward_is_counting_over_all_lists():
    sampler = sequenced(geometric, lambda n: bisection(n))
    outcomes = []
    for given_bits in product((0, 1), repeat=6):
        try:
            outcomes.append((sampler(BitStream.of(given_bits)), F(1, 64)))
        except OutOfBitsError:
            outcomes.append((None, 0))
    assert pushforward(sampler, 6) == Mass(outcomes)


def test_split_gives_an_independent_pair():
    even, odd = split(BitStream.of([1, 0, 1, 1, 0, 0]))
    assert [[half[i] for i in range(3)] for half in (even, odd)] == [[1, 1, 0], [0, 1, 0]]
    assert split(odd)[1][0] == 1
    two_bits = bisection(2)
    pairs = pushforward(lambda stream: tuple(map(two_bits, split(stream))), 4)
    assert pairs == pushforward(two_bits, 2).product(pushforward(two_bits, 2))


def test_constant_is_dirac_and_sequenced_is_bind():
    assert pushforward(constant("x"), 0) == Mass.dirac("x")
    xor = sequenced(first_bit, lambda a: lambda stream: a != stream[0])
    assert pushforward(xor, 2) == {False: F(1, 2), True: F(1, 2)}
    check.sequencing(sequenced)


def test_bisection_is_uniform_on_dyadic_intervals():
    assert pushforward(bisection(3), 3) == {F(2 * j + 1, 16): F(1, 8) for j in range(8)}
    assert bisection(3)(BitStream.of([1, 0, 1])) == F(11, 16)


def test_the_geometric_sampler_is_the_limit_of_an_increasing_chain():
    for length in range(10):
        reached = pushforward(geometric, length)
        assert reached == {n: F(1, 2 ** (n + 1)) for n in range(length)}
        assert reached < pushforward(geometric, length + 1)
        shifted = reached.bind(lambda n: Mass.dirac(n + 1))
        assert shifted == {n: F(1, 2**n) for n in range(1, length + 1)}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bits.run(bits.flip(), [2]), "bit 0 is 2"),
        (lambda: bits.run(bits.flip(), "01"), "bit 0 is '0'"),
        (lambda: bisection(-1), "0 or more"),
        (lambda: pushforward(first_bit, -1), "0 or more"),
        (lambda: pick(lambda: 0, [F(1, 3)]), "sum to 1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_endless_stream_is_refused():
    with pytest.raises(TypeError, match="finite list"):
        bits.run(bits.flip(), cycle([0, 1]))
