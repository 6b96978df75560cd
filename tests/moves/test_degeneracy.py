"""The warning of a collapse. Warnings are errors here, so a healthy run needs no more checking."""

import math

import numpy as np
import pytest

from ppl import InferenceWarning, infer, model, observe, sample
from ppl.dist import Choice, Normal
from ppl.examples import nile
from tests.moves.static_models import one_mean

DATA = np.random.default_rng(0).normal(3, 1, 60).tolist()


@model
def unnamed(data):
    mean = yield from sample(Normal(0, 100))
    for y in data:
        yield from observe(Normal(mean, 1), y)
    return {"mean": mean, "sign": mean > 0}


@model
def drifting(flows):
    drift = yield from sample(Normal(0, 300), "drift")
    x = 1000.0
    for flow in flows:
        x = yield from sample(Normal(x + drift, 38), "level")
        yield from observe(Normal(x, 123), flow)
    return x


@model
def healthy(flows):
    x = yield from sample(Normal(1000, 200), "start")
    path = []
    for t in range(len(flows)):
        x = yield from sample(Normal(x, 38), f"level {t}")
        yield from observe(Normal(x, 123), flows[t])
        path.append(x)
    return path


@pytest.mark.parametrize("backend", ["native", "python"])
def test_importance_sampling_warns_of_few_weights_at_the_callers_line(backend):
    with pytest.warns(InferenceWarning, match=r"weights have collapsed.*infer\.tempered") as caught:
        infer.importance(one_mean(DATA, 100.0), 1_000, seed=1, backend=backend)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("backend", ["native", "python", "replay"])
def test_smc_names_a_collapsed_parameter(backend):
    with pytest.warns(InferenceWarning, match=r"'mean' has collapsed.*infer\.tempered"):
        infer.smc(one_mean(DATA[:20], 30.0), 300, ess_threshold=1, seed=1, backend=backend)


@pytest.mark.parametrize("replicates", [1, 2])
def test_smc_notices_a_parameter_that_is_only_returned(replicates):
    with pytest.warns(InferenceWarning, match="the return value.*mean.* has collapsed"):
        infer.smc(unnamed(DATA), 300, replicates=replicates, seed=1, backend="python")


def test_smc_notices_a_parameter_behind_healthy_states():
    with pytest.warns(InferenceWarning, match=r"'drift' has collapsed.*infer\.pmmh"):
        infer.smc(drifting(nile.flows()), 300, seed=1, backend="python")


@pytest.mark.parametrize("backend", ["native", "python"])
def test_the_forgotten_states_of_a_filter_raise_no_alarm(backend):
    post = infer.smc(healthy(nile.flows() * 3), 200, seed=1, backend=backend)
    assert len({path[0] for path in post.values}) < 10


def test_ties_of_a_discrete_value_raise_no_alarm():
    @model
    def constant():
        value = yield from sample(Choice([math.e, math.pi]))
        yield from observe(Normal(value, 1), 3.0)
        return value

    assert infer.smc(constant(), 500, ess_threshold=1, seed=1, backend="python").ess > 400


def test_moves_cure_it():
    post = infer.smc(unnamed(DATA[:15]), 100, moves=2, seed=1, backend="python")
    assert len({value["mean"] for value in post.values}) > 50
