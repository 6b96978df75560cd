"""Each transformation preserves meaning, and does the work that it is for."""

import math
from fractions import Fraction as F

import pytest
from hypothesis import given
from returns.maybe import Nothing, Some

from ppl import check
from ppl.numerics.resampling import SCHEMES, systematic
from ppl.numerics.weights import LogFloat
from ppl.stack import (
    Advance,
    Chain,
    Done,
    Enum,
    Finish,
    InferenceTransformation,
    List,
    Pop,
    Repeat,
    Resample,
    Sampler,
    Spawn,
    Sus,
    Term,
    TmapFirst,
    W,
    Yield,
    dwrand,
    dwsample,
    identity,
    repeat,
    smc,
    until_done,
)
from tests.stack.builders import (
    SCORED_COIN,
    Table,
    particles,
    populations,
    quick,
    scored_coin,
    then,
)

enum = Enum()
pop = Pop(enum)
sus = Sus(pop)
PAIR = [(F(3, 2), True), (F(1, 2), False)]


class EnumToTerm(InferenceTransformation):
    source, target = enum, Term()

    def apply(self, computation):
        entries = enum.entries(computation)
        return dwsample(self.target, entries)


STEPS = [
    identity(sus),
    enum.aggr(),
    pop.spawn(2),
    *(pop.resample(2, scheme) for scheme in SCHEMES),
    pop.resample(ess_threshold=0.8),
    pop.tmap(enum.aggr()),
    pop.tmap(EnumToTerm()),
    W(enum).tmap(enum.aggr()),
    W(enum).lifting(),
    sus.lifting(),
    sus.advance(),
    sus.finish(),
    sus.tmap(pop.resample()),
    sus.tmap(pop.tmap(EnumToTerm())),
    sus.tmap_first(pop.resample(3)),
    sus.align(pop.resample()),
    repeat(sus.advance(), 2),
    until_done(sus.tmap_first(pop.resample(ess_threshold=0.9)) >> sus.advance()),
    smc(Term(), n=2, k=1),
    smc(Table(), n=2, k=2, scheme="multinomial"),
]


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_steps_preserve_meaning(step):
    assert step.target.meaning(step.apply(scored_coin(step.source))) == SCORED_COIN
    check.preserves_meaning(step, check.SmallProgram(1, (F(2), F(1, 3))))


@quick(15)
@given(check.programs())
def test_steps_preserve_the_meaning_of_generated_programs(program):
    for step in STEPS:
        spawned = step.source.spawn(2) >> step if isinstance(step.source, Pop) else step
        check.preserves_meaning(spawned, program, model_only=True)


@pytest.mark.parametrize("threshold", [0, 0.9, 1])
@pytest.mark.parametrize("scheme", SCHEMES)
@quick(10)
@given(check.programs())
def test_smc_preserves_the_meaning_of_generated_programs(scheme, threshold, program):
    check.preserves_meaning(smc(enum, 2, 2, scheme, threshold), program, model_only=True)


def test_aggr_merges_but_is_not_natural():
    coin, aggr = enum.flip(), enum.aggr().apply
    assert enum.entries(aggr(enum.map(coin, lambda _: "*"))) == [(1, "*")]
    assert enum.entries(enum.map(aggr(coin), lambda _: "*")) == [(F(1, 2), "*")] * 2


def test_aggr_keeps_apart_values_that_are_only_equal():
    mixed = enum.from_entries([(1, 1), (1, True), (1, 1), (1, [0]), (1, [0])])
    assert enum.meaning(enum.map(enum.aggr().apply(mixed), str)) == {"1": 2, "True": 1, "[0]": 2}


def test_spark_shares_a_weight_of_one():
    assert populations(pop, pop.spark(3)) == {((F(1, 3), None),) * 3: 1}
    assert pop.meaning(pop.spark(3)) == {None: 1}


def test_dwrand_has_half_open_cells():
    picks = [dwrand(PAIR, u) for u in (0, F(1, 8), F(3, 4), F(7, 8))]
    assert picks == [Some(True), Some(True), Some(False), Some(False)]
    assert dwrand([(0, "a"), (1, "b")], 0) == Some("b")
    assert dwrand([(0.1, i) for i in range(10)] + [(0, "dead")], 1 - 2**-53) == Some(9)
    assert dwrand([(0, "a")], F(1, 2)) == dwrand([], 0) == Nothing
    with pytest.raises(ValueError, match=r"\[0, 1\)"):
        dwrand(PAIR, 1)


