"""`Trace` and its steps, in exact arithmetic."""

from fractions import Fraction as F

import pytest
from hypothesis import given, settings

from ppl import check, model, sample, score
from ppl.dist import Bernoulli
from ppl.stack import (
    Enum,
    Pop,
    Sus,
    Term,
    Trace,
    W,
    interpret,
    repeat,
    resample_move,
    trace_steps,
    until_done,
)
from tests.moves.small_models import (
    MODELS,
    changing_support,
    extra_coins,
    running_total,
    uneven_scores,
)

TRACE = Trace(Enum())


def unaligned(window=None):
    pop = Pop(Enum())
    trace = Trace(pop)
    sus = Sus(trace)
    step = sus.tmap_first(trace.tmap(pop.resample()) >> trace.mh(1, window)) >> sus.advance()
    spawn = sus.tmap_first(trace.tmap(pop.spawn(2)))
    return spawn >> until_done(step) >> sus.finish() >> trace.marginal()


def moved_from(computation, start, step):
    """Where `step` takes the one run that returns `start`."""
    (run,) = [r for _, r in Enum().entries(TRACE.traced(computation)) if r.value == start]
    return TRACE.meaning(step.apply(TRACE.from_traced(Enum().pure(run))))


@pytest.mark.parametrize(
    "stack",
    [TRACE, Trace(Term()), Trace(Pop(Enum())), Sus(Trace(Pop(Enum()))), W(TRACE), Trace(TRACE)],
    ids=repr,
)
def test_laws(stack):
    check.laws(stack)


@pytest.mark.parametrize("m", MODELS)
@pytest.mark.parametrize("window", [None, 1])
def test_a_move_preserves_meaning(m, window):
    check.preserves_meaning(TRACE.mh(2, window) >> TRACE.marginal(), m())


@settings(max_examples=25, derandomize=True, database=None, deadline=None)
@given(check.programs())
def test_a_move_preserves_the_meaning_of_choices_with_no_address(program):
    check.preserves_meaning(TRACE.mh(), program)
    check.preserves_meaning(TRACE.mh(window=1), program)


@pytest.mark.parametrize("m", MODELS)
def test_resample_move_preserves_meaning(m):
    pipeline = resample_move(Enum(), n=2, window=1, ess_threshold=0.9)
    check.preserves_meaning(pipeline, m(), model_only=True)
    check.preserves_meaning(resample_move(Enum(), n=1, moves=1), m(), model_only=True)


def test_resample_move_preserves_the_meaning_of_ready_made_populations():
    check.preserves_meaning(resample_move(Enum(), n=2), running_total([True]))


def test_unaligned_resample_move_preserves_meaning():
    check.preserves_meaning(unaligned(), uneven_scores(), model_only=True)


def test_a_running_total_is_never_stale():
    pipeline = resample_move(Enum(), n=1)
    result = pipeline.apply(interpret(running_total([True, False, True]), pipeline.source))
    measure = pipeline.target.meaning(result)
    assert measure.total == F(409, 5000)
    assert measure.integral(lambda total: total) / measure.total == F(4449, 2045)


def test_a_move_has_the_chances_that_hand_arithmetic_gives():
    @model
    def coin():
        heads = yield from sample(Bernoulli(F(1, 2)))
        yield from score(3 if heads else 1)
        return heads

    computation = interpret(coin(), TRACE)
    assert moved_from(computation, True, TRACE.mh()) == {True: F(5, 6), False: F(1, 6)}
    assert moved_from(computation, False, TRACE.mh()) == {True: F(1, 2), False: F(1, 2)}


def test_a_later_value_is_reused_by_address():
    after = moved_from(interpret(changing_support(), TRACE), (True, 2), TRACE.mh())
    assert {value for value in after if not value[0]} == {(False, 2)}


def two_coins(between):
    def second(a):
        return TRACE.bind(between(a), lambda _: TRACE.map(TRACE.flip(), lambda b: (a, b)))

    return TRACE.bind(TRACE.flip(), second)


def test_lift_freezes_every_earlier_choice():
    computation = two_coins(lambda _: TRACE.lift(Enum().pure(None)))
    after = moved_from(computation, (True, True), repeat(TRACE.mh(), 3))
    assert after == {(True, True): F(1, 2), (True, False): F(1, 2)}


def test_a_lift_on_one_branch_preserves_meaning():
    computation = two_coins(lambda a: TRACE.lift(Enum().score(3)) if a else TRACE.score(2))
    assert TRACE.meaning(TRACE.mh(2).apply(computation)) == TRACE.meaning(computation)


def test_a_window_holds_the_choices_before_it():
    computation = TRACE.bind(
        two_coins(lambda _: TRACE.score(2)), lambda x: TRACE.map(TRACE.score(2), lambda _: x)
    )
    assert {a for a, _ in moved_from(computation, (True, True), TRACE.mh(2, window=1))} == {True}
    assert len(moved_from(computation, (True, True), TRACE.mh(2, window=2))) == 4


def test_the_check_fails_without_the_dimension_correction(monkeypatch):
    monkeypatch.setattr(trace_steps._Attempt, "_decide", lambda self, new, _: Enum().pure(new))
    with pytest.raises(check.MeaningError):
        check.preserves_meaning(TRACE.mh(), extra_coins())


def test_the_check_fails_if_a_paused_run_may_finish(monkeypatch):
    monkeypatch.setattr(trace_steps, "_stop", lambda value: ())
    with pytest.raises(check.MeaningError):
        check.preserves_meaning(unaligned(), uneven_scores(), model_only=True)


def test_a_long_run_needs_no_deep_stack():
    @model
    def long():
        heads = yield from sample(Bernoulli(F(1, 2)))
        for _ in range(3_000):
            yield from score(1)
        return heads

    check.preserves_meaning(TRACE.mh(), long(), model_only=True)


def test_misuse_is_refused():
    trace = Trace(Pop(Enum()))
    with pytest.raises(ValueError, match=r"inside sus\.align"):
        Sus(trace, aligned=True).tmap_first(trace.mh())
    with pytest.raises(ValueError, match="the window must be 1 or more"):
        trace.mh(window=0)
    with pytest.raises(TypeError, match="the number of moves must be an integer"):
        trace.mh(0.5)
    with pytest.raises(TypeError, match="until_done needs"):
        until_done(Sus(TRACE).advance())
