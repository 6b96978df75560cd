import math
from collections import Counter

import numpy as np
import pytest
from pytest import approx

from ppl import InferenceWarning, ModelError, condition, infer, model, observe, record, sample
from ppl.dist import IID, Bernoulli, MvNormal, Normal
from ppl.examples import nile
from ppl.results import ChainPosterior, Site

DRAWS = 4_000
ERROR = 5 / math.sqrt(DRAWS)


@model
def common_mean(ys):
    mu = yield from sample(Normal(0, 1), "mu")
    yield from observe(Normal(mu, 1), ys, "y", skip_missing=True)
    return mu


@model
def river(flows):
    x = 1000.0
    for t, flow in enumerate(flows):
        x = yield from sample(Normal(x, math.sqrt(nile.LEVEL_VARIANCE) if t else 200), "level")
        noise = math.sqrt(nile.FLOW_VARIANCE)
        yield from observe(Normal(x, noise), flow, "flow", skip_missing=True)


@model
def stay(state):
    return (yield from sample(Bernoulli(0.9 if state else 0.1), "state"))


@model
def sticky(readings):
    state = yield from sample(Bernoulli(0.5), "state")
    for reading in readings:
        state = yield from stay(state)
        yield from observe(Bernoulli(0.8 if state else 0.2), reading, "seen", skip_missing=True)
    return state


@pytest.mark.parametrize("backend", ["python", "replay"])
def test_without_a_posterior_it_simulates_data_of_the_same_shape(backend):
    data = infer.predict(common_mean([[5.0, None, 5.0]] * 2), seed=1, backend=backend)
    assert data["y"].shape == (DRAWS, 2, 3) and data.backend == backend
    expected = np.ones((6, 6)) + np.eye(6)
    assert np.cov(data["y"].reshape(DRAWS, 6).T) == approx(expected, abs=3 * ERROR)


def test_a_predictive_check_respects_the_weights():
    m = common_mean([2.0, math.nan, 1.0])
    check = infer.predict(m, infer.importance(m, 50_000, seed=1), seed=2)
    assert check.mean("y") == approx([1, 1, 1], abs=1.3 * ERROR)
    assert check.sd("y") == approx([math.sqrt(4 / 3)] * 3, abs=ERROR)
    assert (check.values == check["mu"]).all()


def test_a_forecast_matches_the_kalman_filter():
    flows, truth = nile.flows()[:8], nile.exact(nile.flows()[:8])
    post = infer.smc(river(flows), 50_000, seed=1)
    forecast = infer.predict(river(flows + [None] * 4), post, seed=1)
    sds = np.sqrt(truth.sds[-1] ** 2 + nile.LEVEL_VARIANCE * np.arange(1, 5) + nile.FLOW_VARIANCE)
    assert forecast.mean("flow")[8:] == approx([truth.means[-1, 0]] * 4, abs=ERROR * sds[-1])
    assert forecast.sd("flow")[8:] == approx(sds, rel=ERROR)
    assert set(map(tuple, forecast["level"][:, :8])) <= set(map(tuple, post["level"]))


def test_whole_runs_are_drawn_from_an_exact_posterior():
    m = sticky([True, False, True])
    post = infer.exact(m)
    joint, truth = post.joint(), Counter()
    for path, weight in zip(joint["state"].tolist(), joint.weights):
        truth[tuple(path)] += weight
    found = Counter(map(tuple, infer.predict(m, post, seed=1)["state"].tolist()))
    for path, p in truth.items():
        assert found[path] / DRAWS == approx(p, abs=ERROR * math.sqrt(p) + 1 / DRAWS)


def test_an_exact_posterior_with_too_many_runs_to_list():
    readings = [t % 7 < 4 for t in range(60)]
    forecast = infer.predict(sticky([*readings, None]), infer.exact(sticky(readings)), 500, seed=1)
    truth = infer.exact(sticky([*readings, None])).mean("state")
    assert forecast.mean("state") == approx(np.array(truth, float), abs=2.5 / math.sqrt(500))


def test_a_site_that_only_some_exact_runs_reach():
    @model
    def sometimes():
        named = yield from sample(Bernoulli(0.5), "named")
        extra = (yield from sample(Bernoulli(0.5), "extra")) if named else False
        yield from condition(extra or not named)
        return 0

    again = infer.predict(sometimes(), infer.exact(sometimes()), seed=1)
    assert again.mean("named") == approx(1 / 3, abs=ERROR / 2)
    assert again.prob(True, "extra") == 1


def test_a_chain_gives_each_of_its_draws():
    mu = np.arange(400.0)
    chain = ChainPosterior(
        values=lambda: mu,
        sites={"mu": lambda: Site(mu, np.ones(400, int))},
        chains=2,
        draws=200,
        acceptance={},
        backend="python",
    )
    assert infer.predict(common_mean([0.0]), chain, 400, seed=1)["mu"].tolist() == mu.tolist()


def test_vectors_are_kept_and_drawn_and_records_are_recomputed():
    @model
    def vectors(y, size, scale):
        x = yield from sample(IID(Normal(0, 1), size), "x")
        x *= scale
        yield from record("scaled", x)
        yield from observe(MvNormal(x[:2], np.eye(2) * 1e-6), y, "y", skip_missing=True)

    post = infer.prior(vectors([0.0, 0.0], 2, 1), 20, seed=1)
    again = infer.predict(vectors(None, 2, 3), post, 40, seed=1)
    assert again["x"][::2] == approx(post["x"])
    assert again["scaled"] == approx(3 * again["x"])
    assert again["y"] == approx(again["scaled"], abs=0.01)
    with pytest.raises(ModelError, match=r"fitted with shape \(2,\)"):
        infer.predict(vectors(None, 3, 1), post)


def test_a_collapse_in_the_fit_still_shows():
    m = river(nile.flows() * 3)
    again = infer.predict(m, infer.smc(m, 200, seed=1), 200, seed=1)
    with pytest.warns(InferenceWarning, match="collapsed"):
        again.mean("level")


def test_a_draw_that_the_fit_did_not_keep_is_reported():
    @model
    def half_named(y):
        mu = yield from sample(Normal(0, 1), "mu")
        shift = yield from sample(Normal(0, 1))
        yield from observe(Normal(mu + shift, 1), y, "y", skip_missing=True)

    post = infer.smc(half_named(1.0), 100, seed=1)
    with pytest.warns(InferenceWarning, match=r"test_predict.py:\d+: this draw has no name"):
        infer.predict(half_named(None), post, 10)


def test_bad_input_is_refused():
    m = common_mean([1.0])
    with pytest.raises(ModelError, match="fit would be ignored"):
        infer.predict(m, infer.smc(river([1000.0]), 10), 10)
    with pytest.raises(ModelError, match="latest value"):
        infer.predict(m, next(infer.filtering(m, 10)))
    with pytest.raises(ModelError, match="draws="):
        infer.predict(m, 100)
    with pytest.raises(ModelError, match="Python code only"):
        infer.predict(m, backend="native")
    with pytest.raises(ValueError, match="draws must"):
        infer.predict(m, draws=0)


def test_summaries_say_which_data_they_use():
    m = river([1000.0, 900.0])
    post = infer.smc(m, 100, seed=1)
    assert "smoothed, not filtered" in repr(post)
    assert "simulated" in repr(infer.predict(m, post, 50))
    for drawn in (infer.prior(m, 50), infer.predict(m, draws=50)):
        assert "from the prior" in repr(drawn) and "smoothed" not in repr(drawn)
