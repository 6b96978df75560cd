import dataclasses
import math
import pickle
import subprocess
import sys
from fractions import Fraction
from typing import NamedTuple

import attrs
import numpy as np
import pytest
from pytest import approx

from ppl.errors import Line, ModelError
from ppl.results import Posterior, Site
from tests.results.builders import path, posterior, site

WEIGHTS = [0.75, 0.25]


class Pair(NamedTuple):
    left: float
    right: float


@dataclasses.dataclass(frozen=True)
class Doubled:
    size: float

    def __post_init__(self):
        object.__setattr__(self, "size", 2 * self.size)


@attrs.frozen
class Point:
    x: float


@pytest.mark.parametrize(
    ("values", "mean"),
    [
        ([True, False], 0.75),
        (np.array([0, 4]), 1),
        ([Fraction(1, 2), Fraction(5, 2)], 1),
        ([0, 2**70], 2.0**68),
        ([(0, True), (4, False)], (1, 0.75)),
        ([Pair(0, 8), Pair(4, 0)], Pair(1, 6)),
        ([[0, 8], [4, 0]], [1, 6]),
        ([{"a": 0, "b": (8,)}, {"b": (0,), "a": 4}], {"a": 1, "b": (6,)}),
        ([Doubled(0), Doubled(4)], Doubled(1)),
        ([Point(0), Point(4)], Point(1)),
    ],
)
def test_the_mean_keeps_the_structure(values, mean):
    post = posterior(values, WEIGHTS)
    post.weights = np.array(WEIGHTS)  # free of rounding, so that structures compare equal
    assert post.mean() == mean
    assert post.prob(values[0]) == 0.75
    assert not isinstance(mean, tuple) or type(post.mean()) is type(mean)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["a", "b"], "value is not always a number"),
        ([1, None], "one value is None"),
        ([[1], [1, 2]], "differs in length"),
        ([np.zeros(1), np.zeros(2)], "differs in length"),
        ([{"a": 1}, {"b": 1}], "differs in length, keys"),
        ([{"a": Pair(1, "x")}, {"a": Pair(1, "y")}], r"value\['a'\].right"),
    ],
)
def test_values_without_a_mean_still_have_probabilities(values, message):
    post = posterior(values, WEIGHTS)
    with pytest.raises(TypeError, match=message):
        post.mean()
    assert post.prob(values[1]) == approx(0.25)
    assert post.values[1] is values[1]
    assert "0.75" in repr(post)


def test_arrays_are_stacked_and_summarised_by_component():
    post = posterior([np.array([0.0, 8.0]), np.array([4.0, 0.0])], WEIGHTS)
    assert post.values.shape == (2, 2)
    assert post.mean() == approx([1, 6])
    assert post.sd() == approx([3**0.5, 12**0.5])
    assert post.quantile([0.5, 0.9]).tolist() == [[0, 8], [4, 8]]
    assert post.prob([4, 0]) == approx(0.25)


@pytest.mark.parametrize("absent", [7, "a", None, [1, 1], [[1], [1, 2]], {"a": 1}, Fraction(1, 3)])
@pytest.mark.parametrize("values", [[1, 2], ["x", "y"], np.ones((2, 3))])
def test_an_absent_value_has_probability_zero(values, absent):
    assert posterior(values).prob(absent) == 0


def test_prob_compares_arrays_inside_containers():
    post = posterior([{"a": np.array([1, 2])}, {"a": np.array([1, 3])}], WEIGHTS)
    assert post.prob({"a": np.array([1, 3])}) == approx(0.25)


def test_extreme_log_weights():
    assert posterior([1, 0], log_weights=[-1e17, -1e17]).mean() == 0.5
    assert posterior([1, 0], log_weights=[-100000, -100001]).mean() == approx(0.731059)


def test_quantiles_invert_the_weighted_distribution():
    rng = np.random.default_rng(0)
    values, weights, levels = rng.normal(size=(500, 3)), rng.random(500), [0, 0.05, 0.5, 0.77, 1]
    expected = np.quantile(values, levels, axis=0, weights=weights, method="inverted_cdf")
    assert (posterior(values, weights).quantile(levels) == expected).all()
    assert posterior(list(range(10))).quantile(0.8) == 7  # though eight 0.1s sum to under 0.8
    assert math.isnan(posterior([1.0, 2.0, math.nan]).quantile(0.1))


@pytest.mark.parametrize("q", [50, -0.1, math.nan, "x"])
def test_a_quantile_needs_a_probability(q):
    with pytest.raises(ValueError, match="from 0 to 1"):
        posterior([1, 2]).quantile(q)


def test_the_sd_survives_a_large_offset():
    assert posterior([1e15, 1e15 + 2]).sd() == 1
    assert posterior([0.1] * 7).sd() == 0


