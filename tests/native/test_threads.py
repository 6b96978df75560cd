"""Threads change no result."""

import signal

import numpy as np
import pytest

from ppl import ModelError, condition, infer, model, observe, sample
from ppl.backends.native import team
from ppl.backends.native.compiler.jit import host_machine, optimised
from ppl.backends.native.programs import bound_program
from ppl.backends.plan import Pauses
from ppl.dist import Normal, Uniform
from ppl.lang.loops import StepLimit
from tests.infer.test_pipelines import by_loop
from tests.native.test_faults import spins

YS = np.random.default_rng(0).normal(size=40)


@model
def trail(ys):
    x, xs = np.zeros(2), []
    for y in ys:
        x = yield from sample(Normal(0.9 * x, 1), "x")
        yield from observe(Normal(x.sum(), 1), y)
        yield from condition(x[0] > -2)
        xs.append(x[0])
    return xs


@pytest.fixture
def use_threads(monkeypatch):
    return lambda count: monkeypatch.setattr(team, "thread_count", lambda *_: count)


@pytest.mark.parametrize(
    "run",
    [infer.smc, infer.importance, lambda *a, **k: infer.smc(*a, resampling=by_loop, **k)],
    ids=["smc", "importance", "a user's resampler"],
)
@pytest.mark.filterwarnings("ignore:the weights have collapsed")
def test_the_count_changes_nothing(use_threads, run):
    results = []
    for count in (1, 2, 5):
        use_threads(count)
        post = run(trail(YS), 4_321, seed=1)
        results.append((post.log_evidence, post.ess, post.weights, post.values, post["x"]))
    for other in results[1:]:
        np.testing.assert_equal(other, results[0])


def test_small_jobs_start_no_thread():
    assert team.thread_count(1_000, 10**6) == team.thread_count(10_000, 10) == 1


def test_an_error_in_any_share_is_raised(use_threads):
    @model
    def rarely_invalid(limit):
        u = yield from sample(Uniform(0, 1), "u")
        return Normal(0, limit - u).sd

    use_threads(3)
    draws = infer.importance(rarely_invalid(2.0), 6_000, seed=3)["u"]
    assert draws.argmax() > 2_048  # so it is not the first thread's
    with pytest.raises(ModelError, match="sd must be"):
        infer.importance(rarely_invalid(draws.max()), 6_000, seed=3)


def test_ctrl_c_stops_every_thread(use_threads):
    use_threads(3)
    with pytest.raises(StepLimit):
        infer.importance(spins(), 6_000, max_steps=100)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            infer.importance(spins(), 6_000, max_steps=10**18)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_the_models_loop_uses_vector_instructions():
    text, machine = bound_program(trail(YS), Pauses.AT_SCORES, True).program.text, host_machine()
    assembly = machine.emit_assembly(optimised(text, machine))
    assert "divpd" in assembly or "fdiv\tv" in assembly  # x86 or Arm


@model
def narrow(ys, width):
    for y in ys:
        u = yield from sample(Uniform(0, 1), "u")
        yield from condition(u < width)
        yield from observe(Normal(u / width, 0.05), y)


@pytest.mark.parametrize("width", [1.0, 0.001], ids=["uneven weights", "blocks with no survivor"])
@pytest.mark.filterwarnings("ignore::ppl.InferenceWarning")
def test_resampling_by_blocks_is_the_systematic_scheme(use_threads, width):
    use_threads(3)
    native, python = (
        infer.smc(narrow([0.2, 0.9, 0.5], width), 6_000, ess_threshold=1, seed=2, backend=backend)
        for backend in ("native", "python")
    )
    np.testing.assert_allclose(native["u"], python["u"], 1e-12)
    np.testing.assert_allclose(native.ess_by_step, python.ess_by_step, 1e-9)
