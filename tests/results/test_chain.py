import math

import numpy as np
import pytest
from pytest import approx

from tests.results.builders import autoregressive, chain, path, site


@pytest.mark.parametrize("draws", [4, 7, 10, 51, 400])
@pytest.mark.parametrize("coefficient", [-0.7, 0, 0.9, 1])
@pytest.mark.parametrize("tied", [False, True])
def test_diagnostics_agree_with_arviz(arviz, draws, coefficient, tied):
    series = autoregressive(coefficient, (4, draws, 5))
    series = series.round() if tied else series
    post = chain(np.zeros(4 * draws), 4, {"x": path(series.reshape(-1, 5))})
    data = post.to_arviz()
    assert post.r_hat("x") == approx(arviz.rhat(data, var_names=["x"])["x"].values)
    assert post.bulk_ess("x") == approx(arviz.ess(data, var_names=["x"])["x"].values)


def test_long_chains_agree_with_arviz_too(arviz):
    series = autoregressive(0.5, (2, 50_000)).round(2)
    post = chain(series.ravel(), 2)
    assert post.bulk_ess() == approx(float(arviz.ess(series)))


def test_the_names_at_fault():
    good = autoregressive(0.3, (4, 500))
    series = {
        "good": good,
        "constant": np.ones((4, 500)),
        "apart": good + np.arange(4)[:, None],
        "wider": good * np.array([1, 1, 1, 10])[:, None],
        "frozen": np.repeat(np.arange(4.0), 500),
        "slow": autoregressive(0.99, (4, 500)),
    }
    sites = {name: path(each.reshape(-1, 1)) for name, each in series.items()}
    sites["word"] = site([["a"]] * 1000 + [["b"]] * 1000)
    sites["branch"] = site([[x] for x in good.ravel()[:1000]] + [[]] * 1000)
    post = chain(good.ravel(), 4, sites)
    assert post.unconverged() == ["apart", "wider", "frozen", "slow", "word", "branch"]
    assert "Not converged: apart" in repr(post)
    assert post.summary()["apart"].r_hat == post.r_hat("apart") > 1.3
    assert post.ess < 10
    assert post.log_evidence is None


def test_one_drifting_chain_is_caught_by_its_halves():
    assert chain(np.linspace(0, 1, 1000), 1).unconverged() == ["value"]


def test_a_chain_that_never_moved_or_is_too_short_has_not_converged():
    assert chain(np.ones(1000), 2, acceptance={"walk": 0.0}).unconverged() == ["value"]
    short = chain(np.arange(6.0), 2)
    assert math.isnan(short.r_hat()) and short.unconverged() == ["value"]
    assert "2 x 3 draws" in repr(short)


def test_gaps_in_a_site_are_not_a_failure_to_converge():
    draws = np.random.default_rng(0).normal(size=1000)
    sites = {
        "observed": site([[1.5, math.nan]] * 1000),
        "sometimes": site([[x if x > 0 else math.nan] for x in draws]),
        "one chain": site([[x] for x in draws[:500]] + [[math.nan]] * 500),
    }
    assert chain(draws, 2, sites).unconverged() == ["one chain"]


def test_a_site_that_only_some_draws_reach():
    rng = np.random.default_rng(0)
    runs = [rng.normal(size=count).tolist() for count in rng.geometric(0.5, 4000) - 1]
    post = chain([None] * 4000, 4, {"x": site(runs)})
    assert post.unconverged() == []
    assert post.bulk_ess("x")[:2] == approx([2000, 1000], rel=0.2)
