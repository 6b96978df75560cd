"""Which random numbers a stack on `Sampler` uses, since the fast back ends must use the same."""

import math

import numpy as np
import pytest

from ppl.dist import Normal
from ppl.numerics.resampling import SCHEMES
from ppl.stack import Pop, Sampler, Stream, smc
from tests.stack.builders import particles, scored_coin, then, uniform

pop = Pop(Sampler())


def values(computation):
    return [value for _, value in particles(pop, computation)]


def test_copy_i_runs_on_child_i_and_goes_on_from_where_it_stopped():
    first = pop.spawn(3).apply(pop.draw(Normal(0, 1)))
    both = pop.bind(first, lambda x: pop.map(uniform(pop), lambda u: (x, u)))
    children = [Stream(1).child(i) for i in range(3)]
    assert values(both) == [(Normal(0, 1).sample(child), child.uniform()) for child in children]


def test_a_dead_particle_keeps_its_slot():
    drawn = then(pop, pop.from_particles([(0, "a"), (1, "b")]), uniform(pop))
    assert values(drawn) == [None, Stream(1).child(1).uniform()]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_resampling_takes_one_block_of_uniforms(scheme):
    weights, stream, expected = [1.0, 0.0, 0.25, 0.5], Stream(1), Stream(1)
    resampled = pop.resample(7, scheme).apply(pop.from_particles(zip(weights, range(4))))
    result = [value for _, value in Sampler().run(pop.unwrap(resampled), stream)]
    assert result == SCHEMES[scheme](np.array(weights), expected.uniforms(7)).tolist()
    assert stream.uniform() == expected.uniform()


@pytest.mark.parametrize(("weights", "threshold"), [((1, 1), 0.5), ((0, 0), 1)])
def test_a_skipped_resampling_takes_none(weights, threshold):
    stream = Stream(1)
    before = pop.from_particles(zip(weights, "ab"))
    Sampler().run(pop.unwrap(pop.resample(ess_threshold=threshold).apply(before)), stream)
    assert stream.uniform() == Stream(1).uniform()


def test_a_resamplers_bad_output_is_refused():
    step = pop.resample(scheme=lambda weights, uniforms: np.zeros(len(uniforms), dtype=int))
    with pytest.raises(ValueError, match="index 0, whose weight is zero"):
        values(step.apply(pop.from_particles([(0, "a"), (1, "b")])))


def test_smc_on_the_sampler_finds_the_posterior_and_the_evidence():
    count = 4000
    pipeline = smc(Sampler(), count, k=2)
    result = particles(pop, pipeline.apply(scored_coin(pipeline.source, times=2)))
    total = sum(float(weight) for weight, _ in result)
    assert total == pytest.approx(5, abs=4 * 4 / math.sqrt(count))
    heads = sum(float(weight) for weight, value in result if value) / total
    assert heads == pytest.approx(0.9, abs=4 * 0.18 / math.sqrt(count))


def test_the_sampler_chooses_by_probability():
    count, chances = 3000, [0.1, 0, 0.6, 0.3]
    drawn = values(pop.spawn(count).apply(pop.choose(chances)))
    for index, p in enumerate(chances):
        error = math.sqrt(p * (1 - p) / count)
        assert drawn.count(index) / count == pytest.approx(p, abs=4 * error)


def test_children_made_together_draw_what_each_would_alone():
    together, alone = Stream(2**64 - 5), Stream(2**64 - 5)
    assert together.child(3).uniform() == alone.child(3).uniform()
    streams = together.children(300)
    assert streams == [together.child(slot) for slot in range(300)]
    for slot in (299, 0, 3, 1, 128, 129):
        drawn = [streams[slot].uniform() for _ in range(400)]
        assert drawn == [alone.child(slot).uniform() for _ in range(400)]
