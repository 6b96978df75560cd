import numpy as np
import pytest
from pytest import approx

from ppl import infer
from ppl.examples import nile
from tests.results.builders import autoregressive, chain, collapsed_path, path, posterior, site

pytestmark = pytest.mark.usefixtures("pyplot")


def test_bars_are_weighted_and_users_text_is_not_typeset():
    post = posterior([r"$\oops$", "b"], [0.6, 0.4], {r"$\bad$": site([[1], [5]])})
    figure = post.plot()
    figure.draw_without_rendering()  # would raise on either as mathtext
    words, numbers = figure.axes
    assert [label.get_text() for label in words.get_xticklabels()] == [r"$\oops$", "b"]
    assert [bar.get_height() for bar in words.patches] == approx([0.6, 0.4])
    assert [bar.get_center()[0] for bar in numbers.patches] == approx([1, 5])


def test_the_density_is_weighted():
    grid = np.linspace(-30, 30, 20_001)
    (axes,) = posterior(grid, log_weights=-0.5 * (grid - 3) ** 2).plot().axes
    density, edges, _ = axes.patches[0].get_data()
    middles = (edges[1:] + edges[:-1]) / 2
    assert density == approx(np.exp(-0.5 * (middles - 3) ** 2) / (2 * np.pi) ** 0.5, abs=0.01)
    assert edges[0] > -1 and edges[-1] < 7


def test_a_path_is_a_band_with_its_collapse_marked():
    table, origins = collapsed_path()
    weights = np.linspace(1, 2, len(table))
    post = posterior([None] * len(table), weights, {"x": path(table, origins)})
    band, sizes = post.plot().axes
    mean, flagged = band.lines
    assert mean.get_ydata() == approx(np.average(table, axis=0, weights=weights))
    assert np.flatnonzero(np.isfinite(flagged.get_ydata())).tolist() == [0, 1, 2, 3]
    assert sizes.lines[0].get_ydata()[0] == approx(2, abs=0.01)


def test_a_returned_list_is_a_band_too():
    band, _ = posterior([[0.0] * 6, [4.0] * 6], [0.75, 0.25]).plot().axes
    assert band.lines[0].get_ydata() == approx([1] * 6)


def test_chains_get_traces():
    series = autoregressive(0.5, (3, 100))
    _, traces = chain(series.ravel(), 3).plot().axes
    assert np.array_equal([line.get_ydata() for line in traces.lines], series)


def test_panels_left_out_are_admitted_and_can_be_chosen():
    post = posterior([None], sites={f"x{n}": site([[n]]) for n in range(13)})
    assert "The first 12 panels" in post.plot().get_suptitle()
    assert [axes.get_title() for axes in post.plot("x12").axes] == ["x12"]


def test_nothing_to_plot():
    with pytest.raises(ValueError, match="nothing to plot"):
        posterior([None]).plot()


def test_a_filter_shows_its_effective_size_by_step(pyplot):
    post = infer.smc(nile.level(nile.flows()[:9]), 100, seed=1)
    (line,) = post.plot().axes[-1].lines
    assert len(post.ess_by_step) == 9
    assert line.get_ydata().tolist() == post.ess_by_step.tolist()
