"""The checkers pass what is right, and catch what is broken on purpose."""

from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import find, given

from ppl import Mass, ModelError, check, model, sample, score
from ppl.dist import Bernoulli
from ppl.examples.extending import Counted
from ppl.examples.staged_check import scored_coin
from ppl.measure import pushforward
from ppl.numerics.resampling import multinomial
from ppl.stack import (
    Enum,
    InferenceTransformation,
    Pop,
    Sampler,
    Sus,
    W,
    interpret,
    smc,
)
from tests.stack.builders import SCORED_COIN, Table, quick

enum = Enum()
pop = Pop(enum)
sus = Sus(pop)


class Step(InferenceTransformation):
    def __init__(self, stack, function):
        self.source = self.target = stack
        self.function = function

    def apply(self, computation):
        return self.function(computation)


def on_particles(function):
    return Step(pop, lambda computation: pop.with_particles(computation, function))


def ignoring_weights(weights, uniforms):
    return multinomial((weights > 0) * 1 + 0 * weights, uniforms)


def normalising(particles):
    total = sum(weight for weight, _ in particles) or 1
    return pop.from_particles((weight / total, value) for weight, value in particles)


def sparking_with_weight_one(computation):
    return pop.bind(pop.from_particles([(1, None)] * 3), lambda _: computation)


def dropping_the_score(particles):
    if not any(weight for weight, _ in particles):
        return pop.fail()
    pick = pop.map(pop.choose([weight for weight, _ in particles]), lambda i: particles[i].value)
    return pop.spawn(2).apply(pick)


def averaging_over_the_living(particles):
    live = [particle for particle in particles if particle.weight]
    return pop.from_particles((weight * len(particles) / len(live), x) for weight, x in live)


def keeping_the_heaviest(particles):
    return pop.from_particles(
        [(sum(w for w, _ in particles), max(particles, key=lambda p: p[0])[1])]
    )


BROKEN = {
    "ignoring weights": pop.resample(2, ignoring_weights),
    "normalising": on_particles(normalising),
    "sparking with weight 1": Step(pop, sparking_with_weight_one),
    "dropping the score": on_particles(dropping_the_score),
    "mishandling zero weights": on_particles(averaging_over_the_living),
    "keeping the heaviest": on_particles(keeping_the_heaviest),
}


@pytest.mark.parametrize("m", [scored_coin(), check.SmallProgram()], ids=["coin", "trivial"])
@pytest.mark.parametrize("step", BROKEN.values(), ids=BROKEN)
def test_broken_steps_are_caught_at_any_depth(step, m):
    pipeline = sus.tmap_first(pop.spawn(2)) >> sus.tmap_first(step) >> sus.finish()
    for broken in (step, sus.tmap_first(step), W(pop).tmap(step), pipeline):
        with pytest.raises(check.MeaningError):
            check.preserves_meaning(broken, m)


def test_a_model_alone_would_miss_a_resampler_that_ignores_weights():
    check.preserves_meaning(BROKEN["ignoring weights"], scored_coin(), model_only=True)
    with pytest.raises(check.MeaningError, match="spawned into two particles"):
        check.preserves_meaning(BROKEN["ignoring weights"], scored_coin())


@pytest.mark.parametrize(
    ("name", "factor"), [("sparking with weight 1", 3), ("dropping the score", F(1, 2))]
)
def test_the_factor_by_which_a_step_is_wrong(name, factor):
    result = BROKEN[name].apply(pop.from_particles([(F(3, 2), True), (F(1, 2), False)]))
    assert pop.meaning(result) == Mass(SCORED_COIN).scaled(factor)


def test_a_failure_shows_both_tables():
    def normalise(computation):
        return enum.from_entries((w, x) for x, w in enum.meaning(computation).normalised().items())

    with pytest.raises(check.MeaningError) as caught:
        check.preserves_meaning(Step(enum, normalise), scored_coin())
    assert caught.value.expected == SCORED_COIN
    assert caught.value.actual == {True: F(3, 4), False: F(1, 4)}
    assert str(caught.value).splitlines()[1:] == [
        "  value  expected  actual",
        "  False  1/2       1/4     <--",
        "  True   3/2       3/4     <--",
        "  total  2         1",
    ]


def test_a_step_that_crashes_is_reported_with_its_input():
    def dividing(particles):
        1 / sum(weight for weight, _ in particles)
        return pop.from_particles(particles)

    with pytest.raises(ZeroDivisionError) as caught:
        check.preserves_meaning(on_particles(dividing), scored_coin())
    assert "[(0, 'a'), (0, 'b')]" in caught.value.__notes__[0]


