"""The kernels' own code, checked in rational arithmetic."""

from fractions import Fraction as F

import pytest

from ppl import ModelError, check, condition, factor, kernels, model, observe, sample, score
from ppl.dist import Bernoulli, Categorical, Choice, DiscreteUniform, Normal
from ppl.infer.metropolis import DEFAULT_KERNEL
from ppl.kernels import local, moves, run

COIN = Bernoulli(F(1, 2))


@model
def ignored_flips():
    heads = yield from sample(COIN, "heads")
    for _ in range(3 if heads else 0):
        yield from sample(COIN, "extra")
    return heads


@model
def changing_support():
    heads = yield from sample(COIN)
    return heads, (yield from sample(DiscreteUniform(1, 3 if heads else 6)))


@model
def equal_coins():
    first, second = (yield from sample(COIN)), (yield from sample(COIN))
    yield from condition(first == second)
    return first


@model
def proposed_coin():
    heads = yield from sample(COIN, proposal=Bernoulli(F(9, 10)))
    if heads:
        yield from score(1 + (yield from sample(COIN, proposal=Bernoulli(F(1, 5)))))
    return heads


@model
def accumulating():
    x, total = False, 0
    for step, reading in enumerate([True, False, True]):
        x = yield from sample(Bernoulli(F(1, 2) if not step else F(9, 10) if x else F(1, 10)), "x")
        yield from observe(Bernoulli(F(4, 5) if x else F(1, 5)), reading)
        total += x
    return total


@model
def tree(depth=2):
    if depth == 0 or (yield from sample(Bernoulli(F(2, 3)))):
        return 1
    leaves = (yield from tree(depth - 1)) + (yield from tree(depth - 1))
    yield from score(leaves)
    return leaves


@model
def changing_family():
    heads = yield from sample(COIN)
    value = yield from sample(COIN if heads else Categorical([F(1, 6), F(1, 3), F(1, 2)]))
    yield from score(2 if value is True else 1)


@model
def own_objects():
    urns = [[], []]
    for ball in range(2):
        (yield from sample(Choice(urns, [1, 2]))).append(ball)
        yield from score(1 + len(urns[0]))


@model
def coming_and_going():
    for _ in range(2):
        if (yield from sample(Bernoulli(F(1, 3)), "x")):
            yield from score(1 + (yield from sample(COIN, "x")))


MODELS = [
    ignored_flips,
    changing_support,
    equal_coins,
    proposed_coin,
    accumulating,
    tree,
    changing_family,
    own_objects,
    coming_and_going,
]
MOVES = {
    "single site": kernels.single_site(),
    "walk": kernels.random_walk(),
    "blocks": kernels.blocks(3),
    "pairs": kernels.pairs(),
    "whole run": kernels.whole_run(),
    "named": kernels.single_site("x"),
    "mixture": kernels.mixture(kernels.single_site(), kernels.whole_run(), weights=[1, 0.25]),
}


@model
def scored_coin():
    yield from score(3 if (yield from sample(COIN)) else 1)


def test_the_matrix_agrees_with_hand_arithmetic():
    assert check.transition_matrix(kernels.single_site(), scored_coin()) == {
        (False,): {(False,): F(1, 2), (True,): F(1, 2)},
        (True,): {(False,): F(1, 6), (True,): F(5, 6)},
    }


@pytest.mark.parametrize("of", MODELS)
@pytest.mark.parametrize("move", MOVES)
def test_each_move_is_reversible(move, of):
    check.reversible(MOVES[move], of())


@pytest.mark.parametrize("of", MODELS)
def test_stopping_where_runs_rejoin_changes_nothing(of):
    """Replay never stops early. The second step works on a spliced run."""
    kernel = kernels.single_site(steps=2 if of in (accumulating, coming_and_going) else 1)
    lowered = check.transition_matrix(kernel, of(), backend="python")
    assert lowered == check.transition_matrix(kernel, of(), backend="replay")


def test_the_default_kernel_is_invariant():
    check.invariant(DEFAULT_KERNEL, scored_coin())


@pytest.mark.parametrize("move", ["single site", "blocks", "pairs", "whole run"])
def test_only_moves_of_several_sites_pass_a_constraint(move):
    row = check.transition_matrix(MOVES[move], equal_coins())[True, True]
    assert ((False, False) in row) == (move != "single site")


def test_a_cycle_is_invariant_but_not_reversible():
    kernel = kernels.cycle(kernels.single_site(), kernels.whole_run())
    check.invariant(kernel, accumulating())
    with pytest.raises(check.MeaningError, match="unequal weights"):
        check.reversible(kernel, accumulating())


@pytest.mark.parametrize("of", [ignored_flips, accumulating, coming_and_going])
@pytest.mark.parametrize("name", [None, "x"])
def test_a_users_proposal_is_corrected_for(name, of):
    lopsided = kernels.single_site(name, proposal=lambda x: Bernoulli(F(1, 3) if x else F(9, 10)))
    check.reversible(lopsided, of())


class Together:
    """Gives the first two sites one new value, if they share one now."""

    def __init__(self, corrected):
        self.corrected = corrected

    def move(self, state):
        first, second = state.sites()[:2]
        if (old := state[first]) == state[second]:
            new = state.draw(dist := Bernoulli(F(1, 4)))
            ratio = state.log_density(dist, old) - state.log_density(dist, new)
            state.propose({first: new, second: new}, ratio if self.corrected else 0)


def test_a_users_kernel_is_checked():
    check.reversible(Together(corrected=True), accumulating())
    with pytest.raises(check.MeaningError, match="changes the weights"):
        check.invariant(Together(corrected=False), accumulating())


def test_the_check_fails_without_the_dimension_correction(monkeypatch):
    monkeypatch.setattr(moves, "dimension_correction", lambda run: 0.0)
    with pytest.raises(check.MeaningError):
        check.invariant(kernels.single_site(), ignored_flips())
    monkeypatch.setattr(local.NamedSite, "_gained", lambda self, state: 0)
    with pytest.raises(check.MeaningError):
        check.invariant(kernels.single_site("x"), coming_and_going())


def test_the_check_fails_without_the_proposal_ratio(monkeypatch):
    monkeypatch.setattr(run, "_log_weight", lambda table, row, *_: table.log_score[row])
    with pytest.raises(check.MeaningError):
        check.invariant(kernels.single_site(), proposed_coin())


@model
def inexact(dist, log_weight=0):
    yield from sample(dist)
    yield from factor(log_weight)


@pytest.mark.parametrize(
    ("m", "message"),
    [
        (inexact(Bernoulli(0.3)), r"Fraction\(3, 10\)"),
        (inexact(COIN, -1.0), "in place of factor"),
        (inexact(Normal(0, 1)), "small discrete model"),
    ],
)
def test_what_cannot_be_enumerated_is_refused(m, message):
    with pytest.raises(ModelError, match=message) as raised:
        check.invariant(kernels.single_site(), m)
    assert "yield from" in raised.value.line.text