@pytest.mark.parametrize("stack", [enum, Term(), pop, sus], ids=repr)
def test_dwsample_means_its_list(stack):
    assert stack.meaning(dwsample(stack, PAIR)) == SCORED_COIN
    assert stack.meaning(dwsample(stack, [(0, "a"), (0, "b")])) == {}


def test_multinomial_resampling_is_a_spawn_of_dwsample():
    resampled = populations(pop, pop.resample(2, "multinomial").apply(pop.from_particles(PAIR)))
    assert resampled == populations(pop, pop.spawn(2).apply(dwsample(pop, PAIR)))
    assert resampled == {
        ((1, True), (1, True)): F(9, 16),
        ((1, True), (1, False)): F(3, 16),
        ((1, False), (1, True)): F(3, 16),
        ((1, False), (1, False)): F(1, 16),
    }


@pytest.mark.parametrize("base", [enum, Sampler()], ids=repr)
@pytest.mark.parametrize(
    ("weights", "threshold", "resampled"),
    [
        ((1, 1), 1, True),
        ((1, 1), 0.99, False),
        ((1, 0), 0, False),
        ((1, 0), 0.5, False),
        ((1, 0), 0.51, True),
        ((3, 1), 0.79, False),
        ((3, 1), 0.81, True),
        ((0, 0), 1, False),
    ],
)
def test_the_ess_threshold(base, weights, threshold, resampled):
    pop = Pop(base)
    before = pop.from_particles(zip(weights, "ab"))
    after = pop.resample(5, ess_threshold=threshold).apply(before)
    for result in populations(pop, after) if base.is_exact else [particles(pop, after)]:
        expected = [sum(weights) / 5] * 5 if resampled else weights
        assert [float(weight) for weight, _ in result] == pytest.approx(expected)


@pytest.mark.parametrize("base", [enum, Sampler()], ids=repr)
def test_resampling_extreme_weights(base):
    pop = Pop(base)
    before = pop.from_particles([(LogFloat(-1e5), "a"), (LogFloat(-1e5 + math.log(3)), "b")])
    after = pop.resample(4).apply(before)
    result = particles(pop, after) if not base.is_exact else None
    if result is None:
        table = populations(pop, after)
        result = max(table, key=table.get)
    assert [value for _, value in result] == list("abbb")
    assert [weight.log for weight, _ in result] == pytest.approx([-1e5] * 4, abs=1e-9)


def test_the_resampler_sees_each_score_and_the_population_keeps_its_size():
    seen = []

    def spy(weights, uniforms):
        seen.append(weights.tolist())
        return systematic(weights, uniforms)

    pipeline = smc(Sampler(), n=20, k=3, scheme=spy)
    result = particles(pipeline.target, pipeline.apply(scored_coin(pipeline.source, times=2)))
    assert len(result) == 20
    assert [len(weights) for weights in seen] == [20] * 3
    assert [{round(3 * w, 9) for w in weights} for weights in seen] == [{1, 3}, {1, 3}, {3}]


def test_the_deep_tmap_respawns_where_tmap_first_does_not():
    program = then(sus, sus.score(2), sus.score(3))
    for tmap, size in [(sus.tmap_first, 2), (sus.tmap, 8)]:
        (result,) = populations(pop, (tmap(pop.spawn(2)) >> sus.finish()).apply(program))
        assert len(result) == size


def test_advance_runs_one_segment_of_a_two_score_program():
    sus = Sus(enum)
    program = then(sus, sus.score(2), then(sus, sus.score(3), sus.pure("x")))
    for steps, weight, kind in [(0, 2, Yield), (1, 6, Yield), (2, 6, Done), (3, 6, Done)]:
        advanced = repeat(sus.advance(), steps).apply(program)
        assert [(w, type(s)) for w, s in enum.entries(sus.segment(advanced))] == [(weight, kind)]
        assert enum.entries(sus.finish().apply(advanced)) == [(6, "x")]


def test_bind_after_a_step_keeps_the_pauses():
    sus = Sus(enum)
    advanced = sus.advance().apply(then(sus, sus.score(2), sus.score(3)))
    program = then(sus, then(sus, advanced, sus.weigh(5)), sus.score(7))
    weights = [
        enum.meaning(sus.segment(repeat(sus.advance(), steps).apply(program))).total
        for steps in range(2)
    ]
    assert weights == [6, 210]


