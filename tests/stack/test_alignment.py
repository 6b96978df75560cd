"""`align` resamples the particles at the earliest station among themselves."""

from fractions import Fraction as F

import pytest

from ppl import check
from ppl.stack import (
    Done,
    Enum,
    InferenceTransformation,
    Pop,
    Sampler,
    Stream,
    Sus,
    Yield,
    until_done,
)
from tests.stack.builders import particles, populations, station, then, uniform

pop = Pop(Enum())
sus = Sus(pop, aligned=True)


class Replace(InferenceTransformation):
    """Notes the weights of each group, and keeps the members with these indexes."""

    source = target = pop

    def __init__(self, *indexes):
        self.indexes = indexes
        self.seen = []

    def apply(self, computation):
        def replace(group):
            self.seen.append([weight for weight, _ in group])
            return pop.from_particles(group[index] for index in self.indexes)

        return pop.with_particles(computation, replace)


def waiting(sus, *slots):
    """Particles given as (weight, station, name); one with no station has finished."""
    states = [(w, Yield(sus.pure(name), at) if at else Done(name)) for w, at, name in slots]
    return sus.from_segment(sus.inner.from_particles(states))


def after_one_step(step, computation):
    (result,) = populations(pop, sus.segment(sus.align(step).apply(computation)))
    return [(w, state.value if isinstance(state, Done) else "paused") for w, state in result]


MIXED = waiting(
    sus,
    (1, station(2), "late"),
    (2, station(1), "a"),
    (3, None, "finished"),
    (0, station(0), "dead"),
    (5, station(1), "b"),
)


@pytest.mark.parametrize(
    ("indexes", "expected"),
    [
        ((2, 0, 0), [(1, "paused"), (5, "b"), (3, "finished"), (2, "a"), (2, "a")]),
        ((2,), [(1, "paused"), (5, "b"), (3, "finished")]),
        ((0, 0, 0, 2), [(1, "paused"), (2, "a"), (3, "finished"), (2, "a"), (2, "a"), (5, "b")]),
    ],
)
def test_the_group_and_its_slots(indexes, expected):
    step = Replace(*indexes)
    assert after_one_step(step, MIXED) == expected
    assert step.seen == [[2, 0, 5]]


@pytest.mark.parametrize(
    ("rejoins", "weights", "applied"),
    [(True, (2, 2), False), (True, (2, 3), True), (True, (2, 0), True), (False, (2, 2), True)],
)
def test_a_rejoining_station_skips_equal_weights(rejoins, weights, applied):
    step = Replace(0, 0)
    result = after_one_step(step, waiting(sus, *((w, station(1, rejoins), "x") for w in weights)))
    assert bool(step.seen) == applied
    assert result == [(2, "x")] * 2


def test_nothing_happens_once_all_have_finished():
    step = Replace()
    assert after_one_step(step, waiting(sus, (1, None, "x"))) == [(1, "x")]
    assert step.seen == []


def test_an_aligned_sus_pauses_at_stations_and_a_plain_one_at_scores():
    def first_pause(sus):
        program = then(sus, sus.meet(station(4)), then(sus, sus.score(2), sus.meet(station(5))))
        steps = [program, sus.advance().apply(program)]
        return [
            (weight, getattr(state, "station", "done"))
            for step in steps
            for result in populations(pop, sus.segment(step))
            for weight, state in result
        ]

    assert first_pause(sus) == [(1, station(4)), (2, station(5))]
    assert first_pause(Sus(pop)) == [(2, None), (2, "done")]


def test_each_particle_advances_on_its_own_slots_stream():
    pop = Pop(Sampler())
    sus = Sus(pop, aligned=True)
    start = waiting(sus, (1, None, "x"), (1, station(2), "x"), (1, station(1), "x"))
    drawing = sus.bind(start, lambda _: uniform(sus))
    result = particles(pop, (sus.align(pop.resample()) >> sus.finish()).apply(drawing))
    assert [value for _, value in result] == [Stream(1).child(i).uniform() for i in range(3)]


@pytest.mark.parametrize("scheme", ["multinomial", "systematic"])
def test_aligned_smc_preserves_meaning_when_paths_part_and_rejoin(scheme):
    def branch(heads):
        if not heads:
            return then(sus, sus.score(F(1, 2)), then(sus, sus.meet(station(2)), sus.pure(0)))
        kept = sus.bind(sus.flip(), lambda alive: sus.score(3 * alive))
        return then(sus, kept, then(sus, sus.meet(station(1)), sus.pure(1)))

    program = sus.bind(
        sus.bind(sus.flip(), branch),
        lambda x: then(sus, sus.meet(station(3, rejoins=True)), sus.pure(x)),
    )
    aligned = until_done(sus.align(pop.resample(scheme=scheme))) >> sus.finish()
    result = (sus.tmap_first(pop.spawn(3)) >> aligned).apply(program)
    assert pop.meaning(result) == {0: F(1, 4), 1: F(3, 4)}
    assert {len(population) for population in populations(pop, result)} == {3}
    check.preserves_meaning(aligned, check.SmallProgram())
