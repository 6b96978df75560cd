import dataclasses
import itertools
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from ppl import dist as d
from ppl.dist.sites import as_dist, check_proposal, observed_log_density, observed_weight
from ppl.errors import ModelError
from ppl.numerics.streams import Stream
from ppl.numerics.weights import log_of
from tests.dist.cases import COV, MEAN, THIRD


@dataclasses.dataclass
class Ramp(d.Dist[float]):
    """Density 2x / top^2, from 0 to top."""

    top: float

    def sample(self, rng):
        return self.top * math.sqrt(rng.uniform())

    def log_density(self, value):
        return math.log(2 * value / self.top**2) if 0 < value <= self.top else -math.inf


class Ordering(d.DiscreteDist[tuple]):
    def sample(self, rng):
        return (0, 1) if rng.uniform() < 0.5 else (1, 0)

    def log_density(self, value):
        return math.log(0.5) if value in self.support() else -math.inf

    def support(self):
        return [(0, 1), (1, 0)]


def score(dist, value, skip_missing=False):
    """The log likelihood, on which the two ways to observe must agree."""
    found = observed_log_density(as_dist(dist), value, skip_missing)
    assert log_of(observed_weight(as_dist(dist), value, skip_missing)) == pytest.approx(found)
    return found


CONTAINERS = [
    [1, 0, 200],
    (1.0, 0.0, 200.0),
    [np.uint8(1), False, Fraction(200)],
    *(np.array([1, 0, 200], dtype) for dtype in ("u1", "u8", "i2", "f2", "f4", "g", "O")),
    np.ma.array([1, 0, 200]),
    *(pd.Series([1, 0, 200], index=[7, 0, 3], dtype=dtype) for dtype in ("f8", "Int64", "Float32")),
]
GAPS = [
    [1, math.nan, 2],
    (1, None, 2),
    [1, pd.NA, 2],
    [1, np.ma.masked, 2],
    np.array([1, np.nan, 2], np.float32),
    np.ma.array([1, 99, 2], mask=[0, 1, 0]),
    pd.Series([1, None, 2], index=[2, 1, 0], dtype="Int64"),
    pd.Series([1, pd.NA, 2], dtype=object),
]
POISSONS = [
    d.Poisson(3),
    d.Poisson([3, 3, 3]),
    d.IID(d.Poisson(3), 3),
    d.Mixture([d.Poisson(3)] * 2),
    d.Mixture([d.Poisson([3, 3, 3])] * 2),
    d.Truncated(d.Poisson(3), 0),
    stats.poisson(3),
    stats.poisson([3, 3, 3]),
]


@pytest.mark.parametrize("data", CONTAINERS)
def test_every_container_gives_the_same_likelihood(data):
    expected = stats.poisson(3).logpmf([1, 0, 200]).sum()
    assert [score(dist, data) for dist in POISSONS] == pytest.approx([expected] * len(POISSONS))
    assert score(Ramp(300), data) == -math.inf
    assert observed_weight(d.Binomial(200, 1), data, False) == Fraction(0)


@pytest.mark.parametrize("kind", [int, float, np.uint8, np.float16, np.float64, np.array, Fraction])
def test_every_kind_of_scalar_gives_the_same_likelihood(kind):
    assert score(d.Normal(255, 1), kind(200)) == d.Normal(255, 1).log_density(200)
    assert observed_weight(d.Bernoulli(THIRD), kind(1), False) == THIRD


@pytest.mark.parametrize("data", GAPS)
def test_missing_entries_raise_or_are_left_out(data):
    for dist in POISSONS:
        with pytest.raises(ModelError, match=r"first at \[1\].*skip_missing=True"):
            score(dist, data)
        assert score(dist, data, True) == pytest.approx(stats.poisson(3).logpmf([1, 2]).sum())
    marginal = stats.multivariate_normal(MEAN[::2], COV[::2, ::2])
    assert score(d.MvNormal(MEAN, COV), data, True) == pytest.approx(marginal.logpdf([1, 2]))
    assert score(d.Normal([1, 50, 2], 1), data, True) == pytest.approx(2 * stats.norm.logpdf(0))
    assert score(Ramp(2), data, True) == pytest.approx(math.log(0.5))
    assert observed_weight(d.Binomial(2, THIRD), data, True) == Fraction(4, 81)


