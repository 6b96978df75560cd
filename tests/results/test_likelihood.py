import math
import pickle

import numpy as np
import pytest
from pytest import approx
from scipy.stats import multivariate_normal, norm

from ppl import ModelError, infer, model, observe, sample
from ppl.dist import IID, Bernoulli, MvNormal, Normal

YS = [0.3, -0.4, 1.2, 0.8, 0.1, 0.6]


@model
def common_mean(ys):
    mu = yield from sample(Normal(0, 1), "mu")
    for y in ys:
        yield from observe(Normal(mu, 1), y, "y", skip_missing=True)
    return (yield from sample(Normal(mu, 1)))


def test_loo_matches_the_closed_form(elpd_loo):
    data = infer.importance(common_mean([None, *YS]), 4_000, seed=1).to_arviz()
    n = len(YS)
    truth = sum(norm.logpdf(y, (sum(YS) - y) / n, math.sqrt(1 + 1 / n)) for y in YS)
    assert data.log_likelihood["y"].shape == (1, 4_000, n)
    assert list(data.posterior) == ["value", "mu"]
    assert data.observed_data["y"].values == approx([math.nan, *YS], nan_ok=True)
    assert elpd_loo(data) == approx(truth, abs=0.08)  # 5 errors


@pytest.mark.parametrize("backend", ["native", "python", "replay"])
def test_independent_entries_are_separate_observations(arviz, backend):
    @model
    def vectors(ys, gappy):
        mu = yield from sample(Normal(0, 1), "mu")
        yield from observe(Normal(mu, 1), gappy, skip_missing=True)
        yield from observe(Normal(mu * np.ones(2), 1), ys)
        yield from observe(IID(Normal(mu, 1), 2), ys)
        yield from observe(MvNormal([mu, mu], np.eye(2)), ys)

    ys = np.array([0.5, 1.5])
    m = vectors(ys, np.array([0.5, np.nan, 1.5]))
    data = infer.smc(m, 20, seed=1, backend=backend).to_arviz(draws=5)
    for mu, terms in zip(data.posterior["mu"][0].values, data.log_likelihood["observations"][0]):
        whole = multivariate_normal([mu, mu]).logpdf(ys)
        assert terms.values == approx([*norm.logpdf(ys, mu)] * 3 + [whole])


def test_an_unnamed_latent_is_named_in_the_error(arviz):
    @model
    def hidden():
        x = yield from sample(Normal(0, 1))
        yield from observe(Normal(x, 1), 0.5)
        return x

    post = infer.smc(hidden(), 50, seed=1)
    with pytest.raises(ModelError, match=r"(?s)no name.*x = yield from sample"):
        post.to_arviz(log_likelihood=True)
    assert "no name" in post.to_arviz().posterior.attrs["no_log_likelihood"]


def test_data_that_changed_after_the_fit_is_refused(arviz):
    post = infer.smc(common_mean(ys := list(YS)), 50, seed=1)
    ys.append(1.0)
    with pytest.raises(ModelError, match="changed since the fit"):
        post.to_arviz(log_likelihood=True)


def test_unequal_numbers_of_observations_are_refused(arviz):
    @model
    def ragged():
        for _ in range(1 + (yield from sample(Bernoulli(0.5), "twice"))):
            yield from observe(Normal(0, 1), 0.0)

    with pytest.raises(ModelError, match="different numbers"):
        infer.importance(ragged(), 50, seed=1).to_arviz(log_likelihood=True)


def test_a_pickle_leaves_the_model_behind(arviz):
    post = pickle.loads(pickle.dumps(infer.smc(common_mean(YS), 50, seed=1)))
    with pytest.raises(ModelError, match=r"post\.model"):
        post.to_arviz(log_likelihood=True)
    post.model = common_mean(YS)
    assert "log_likelihood" in post.to_arviz(draws=10)
    assert "log_likelihood" not in post.to_arviz(draws=10, log_likelihood=False)


def test_netcdf_round_trip(arviz, tmp_path):
    @model
    def awkward():
        rate = yield from sample(Normal(0, 1), "cases/day")
        while (yield from sample(Bernoulli(0.3), "again")):
            yield from sample(Normal(0, 1), "extra")
        yield from observe(Normal(rate, 1), YS, "y")
        return {"a": (rate, rate > 0)}

    data = infer.smc(awkward(), 100, replicates=2, seed=1).to_arviz(draws=100)
    data.to_netcdf(path := str(tmp_path / "fit.nc"))
    loaded = arviz.from_netcdf(path)
    assert loaded.posterior.identical(data.posterior)
    assert loaded.log_likelihood.identical(data.log_likelihood)