def test_what_cannot_be_checked_exactly_is_refused():
    @model
    def rounded():
        heads = yield from sample(Bernoulli(F(1, 2)))
        yield from score(0.3)
        return heads

    with pytest.raises(ModelError, match=r"Fraction\(3, 10\)"):
        check.preserves_meaning(pop.spawn(2), rounded())
    with pytest.raises(TypeError, match=r"over Enum\(\)"):
        check.preserves_meaning(smc(Sampler(), 2, 1), scored_coin())
    with pytest.raises(TypeError, match="needs a transformation"):
        check.preserves_meaning(lambda computation: computation, scored_coin())
    with pytest.raises(check.NotIntegrableError):
        check.preserves_meaning(pop.resample(2, lambda w, u: np.exp(u)), scored_coin())
    with pytest.raises(ModelError, match="has not been called"):
        check.preserves_meaning(pop.spawn(2), scored_coin)


class BadPure(Table):
    def pure(self, value):
        return Mass({value: 2})


class BadChoose(Table):
    def choose(self, probabilities):
        return Mass(enumerate(reversed(probabilities)))


class BadScore(Table):
    def score(self, weight):
        return Mass({None: min(weight, 1)})


class BadBind(Table):
    def bind(self, computation, then):
        return computation.bind(lambda x: then(x).normalised() if then(x) else Mass())


class BadLift(Counted):
    def pure(self, value):
        return self.inner.pure((0, value))

    def lift_draw(self, computation):
        return super().lift(computation)

    def score(self, weight):
        return super().lift(self.inner.score(weight))

    def lift(self, computation):
        return self.map(super().lift(computation), str)


class BadTmap(Counted):
    def apply_inside(self, step, computation):
        return self.bind(self.score(2), lambda _: computation)


@pytest.mark.parametrize(
    ("stack", "law"),
    [
        (BadPure(), "pure"),
        (BadChoose(), "flip"),
        (BadScore(), "score"),
        (BadBind(), "bind"),
        (BadLift(enum), "lift"),
        (BadTmap(enum), "tmap"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_each_law_can_fail(stack, law):
    with pytest.raises(check.MeaningError, match=f"breaks the {law} law"):
        check.laws(stack)


def test_feeding_one_stream_to_both_stages_is_caught():
    def shared(first, then):
        return lambda stream: then(first(stream))(stream)

    xor = shared(lambda stream: stream[0], lambda a: lambda stream: a != stream[0])
    assert pushforward(xor, 2) == {False: 1}
    with pytest.raises(check.MeaningError, match="shared does not run its stages independently"):
        check.sequencing(shared)


def test_a_small_programs_meaning_by_hand():
    branches = ((F(1, 3), check.SmallProgram(1, (F(3),))), (F(2, 3), check.SmallProgram(2)))
    program = check.SmallProgram(scores=(F(1, 2),), branches=branches)
    assert program.mass() == {1: F(1, 2), 2: F(1, 3)}
    assert repr(program) == "score(1/2); choose(1/3: score(3); return 1 | 2/3: return 2)"


@quick(25)
@given(check.programs())
def test_a_small_program_is_also_a_model(program):
    assert sus.meaning(interpret(program.model(), sus)) == program.mass()
    check.preserves_meaning(smc(enum, n=2, k=2), program.model(), model_only=True)


def test_generated_programs_expose_a_broken_step_by_themselves():
    step = pop.spawn(2) >> BROKEN["ignoring weights"]

    def exposes(program):
        return pop.meaning(step.apply(program.computation(pop))) != program.mass()

    assert len(find(check.programs(), exposes, settings=quick(200)).branches) == 2


def test_the_staged_report():
    report = check.stages(smc(enum, n=2, k=1), scored_coin())
    assert [stage.name for stage in report.stages] == [
        "tmap_first(spawn(2))",
        "tmap_first(resample(2, scheme=systematic))",
        "advance()",
        "finish()",
    ]
    assert all(stage.preserves_meaning and stage.after.total == 2 for stage in report.stages)
    resampling = report.stages[1]
    assert resampling.before.populations.map(lambda ps: tuple(w for w, _ in ps)) == {
        (F(a, 2), F(b, 2)): F(1, 4) for a in (1, 3) for b in (1, 3)
    }
    assert resampling.after.populations.map(lambda ps: tuple(w for w, _ in ps)) == {
        (F(1, 2), F(1, 2)): F(1, 4),
        (1, 1): F(1, 2),
        (F(3, 2), F(3, 2)): F(1, 4),
    }
    assert "  1/2          2      [(1, paused), (1, paused)]" in str(report)


def test_the_staged_report_names_the_stage_at_fault():
    report = check.stages(pop.spawn(2) >> BROKEN["normalising"] >> pop.resample(), scored_coin())
    assert [stage.preserves_meaning for stage in report.stages] == [True, False, True]
    assert (report.stages[1].before.total, report.stages[1].after.total) == (2, 1)
    assert "Step(): meaning CHANGED" in str(report)