@pytest.mark.parametrize("gap", [None, math.nan, np.float64("nan"), pd.NA, np.ma.masked])
def test_a_missing_scalar_raises_or_weighs_one(gap):
    for dist in (d.Normal(0, 1), d.Choice("ab"), d.MvNormal(MEAN, COV), Ramp(1)):
        with pytest.raises(ModelError, match="skip_missing=True"):
            observed_log_density(dist, gap, False)
        assert score(dist, gap, True) == score(dist, [gap] * 3, True) == 0


def test_gaps_in_nested_rows():
    rows = [np.ma.array([1, 9], mask=[0, 1]), [None, 2]]
    assert score(d.Normal([[1, 0], [0, 2]], 1), rows, True) == pytest.approx(-math.log(2 * math.pi))


def test_part_of_a_composition_cannot_be_skipped():
    with pytest.raises(ModelError, match="only part"):
        score(d.Dirichlet([1, 1, 1]), [0.2, None, 0.3], True)


@pytest.mark.parametrize(
    ("dist", "value"),
    [
        (d.Normal(np.zeros(3), 1), np.zeros((3, 1))),
        (d.Normal(np.zeros((3, 1)), 1), np.zeros(3)),
        (d.Normal(np.zeros(3), 1), 0.0),
        (d.Normal(np.zeros(3), 1), [0.0]),
        (d.Bernoulli([THIRD, THIRD]), True),
        (d.MvNormal(MEAN, COV), 0.0),
        (d.MvNormal(MEAN, COV), np.zeros((3, 3))),
        (d.Mixture([d.MvNormal(MEAN, COV)]), 0.0),
        (d.IID(d.Normal(0, 1), 2), [1, 2, 3]),
        (stats.norm(np.zeros(3)), np.zeros((3, 1))),
        (stats.norm(np.zeros(3)), 0.0),
        (stats.multivariate_normal(MEAN, COV), 0.0),
    ],
)
def test_mismatched_shapes_raise(dist, value):
    for observe in (observed_log_density, observed_weight):
        with pytest.raises(ModelError, match="shape"):
            observe(as_dist(dist), value, False)


@pytest.mark.parametrize("value", ["1", ["1", 2], np.array(["1"]), {1, 2}, iter([1]), 1j])
def test_non_numbers_are_refused(value):
    with pytest.raises(ModelError, match="over numbers"):
        score(d.Normal(0, 1), value)


def test_ragged_rows_are_refused():
    with pytest.raises(ModelError, match="differ in length"):
        score(d.Normal(0, 1), [[1, 2], [3]])


def test_no_data_weighs_one():
    assert observed_weight(d.Normal(0, 1), [], False) == Fraction(1)
    assert score(d.Normal([], 1), []) == 0


def test_an_impossible_entry_outweighs_an_infinite_density():
    assert score(d.Gamma(0.5, rate=1), [0.0, -1.0]) == -math.inf


def test_values_that_are_not_numbers():
    letters = d.Choice(["ab", "c", None], [1, 2, 1])
    assert observed_weight(letters, "ab", False) == Fraction(1, 4)
    assert observed_weight(letters, None, True) == Fraction(1, 4)
    assert observed_weight(letters, ["c", None, "c"], False) == Fraction(1, 16)
    assert observed_weight(letters, pd.Series(["c", "ab"]), False) == Fraction(1, 8)
    for pair in [(0, 1), (None, None), (1, None)]:
        assert observed_weight(d.Choice([pair, (1, 1)]), pair, False) == Fraction(1, 2)
    assert score(Ordering(), (1, 0)) == math.log(0.5)