def test_until_done_takes_as_many_steps_as_the_slowest_live_particle_needs():
    taken = []

    class Counting(InferenceTransformation):
        source = target = sus

        def apply(self, computation):
            taken.append(None)
            return sus.advance().apply(computation)

    def scores(weights):
        return then(sus, sus.score(weights[0]), scores(weights[1:])) if weights else sus.pure("x")

    start = sus.lift(pop.from_particles([(1, ()), (1, (2, 2, 2)), (1, (1, 0, 1, 1, 1, 1))]))
    done = until_done(Counting()).apply(sus.bind(start, scores))
    (result,) = populations(pop, sus.finish().apply(done))
    assert result == ((1, "x"), (8, "x"), (0, None))
    assert len(taken) == 3


def test_a_pipeline_is_a_value_that_prints_and_matches():
    pipeline = smc(enum, n=2, k=3, ess_threshold=0.5)
    assert pipeline == smc(enum, n=2, k=3, ess_threshold=0.5) != smc(enum, n=2, k=3)
    assert hash(pipeline) == hash(smc(enum, n=2, k=3, ess_threshold=0.5))
    assert repr(pipeline) == (
        "tmap_first(spawn(2)) >> repeat(tmap_first(resample(2, scheme=systematic, "
        "ess_threshold=0.5)) >> advance(), 3) >> finish()"
    )
    match pipeline:
        case Chain(
            [
                TmapFirst(inner=Spawn(count=2)),
                Repeat(Chain([TmapFirst(inner=Resample(resampler=found)), Advance()]), 3),
                Finish(),
            ]
        ):
            assert found is systematic
        case _:
            pytest.fail("the pipeline has another shape")


def test_lift_and_tmap_of_pop_are_those_of_its_layers():
    layers = W(List(enum))
    coin, aggr = enum.flip(), enum.aggr()
    ours = pop.tmap(aggr).apply(pop.lift(coin))
    theirs = layers.tmap(layers.inner.tmap(aggr)).apply(layers.lift(layers.inner.lift(coin)))
    assert enum.entries(pop.unwrap(ours)) == enum.entries(
        layers.inner.unwrap(layers.unwrap(theirs))
    )


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: sus.finish() >> sus.advance(), TypeError, "order of the steps"),
        (lambda: sus.advance() >> (lambda c: c), TypeError, "needs a transformation"),
        (lambda: sus.advance() >> sus.finish, TypeError, "needs a transformation"),
        (lambda: sus.advance() >> Sus(pop, aligned=True).advance(), TypeError, "aligned=True"),
        (lambda: sus.tmap(enum.aggr()), TypeError, r"starts from Pop\(Enum\(\)\)"),
        (lambda: sus.tmap_first(pop.tmap(EnumToTerm())), TypeError, "stays in"),
        (lambda: repeat(sus.finish(), 2), TypeError, "stays in"),
        (lambda: repeat(sus.advance(), -1), ValueError, "0 or more"),
        (lambda: until_done(pop.resample()), TypeError, "tmap_first"),
        (lambda: until_done(Sus(enum).advance()), TypeError, r"Sus\(Pop"),
        (lambda: until_done(sus.tmap_first(pop.resample())), ValueError, "never end"),
        (lambda: Sus(enum).align(enum.aggr()), TypeError, r"Sus\(Pop"),
        (lambda: pop.spawn(0), ValueError, "1 or more"),
        (lambda: pop.spawn(1e3), TypeError, "must be an integer"),
        (lambda: pop.resample(0), ValueError, "1 or more"),
        (lambda: pop.resample("residual"), TypeError, "must be an integer"),
        (lambda: pop.resample(2, "sytematic"), ValueError, "'systematic'"),
        (lambda: pop.resample(ess_threshold=500), ValueError, "share"),
        (lambda: pop.resample(ess_threshold=math.nan), ValueError, "share"),
        (lambda: Pop(Sampler), TypeError, r"Sampler\(\)"),
        (lambda: Sus(None), TypeError, "needs a representation"),
        (lambda: Sampler().run(Sampler().flip(), 1), TypeError, "from_seed"),
    ],
)
def test_a_badly_built_pipeline_is_refused(build, error, message):
    with pytest.raises(error, match=message):
        build()
