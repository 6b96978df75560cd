"""Equal states merge, and states that only look equal do not."""

import threading
from decimal import Decimal
from fractions import Fraction as F

import numpy as np
import pytest
from pytest import approx

from ppl import infer, model, observe, record, sample
from ppl.backends.exact.fingerprints import Fingerprints
from ppl.backends.exact.limits import Limits
from ppl.backends.exact.search import Search
from ppl.dist import Bernoulli, Categorical, Choice, DiscreteUniform
from ppl.lang.prepared import Prepared
from tests.benchmarks.problems import EMISSION, TRANSITION, hmm_data, hmm_last_state_mean

COIN = Bernoulli(F(1, 2))


def resumptions(m):
    search = Search(Prepared(m), Limits(), None)
    assert search.answer().table.unexplored is None
    return search.runs


@model
def step(state, y):
    probs = (0.5, 0.5) if state is None else TRANSITION[state]
    state = yield from sample(Categorical(probs), "state")
    yield from observe(Categorical(EMISSION[state]), y)
    return state


@model
def by_loop(ys):
    probs = 0.5, 0.5
    for y in list(ys):
        state = yield from sample(Categorical(probs), "state")
        yield from observe(Categorical(EMISSION[state]), y)
        probs = TRANSITION[state]
    return state


@model
def by_while(ys):
    state, t = None, 0
    while t < len(ys):
        state = yield from step(state, ys[t])
        t += 1
    return state


@model
def by_tail_call(ys, t=0, state=None):
    if t == len(ys):
        return state
    if (yield from step(state, ys[t])):
        return (yield from by_tail_call(ys, t + 1, 1))
    last = yield from by_tail_call(ys, t + 1, 0)
    return last


@model
def by_prefix(ys, t=None):
    t = len(ys) if t is None else t
    return (yield from step((yield from by_prefix(ys, t - 1)) if t > 1 else None, ys[t - 1]))


@model
def by_suffix(ys, state=None):
    state = yield from step(state, ys[0])
    last = (yield from by_suffix(ys[1:], state)) if len(ys) > 1 else None
    return state if last is None else last


@model
def advance(box, y):
    box[0] = yield from step(box[0], y)


@model
def by_mutation(ys):
    box = [None]
    for y in ys:
        yield from advance(box, y)
    return box[0]


@pytest.mark.parametrize(
    "hmm", [by_loop, by_while, by_tail_call, by_prefix, by_suffix, by_mutation]
)
def test_a_hidden_markov_model_is_linear_however_it_is_written(hmm):
    ys = hmm_data(150)
    post, reference = infer.exact(hmm(ys)), infer.exact(by_loop(ys))
    assert post.mean() == approx(hmm_last_state_mean(150), rel=1e-12)
    assert post.mean("state") == approx(reference.mean("state"), rel=1e-12)
    assert post.mean("state")[-1] == approx(post.mean(), rel=1e-12)
    assert resumptions(hmm(ys)) < 16 * len(ys)


def test_a_long_series_neither_underflows_nor_reads_its_data_again(monkeypatch):
    read = []
    each = Fingerprints._each
    monkeypatch.setattr(
        Fingerprints, "_each", lambda self, values: read.append(keys := each(self, values)) or keys
    )
    post = infer.exact(by_loop(hmm_data(3000)))
    assert post.log_evidence < -1500
    assert post.mean() == approx(hmm_last_state_mean(3000), rel=1e-12)
    assert sum(map(len, read)) < 50 * 3000


@model
def dice(n):
    total = 0
    for _ in range(n):
        total += yield from sample(DiscreteUniform(1, 6))
    return total


@model
def dice_by_accumulator(n, total=0):
    if n == 0:
        return total
    return (yield from dice_by_accumulator(n - 1, total + (yield from dice(1))))


@pytest.mark.parametrize("m", [dice(30), dice_by_accumulator(30)])
def test_a_sum_of_dice(m):
    post = infer.exact(m)
    assert (post.prob(30), post.prob(31), post.mean()) == (F(1, 6**30), F(30, 6**30), 105)
    assert resumptions(m) < 20 * 30**2


def test_branches_of_different_lengths_meet():
    @model
    def uneven(n):
        odd = False
        for _ in range(n):
            for _ in range((yield from sample(DiscreteUniform(0, 2)))):
                odd ^= yield from sample(COIN)
        return odd

    assert infer.exact(uneven(50)).prob(True) == (1 - F(1, 3**50)) / 2
    assert resumptions(uneven(50)) < 25 * 50


def test_a_branching_recursion_reuses_its_tables():
    @model
    def either(depth):
        if depth == 0:
            return (yield from sample(Bernoulli(1e-12)))
        return (yield from either(depth - 1)) | (yield from either(depth - 1))

    assert infer.exact(either(30)).mean() == approx(-np.expm1(-(2**30) * 1e-12), rel=1e-6)
    assert resumptions(either(30)) < 10 * 30