@pytest.mark.parametrize(
    "frozen",
    [
        stats.gumbel_r(1, 2),
        stats.skellam(2, 3),
        stats.norm([0, 5], 2),
        stats.multivariate_t([0, 1], df=3),
        stats.dirichlet([1, 2, 3]),
        stats.multinomial(4, [0.5, 0.5]),
        stats.wishart(3, np.eye(2)),
    ],
)
def test_frozen_scipy_distributions_draw_from_the_stream_and_score(frozen):
    dist = as_dist(frozen)
    value = dist.sample(Stream(1))
    np.testing.assert_array_equal(value, dist.sample(Stream(1)))
    expected = (getattr(frozen, "logpmf", None) or frozen.logpdf)(value)
    assert score(dist, value) == pytest.approx(np.sum(expected))


def test_discrete_scipy_distributions_list_their_support():
    assert list(as_dist(stats.binom(2, 0.5, loc=1)).support()) == [1, 2, 3]
    assert list(as_dist(stats.rv_discrete(values=([0.5, 9], [0.5, 0.5]))).support()) == [0.5, 9]
    both_ways = itertools.islice(as_dist(stats.skellam(1, 1)).support(), 4)
    assert sorted(both_ways) == [-2, -1, 0, 1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (0.5, "not a distribution"),
        (d.Normal, r"Normal\(\.\.\.\)"),
        (stats.norm, "with its parameters"),
        (stats.norm(0, -1), "invalid parameters"),
        (stats.norm(np.zeros(2), np.ones((2, 1))), "do not line up"),
    ],
)
def test_what_is_not_a_distribution_is_refused(given, message):
    with pytest.raises(ModelError, match=message):
        as_dist(given)


@pytest.mark.parametrize(
    ("dist", "proposal"),
    [
        (d.Bernoulli(0.5), d.Bernoulli(0.9)),
        (d.Bernoulli(1), d.Choice([True])),
        (d.Poisson(3), d.Geometric(0.1, start=0)),
        (d.Categorical([0.5, 0.5, 0]), d.DiscreteUniform(0, 1)),
        (d.Beta(2, 2), d.Normal(0, 1)),
        (d.Exponential(1), stats.gamma(2)),
        (Ramp(1), d.Uniform(0, 1)),
        (d.Mixture([Ramp(1), d.Beta(1, 2)]), d.Uniform(0, 1)),
        (d.IID(Ramp(1), 2), d.Beta([1, 2], 1)),
        (d.Dirichlet([1, 1]), d.Dirichlet([2, 3])),
        (d.Normal(MEAN, 1), d.MvNormal(MEAN, COV)),
    ],
)
def test_a_covering_proposal_is_accepted(dist, proposal):
    assert check_proposal(dist, as_dist(proposal)) is None


@pytest.mark.parametrize(
    ("dist", "proposal"),
    [
        (d.Bernoulli(0.5), d.Bernoulli(1)),
        (d.Choice("abc"), d.Choice("ab")),
        (d.DiscreteUniform(0, 2), d.Categorical([0.5, 0, 0.5])),
        (d.Poisson(3), d.Binomial(10**6, 0.1)),
        (d.Poisson(3), d.Choice(range(500))),
        (d.Poisson(3), d.Geometric(0.1, start=1)),
        (d.Poisson(3), d.Normal(3, 1)),
        (d.Normal(3, 1), d.Poisson(3)),
        (d.Normal(0, 1), d.Exponential(1)),
        (d.Normal(0, 1), d.Truncated(d.Normal(0, 1), high=9)),
        (d.Normal(0, 1), stats.expon()),
        (d.Normal(0, 1), d.Normal([0, 0], 1)),
        (d.Uniform([0, 1], 2), d.Uniform([1, 0], 2)),
        (d.IID(d.Normal(0, 1), 2), d.Exponential([1, 1])),
        (d.MvNormal(MEAN, COV), d.IID(d.Exponential(1), 3)),
        (d.Dirichlet([1, 1]), d.Uniform([0, 0], 1)),
    ],
)
def test_a_proposal_with_a_gap_is_refused(dist, proposal):
    with pytest.raises(ModelError, match="does not cover"):
        check_proposal(dist, as_dist(proposal))
