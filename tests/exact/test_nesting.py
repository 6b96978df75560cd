"""`infer.exact` inside another model."""

from fractions import Fraction as F

import pytest
from pytest import approx

from ppl import condition, infer, model, sample
from ppl.backends.exact import nesting
from ppl.dist import Bernoulli, Choice, DiscreteUniform
from ppl.examples import agents

COIN = Bernoulli(F(1, 2))
SIDES = [6]


@pytest.fixture
def solved(monkeypatch):
    """The arguments of each model that is enumerated."""
    arguments, solve = [], nesting.solve

    def counted(prepared, *args, **kwargs):
        arguments.append(prepared.model.args)
        return solve(prepared, *args, **kwargs)

    monkeypatch.setattr(nesting, "solve", counted)
    return arguments


@model
def at_least(low):
    roll = yield from sample(DiscreteUniform(1, SIDES[0]))
    yield from condition(roll >= low)
    return roll


@model
def outer():
    low = 1 + 2 * ((yield from sample(COIN)) + (yield from sample(COIN)))
    return (yield from sample(infer.exact(at_least(low)).as_dist()))


@pytest.mark.parametrize(
    ("run", "error"),
    [
        (infer.exact, 0),
        (lambda m: infer.exact(m, backend="replay"), 0),
        (lambda m: infer.importance(m, 400, seed=1), 0.3),
        (lambda m: infer.smc(m, 400, seed=1), 0.3),
    ],
)
def test_the_inner_answer_is_normalised_and_computed_once(solved, run, error):
    assert run(outer()).mean() == approx(4.5, abs=error)  # four standard errors
    assert sorted(filter(None, solved)) == [(1,), (3,), (5,)]


def test_a_later_call_sees_new_data():
    m = outer()
    assert infer.exact(m).mean() == F(9, 2)
    SIDES[0] = 8
    try:
        assert infer.exact(m).mean() == F(11, 2)
    finally:
        SIDES[0] = 6


def test_a_log_kept_by_the_inner_model_shows_one_call_each():
    calls = []

    @model
    def logged(x):
        calls.append(x)
        return (yield from sample(COIN))

    @model
    def main():
        x = (yield from sample(COIN)) + (yield from sample(COIN))
        return (yield from sample(infer.exact(logged(x)).as_dist()))

    infer.importance(main(), 50, seed=0)
    assert sorted(calls) == [0, 1, 2]


def test_a_global_that_the_outer_model_sets_is_an_input():
    @model
    def main():
        SIDES[0] = sides = 6 + (yield from sample(COIN))
        found = max(infer.exact(at_least(1)).mass)
        SIDES[0] = 6
        return found == sides

    assert infer.exact(main()).mass == {True: 1}


def test_closures_and_local_lists_count_as_arguments(solved):
    @model
    def main():
        options = [0]
        options.append((yield from sample(Choice([1, 1.0, 2]))))

        @model
        def inner():
            return repr((yield from sample(Choice(options))))

        yield from sample(COIN)
        return (yield from sample(infer.exact(inner()).as_dist()))

    assert infer.exact(main()).mass == {"0": F(1, 2), "1": F(1, 6), "1.0": F(1, 6), "2": F(1, 6)}
    assert len(solved) == 4


def test_drawn_values_may_be_changed_and_keep_their_identity():
    @model
    def boxed():
        return [(yield from sample(COIN))]

    @model
    def among(boxes):
        return (yield from sample(Choice(boxes)))

    @model
    def main():
        box = yield from sample(infer.exact(boxed()).as_dist())
        box.append(0)
        return len(box), (yield from sample(infer.exact(among([box])).as_dist())) is box

    assert set(infer.importance(main(), 30, seed=0).values) == {(2, True)}


def test_agents_take_some_to_mean_not_all(solved, capsys):
    # A speaker who sees three red apples says "some" with probability (1/3) / (1/3 + 1).
    assert agents.beliefs("some", 1) == {1: F(4, 9), 2: F(4, 9), 3: F(1, 9)}
    solved.clear()
    assert agents.beliefs("some", 6)[3] == F(1, 381)
    assert len(solved) == len(set(solved)) == 1 + 6 * (4 + 3)
    agents.main()
    assert capsys.readouterr().out.splitlines()[4].split() == ["2", "0", "10/21", "10/21", "1/21"]
