import math

import numpy as np
import pytest
from pytest import approx

from ppl.errors import InferenceWarning
from tests.results.builders import collapsed_path, path, posterior, site


def test_every_figure_is_weighted():
    post = posterior([True, False] * 500, [0.6, 0.4] * 500)
    row = post.summary()["value"]
    assert (row.mean, row.sd, row.low, row.high) == approx((0.6, 0.24**0.5, 0, 1))
    assert row.ess == approx(1000 / 1.04)
    assert row.mcse == approx(row.sd / row.ess**0.5)
    assert post.summary(interval=0.1)["value"].low == 1
    assert post.summary().to_pandas().loc["value", "mean"] == approx(0.6)
    for text in repr(post), post._repr_html_():
        assert all(part in text for part in ("0.6", "log evidence -1.5", "python", "962", "95%"))


def test_rows_are_labelled_by_structure_and_visit():
    post = posterior(
        [{"a": np.zeros((1, 2)), "b": "x"}] * 2,
        sites={"n": site([[1, 2], [3]]), "once": site([[1], [2]])},
    )
    labels = [row.label for row in post.summary().rows]
    assert labels == ["value['a'][0, 0]", "value['a'][0, 1]", "n[0]", "n[1]", "once"]
    assert post.summary("n")["n[1]"].reach == 0.5
    assert "value['b']: 'x' 1" in repr(post)
    with pytest.raises(KeyError, match="'once'"):
        post.summary("once")["n[0]"]


def test_a_site_may_be_named_value():
    summary = posterior([1], sites={"value": site([[2]])}).summary()
    assert (summary["return value"].mean, summary["value"].mean) == (1, 2)


def test_a_last_resampling_does_not_raise_the_effective_size():
    post = posterior([0, 1] * 500, ess=12.0)
    assert post.summary()["value"].ess == 12
    assert "Few particles carry the weight" in repr(post)


def test_a_collapsed_path_is_flagged_behind_a_healthy_ess():
    table, origins = collapsed_path()
    post = posterior(table[:, -1], sites={"level": path(table, origins)})
    summary = post.summary()
    assert post.ess == approx(1000)
    assert [summary[f"level[{visit}]"].ess for visit in (0, 1, 19)] == approx([2, 4, 1000])
    assert [row.label for row in summary.rows if row.collapsed] == [f"level[{v}]" for v in range(4)]
    assert math.isnan(summary["level[0]"].mcse)
    assert "level[0] has collapsed" in repr(post)
    with pytest.warns(InferenceWarning, match="more particles") as caught:
        post.sd("level")
    assert caught[0].filename == __file__


def test_a_returned_path_is_flagged_without_origins():
    table, _ = collapsed_path()
    summary = posterior(table.tolist()).summary()
    assert summary["value[0]"].collapsed
    assert not summary["value[19]"].collapsed


@pytest.mark.parametrize(
    ("values", "resampled"), [([0.0, 0.1, 1 / 3, 2.5], True), ([math.e, math.pi] * 2, False)]
)
def test_discrete_floats_are_not_a_collapse(values, resampled):
    assert posterior(values * 250, resampled=resampled).summary()["value"].ess == approx(1000)


def test_the_repr_of_a_long_path_is_short():
    post = posterior([None] * 50, sites={"x": path(np.zeros((50, 500)))})
    assert len(repr(post).splitlines()) < 12
    assert "x[499]" in repr(post)
    assert len(post.summary().rows) == 500


def test_users_text_stays_text_in_html():
    html = posterior(["<i>"], sites={"<b>&": site([[1]])})._repr_html_()
    assert "&lt;i&gt;" in html and "&lt;b&gt;&amp;" in html
    assert "<i>" not in html and "<b>" not in html


def test_infinite_and_missing_numbers_print():
    assert "inf" in repr(posterior([(math.inf, math.nan), (1.0, 1.0)]))


def test_the_interval_is_a_probability():
    with pytest.raises(ValueError, match=r"such as 0\.9"):
        posterior([1]).summary(interval=95)