def test_recursion_deeper_than_pythons_stack():
    @model
    def parity(n):
        return n > 0 and (yield from sample(COIN)) != (yield from parity(n - 1))

    assert infer.exact(parity(4000)).mass == {True: F(1, 2), False: F(1, 2)}


def test_many_names_and_visits_that_vary():
    @model
    def some(n):
        for i in range(n):
            if (yield from sample(COIN, f"coin{i}")):
                yield from record("heads", i)

    @model
    def twice():
        yield from some(2)
        yield from some(2)

    post = infer.exact(some(40))
    assert [post.mean(f"coin{i}") for i in range(40)] == [F(1, 2)] * 40
    assert post.marginal("heads")[39] == {39: 1}
    first, second, third, fourth = infer.exact(twice()).marginal("heads")
    assert (first[0], second[0], third[0], fourth) == (F(10, 15), F(4, 11), F(2, 5), {1: 1})


@pytest.mark.parametrize("named_side", [False, True])
def test_runs_that_passed_a_name_merge_with_runs_that_did_not(named_side):
    @model
    def sometimes():
        if (yield from sample(Bernoulli(F(1, 3)))) == named_side:
            yield from record("x", "early")
        yield from sample(COIN)
        yield from record("x", "late")

    early = F(1, 3) if named_side else F(2, 3)
    tables = [{"early": early, "late": 1 - early}, {"late": 1}]
    assert infer.exact(sometimes()).marginal("x") == tables


def aliased():
    return [items := [0], items]


def viewed():
    return [items := np.zeros(1, int), items[:]]


def adder(n):
    return lambda: n


def poke(pair):
    pair[0][0] += 1
    return int(pair[1][0])


@pytest.mark.parametrize(
    ("first", "second", "tell"),
    [
        (lambda: 1, lambda: 1.0, repr),
        (lambda: (1,), lambda: (True,), repr),
        (lambda: F(1), lambda: np.int64(1), repr),
        (lambda: 0.0, lambda: -0.0, repr),
        (lambda: Decimal("1.0"), lambda: Decimal("1.00"), repr),
        (lambda: {1: 0, 2: 0}, lambda: {2: 0, 1: 0}, repr),
        (lambda: range(0), lambda: range(1, 1), repr),
        (lambda: np.zeros(2), lambda: np.zeros((1, 2)), repr),
        (aliased, lambda: [[0], [0]], poke),
        (viewed, lambda: [np.zeros(1, int), np.zeros(1, int)], poke),
        (lambda: adder(1), lambda: adder(2), lambda f: f()),
        (lambda: iter([1, 2]), lambda: iter([2]), next),
    ],
)
def test_equal_is_not_identical(first, second, tell):
    @model
    def made():
        return first() if (yield from sample(COIN)) else second()

    @model
    def told(value):
        yield from sample(COIN)
        return [tell(value)]

    @model
    def held():
        value = yield from made()
        yield from sample(COIN)
        return (yield from told(value))[0]

    expected = {tell(first()): F(1, 2), tell(second()): F(1, 2)}
    assert len(expected) == 2
    assert infer.exact(held(), backend="python").mass == expected


@pytest.mark.parametrize("backend", ["python", "replay"])
def test_a_choice_among_equal_values_keeps_them_apart(backend):
    @model
    def chosen():
        boxes = [[], []]
        (yield from sample(Choice(boxes))).append(0)
        return len(boxes[0]), repr((yield from sample(Choice([1, True]))))

    expected = {(n, text): F(1, 4) for n in (0, 1) for text in ("1", "True")}
    assert infer.exact(chosen(), backend=backend).mass == expected


def test_results_of_a_sub_model_are_fresh_or_aliased_as_in_python():
    @model
    def fresh():
        return [(yield from sample(COIN))]

    @model
    def token():
        yield from sample(COIN)
        return object()

    @model
    def same(items):
        yield from sample(COIN)
        return items

    @model
    def replace(outer):
        yield from sample(COIN)
        outer[0] = list(outer[0])

    @model
    def main():
        a, b = (yield from fresh()), (yield from fresh())
        a.append(0)
        outer = [b]
        yield from replace(outer)
        tokens = (yield from token()), (yield from token())
        return len(b), (yield from same(a)) is a, outer[0] is b, tokens[0] is tokens[1]

    assert infer.exact(main(), backend="python").mass == {(1, True, False, False): 1}


def test_what_cannot_be_copied_goes_by_replay():
    @model
    def locked():
        lock = threading.Lock()
        if (yield from sample(COIN)):
            lock.acquire()
        yield from sample(COIN)
        return lock.locked()

    post = infer.exact(locked())
    assert (post.backend, post.mass) == ("replay", {True: F(1, 2), False: F(1, 2)})
