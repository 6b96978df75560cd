import sys

import numpy as np
import pytest
from pytest import approx

from ppl.errors import InferenceWarning
from tests.results.builders import autoregressive, chain, collapsed_path, path, posterior, site


def test_pandas_has_a_row_for_each_run():
    post = posterior([(1, "a"), (2, "b")], [0.6, 0.4], {"x": site([[5], [6, 7]])})
    frame = post.to_pandas()
    assert list(frame) == ["weight", "value[0]", "value[1]", "x[0]", "x[1]"]
    assert frame["weight"].tolist() == approx([0.6, 0.4])
    assert frame["value[1]"].tolist() == ["a", "b"]
    assert frame["x[1]"].tolist() == approx([np.nan, 7], nan_ok=True)


def test_a_site_named_weight_does_not_replace_the_weights():
    post = posterior([None], sites={"weight": site([[70]])})
    with pytest.raises(ValueError, match="two columns"):
        post.to_pandas()
    assert post.to_pandas(weight="p").to_dict("list") == {"p": [1], "weight": [70]}


def test_arviz_gets_resampled_draws_with_sites_in_step(arviz):
    post = posterior([True, False] * 2000, [0.6, 0.4] * 2000, {"draw": site([[3], [0]] * 2000)})
    data = post.to_arviz()
    assert float(arviz.summary(data).loc["value", "mean"]) == approx(0.6, abs=0.025)  # 5 errors
    assert (data.posterior["draw_"] == 3 * data.posterior["value"]).all()
    assert data.posterior["value"].equals(post.to_arviz().posterior["value"])
    assert data.posterior.attrs["log_evidence"] == -1.5
    assert post.to_arviz(draws=10).posterior.sizes["draw"] == 10
    with pytest.raises(ValueError, match="1 or more"):
        post.to_arviz(draws=0)


def test_arviz_does_not_take_copies_for_new_draws(arviz):
    rng = np.random.default_rng(0)
    data = posterior(rng.normal(size=50), rng.random(50)).to_arviz()
    assert float(arviz.ess(data)["value"]) < 100


def test_chains_keep_their_dimensions(arviz):
    series = autoregressive(0.5, (2, 50, 3, 4))
    post = chain([None] * 100, 2, {"x": path(series.reshape(100, 3, 4))})
    x = post.to_arviz().posterior["x"]
    assert x.dims == ("chain", "draw", "x_visit", "x_dim_0")
    assert (x.values == series).all()
    with pytest.raises(ValueError, match="exported whole"):
        post.to_arviz(draws=10)


def test_arviz_gets_numbers_only_and_nan_for_missing_visits(arviz):
    post = posterior(["a", "b"], sites={"x": site([[{"n": 1}], []])})
    with pytest.warns(InferenceWarning, match="value is left out"):
        data = post.to_arviz()
    assert data.posterior["x['n']"].values[0] == approx([1, np.nan], nan_ok=True)
    with pytest.raises(TypeError, match="takes numbers"):
        posterior(["a"]).to_arviz()


def test_exporting_a_collapsed_path_warns():
    table, origins = collapsed_path()
    with pytest.warns(InferenceWarning, match="collapsed") as caught:
        posterior(table[:, -1], sites={"x": path(table, origins)}).to_pandas()
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("module", "method"),
    [("pandas", "to_pandas"), ("arviz", "to_arviz"), ("matplotlib.pyplot", "plot")],
)
def test_a_missing_extra_is_named(monkeypatch, module, method):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=f"pip install {module.split('.')[0]}"):
        getattr(posterior([1]), method)()