def test_expect_sees_python_numbers():
    assert posterior(np.array([10, 100]), WEIGHTS).expect(lambda n: n**20) == approx(0.25e40)
    assert posterior(["a", "bbb"]).expect(lambda word: (len(word), word == "a")) == (2, 0.5)


def test_as_dist_adds_up_copies():
    choice = posterior([1, 2, 1], [0.5, 0.4, 0.1]).as_dist()
    assert math.exp(choice.log_density(1)) == approx(0.6)


def test_a_site_has_a_second_axis_only_if_it_can_repeat():
    sites = {"once": site([[1], [2]]), "loop": site([[1], [2]], repeats=True)}
    post = posterior([0, 0], WEIGHTS, sites)
    assert type(post["once"]) is type(post["loop"]) is np.ndarray
    assert (post["once"].tolist(), post["loop"].tolist()) == ([1, 2], [[1], [2]])
    assert (np.shape(post.mean("once")), np.shape(post.mean("loop"))) == ((), (1,))


def test_ragged_sites_are_masked_and_conditional_on_being_reached():
    post = posterior([0, 0, 0], [0.5, 0.3, 0.2], {"x": site([[], [1.0], [6.0, 7.0]])})
    assert post["x"].tolist() == [[None, None], [1, None], [6, 7]]
    assert post.mean("x") == approx([3, 7])
    assert post.sd("x") == approx([6**0.5, 0])
    assert post.quantile([0.1, 0.5, 0.9], "x").tolist() == [[1, 7], [1, 7], [6, 7]]
    assert post.prob(6, "x") == approx([0.4, 0])


def test_a_site_reached_only_by_negligible_runs():
    post = posterior([0] * 3, log_weights=[0, -5000, -5000], sites={"x": site([[], [1], [3]])})
    assert post.mean("x") == 2


def test_a_site_that_no_run_reaches():
    post = posterior([0, 0], sites={"x": site([[], []])})
    assert post["x"].mask.all()
    assert "no run reached" in repr(post)
    with pytest.raises(ValueError, match="no run of positive weight reached"):
        post.mean("x")


def test_sites_of_vectors_and_objects():
    table = np.arange(12.0).reshape(2, 3, 2)
    sites = {"vector": path(table), "pair": site([[(0, 1), (2, 3)], [(4, 5)]])}
    post = posterior([0, 0], WEIGHTS, sites)
    assert post.mean("vector") == approx(0.75 * table[0] + 0.25 * table[1])
    assert post.quantile([0.5], "vector").shape == (1, 3, 2)
    assert post["pair"].tolist() == [[(0, 1), (2, 3)], [(4, 5), None]]
    assert post.mean("pair") == [approx((1, 2)), (2, 3)]


def test_wide_sites_are_summarised_in_blocks():
    table = np.random.default_rng(0).normal(size=(3000, 800))
    post = posterior(np.zeros(3000), sites={"x": path(table)})
    assert post.sd("x") == approx(table.std(axis=0))


def test_an_unknown_name_lists_the_known():
    post = posterior([0], sites={"level": site([[1]])})
    assert "level" in post
    with pytest.raises(KeyError, match=r"'levle'.*'level'"):
        post.mean("levle")


def test_counts_must_match_the_values():
    with pytest.raises(ValueError, match="add up to 3"):
        Site(np.zeros(2), np.array([1, 2]))


def test_values_and_sites_are_built_once_and_only_on_demand():
    built = []
    post = Posterior(
        values=lambda: built.append("values") or [1],
        log_weights=np.zeros(1),
        sites={"x": lambda: built.append("x") or site([[1]])},
        log_evidence=0.0,
        ess=1.0,
        backend="python",
    )
    assert (post.weights.tolist(), post.names, built) == ([1], ("x",), [])
    post.mean("x"), post["x"], post.mean(), post.values
    assert built == ["x", "values"]


def test_results_cannot_be_changed_by_accident():
    post = posterior([2.0, 1.0], sites={"x": site([[1], [2]])})
    for array in post.values, post.weights, post["x"]:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_pickling():
    post = pickle.loads(pickle.dumps(posterior([0, 4], WEIGHTS, {"x": site([[4], [0]])})))
    assert (post.mean(), post.mean("x")) == approx((1, 3))


@pytest.mark.parametrize(
    "access",
    "values weights ess prob(1) expect(abs) mean() sd('x') quantile(0.5) as_dist() summary() "  # noqa: SIM905
    "plot() to_pandas() to_arviz() __getitem__('x')".split(),
)
def test_an_extinct_population_names_the_line(access):
    post = posterior([], extinction=Line("model.py", 12))
    assert post.log_evidence == -math.inf
    assert "model.py:12" in repr(post)
    with pytest.raises(ModelError, match=r"model\.py:12: every run has weight zero"):
        eval(f"post.{access}")


def test_importing_loads_nothing_heavy():
    script = "import sys, ppl.results; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "numba", "matplotlib", "pandas", "arviz"} & set(loaded)
