"""With one seed, the fast back ends give what the stack's own `apply` gives."""

import functools
import math
import operator

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppl import ModelError, condition, explain, infer, model, observe, sample, score
from ppl.backends.reference import run_by_apply
from ppl.dist import Bernoulli, DiscreteUniform, Normal
from ppl.lang.prepared import Prepared
from ppl.numerics.resampling import SCHEMES
from ppl.stack import (
    Enum,
    InferenceTransformation,
    Pop,
    Sampler,
    Stream,
    Sus,
    repeat,
    smc,
    until_done,
)

POP = Pop(Sampler())


@model
def walk(readings):
    x = 0.0
    for reading in readings:
        x = yield from sample(Normal(x, 1), "x", proposal=Normal(x, 2))
        yield from observe(Normal(x, 1), reading)
        yield from condition(x > -1.5)
    return x


@model
def ragged():
    total = 0.0
    for _ in range(2):
        for _ in range((yield from sample(DiscreteUniform(0, 2)))):
            total += yield from sample(Normal(0, 1), "x")
            yield from score(math.exp(-total * total))
        if (yield from sample(Bernoulli(0.3))):
            yield from observe(Normal(total, 1), 0.5)
            return total
    return -total


@st.composite
def pipelines(draw):
    sus = Sus(POP, aligned=draw(st.booleans()))
    resamples = st.builds(
        POP.resample,
        st.sampled_from([None, None, 5, 19]),
        st.sampled_from(list(SCHEMES)),
        st.sampled_from([0, 0.6, 0.9, 1]),
    )
    moving = st.just(sus.advance()) | resamples.map(sus.align)
    single = moving | resamples.map(sus.tmap_first)
    chained = st.tuples(single, moving).map(lambda pair: pair[0] >> pair[1])
    reversed_ = st.tuples(moving, single).map(lambda pair: pair[0] >> pair[1])
    body = moving | chained | reversed_
    steps = single | st.builds(repeat, body, st.integers(0, 3)) | body.map(until_done)
    first = sus.tmap_first(POP.spawn(draw(st.sampled_from([1, 7, 19]))))
    last = draw(st.lists(resamples, max_size=1))
    return functools.reduce(
        operator.rshift, [first, *draw(st.lists(steps, max_size=3)), sus.finish(), *last]
    )


@pytest.mark.parametrize("m", [walk([0.3, -1.0, 2.0]), ragged()], ids=["lockstep", "ragged"])
@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(pipeline=pipelines(), seed=st.integers(0, 100))
def test_generated_pipelines_match_apply(m, pipeline, seed):
    expected = run_by_apply(pipeline, Prepared(m), Stream.from_seed(seed), "python")
    for backend in ("python", "native"):
        post = infer.run(pipeline, m, seed=seed, backend=backend)
        assert post.log_evidence == pytest.approx(expected.log_evidence)
        if len(expected.log_weights):
            assert post.values == pytest.approx(expected.values())
            assert post.weights == pytest.approx(
                np.exp(expected.log_weights - expected.log_evidence)
            )
            for name, visits in expected.sites.items():
                assert np.ma.compressed(post[name]) == pytest.approx(visits().flat)


@pytest.mark.parametrize("backend", ["python", "native", "replay"])
def test_infer_smc_is_the_composite(backend):
    sus, m = Sus(POP), walk([0.3, -1.0, 2.0])
    step = sus.tmap_first(POP.resample(200, ess_threshold=0.5)) >> sus.advance()
    by_hand = sus.tmap_first(POP.spawn(200)) >> until_done(step) >> sus.finish()
    expected = infer.run(by_hand, m, seed=1, backend="python")
    assert infer.smc(m, 200, seed=1, backend=backend).values == pytest.approx(expected.values)


@model
def coin():
    heads = yield from sample(Bernoulli(0.5))
    yield from score(3 if heads else 1)
    yield from score(2 if heads else 1)
    return heads


@pytest.mark.parametrize("backend", ["python", "native"])
def test_a_late_spawn_makes_islands_that_are_resampled_apart(backend):
    post = infer.run(smc(Sampler(), n=2, k=2) >> POP.spawn(3000), coin(), seed=1, backend=backend)
    assert len(post.values) == 6000
    assert post.log_evidence == pytest.approx(math.log(3.5), abs=0.05)
    # An island of two tails stays so, and has weight 1, where one with heads has more.
    assert np.mean(~post.values.reshape(-1, 2).any(axis=1)) > 0.25
    assert post.prob(True) == pytest.approx(6 / 7, abs=0.03)


def test_a_pipeline_over_an_exact_base_gives_the_exact_answer():
    post = infer.run(smc(Enum(), n=2, k=1), coin())
    assert (post.prob(True), post.log_evidence) == pytest.approx((6 / 7, math.log(3.5)))


def by_loop(weights, uniforms):
    ancestors = np.empty(len(uniforms), np.int64)
    step = weights.sum() / len(uniforms)
    source, edge = 0, weights[0]
    for slot in range(len(uniforms)):
        while edge <= (slot + uniforms[0]) * step:
            source += 1
            edge += weights[source]
        ancestors[slot] = source
    return ancestors


@pytest.mark.parametrize("backend", ["python", "native"])
@pytest.mark.parametrize("m", [walk([0.3, -1.0, 2.0]), ragged()], ids=["lockstep", "ragged"])
def test_a_users_resampler_sees_the_weights_and_is_checked(backend, m):
    seen = []

    def spying(weights, uniforms):
        seen.append(np.ptp(weights))
        return SCHEMES["systematic"](weights, uniforms)

    expected = infer.smc(m, 100, ess_threshold=1, seed=1, backend=backend).values
    for resampler in (by_loop, spying):
        post = infer.smc(m, 100, resampling=resampler, ess_threshold=1, seed=1, backend=backend)
        assert post.values == pytest.approx(expected)
    assert seen[0] > 0
    with pytest.raises(ValueError, match="returned the index"):
        infer.smc(
            m, 100, resampling=lambda w, u: np.full(len(u), 100), ess_threshold=1, backend=backend
        )


@attrs.frozen
class Reversed(InferenceTransformation):
    source = target = POP

    def apply(self, computation):
        return POP.with_particles(
            computation, lambda particles: POP.from_particles(particles[::-1])
        )


def test_a_step_with_only_apply_runs_through_it():
    plain, m = POP.spawn(20), walk([0.3])
    expected = infer.run(plain, m, seed=1).values[::-1]
    assert infer.run(plain >> Reversed(), m, seed=1).values == pytest.approx(expected)
    assert "Reversed" in explain(m, plain >> Reversed())
    with pytest.raises(ModelError, match="Reversed"):
        infer.run(plain >> Reversed(), m, backend="native")


def test_a_pipeline_must_finish():
    with pytest.raises(TypeError, match="finish"):
        infer.run(Sus(POP).advance(), coin())
