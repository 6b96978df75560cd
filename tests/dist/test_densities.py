import copy
import itertools
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from scipy import special as scipy_special
from scipy import stats

from ppl import dist as d
from ppl.dist.base import Elementwise
from ppl.numerics import special
from ppl.numerics.weights import log_of
from tests.dist import cases

ELEMENTWISE = [case for case in cases.SCALAR if issubclass(case.family, Elementwise)]
WITH_TAILS = [case for case in ELEMENTWISE if case.family.log_tails is not Elementwise.log_tails]
HALF = Fraction(1, 2)


def close(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-8)


@pytest.mark.parametrize("case", cases.ALL, ids=str)
def test_density_matches_scipy(case):
    dist = case.build()
    assert [dist.log_density(x) for x in case.points] == close(
        list(map(case.expected, case.points))
    )


@pytest.mark.parametrize("case", cases.SCALAR, ids=str)
def test_an_array_of_values_is_scored_like_each_value(case):
    dist = case.build()
    each = [dist.log_density(point) for point in case.points]
    assert dist.log_densities(np.array(case.points)).tolist() == close(each)


@pytest.mark.parametrize("case", ELEMENTWISE, ids=str)
def test_array_parameters_are_scored_like_scalars(case):
    for name, value in case.parameters.items():
        pair = case.family(**case.parameters | {name: [value, value]})
        doubled = [2 * case.build().log_density(point) for point in case.points]
        assert [pair.log_density([point, point]) for point in case.points] == close(doubled)


@pytest.mark.parametrize("case", WITH_TAILS, ids=str)
def test_tails_match_scipy(case):
    dist = case.build()
    low, high = dist.bounds()
    for point in case.points:
        if low <= point < high and math.isfinite(point) and dist.contains(point):
            with np.errstate(all="ignore"):
                expected = case.twin.cdf(point), case.twin.sf(point)
            for found, tail in zip(dist.log_tails(point), expected):
                if tail > 1e-300:
                    assert found == pytest.approx(math.log(tail), rel=1e-6, abs=1e-6), point
                else:
                    assert found < -690


@pytest.mark.parametrize("case", cases.DISCRETE, ids=str)
def test_support_lists_distinct_possible_values_and_soon_holds_the_mass(case):
    dist = case.build()
    values = list(itertools.islice(dist.support(), 12_000 if "000" in str(case) else 1000))
    assert len(set(values)) == len(values)
    scores = np.array([dist.log_density(value) for value in values])
    assert scores.min() > -math.inf
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-7)
    assert [log_of(dist.mass(x)) for x in case.points] == close(
        list(map(case.expected, case.points))
    )


@pytest.mark.parametrize(
    "dist",
    [
        d.Bernoulli(cases.THIRD),
        d.Bernoulli([cases.THIRD, HALF, 1]),
        d.Binomial(70, cases.THIRD),
        d.BetaBinomial(6, HALF, 3),
        d.DiscreteUniform(-2, 4),
        d.Poisson(0),
        d.Categorical([HALF, 0, HALF]),
        d.Choice("abca", [1, 2, HALF, 4]),
        d.Choice([[1], {"a": np.ones(2)}, [1], np.arange(2)]),
        d.Multinomial(4, [HALF, 0, cases.THIRD, Fraction(1, 6), 0]),
        d.IID(d.Choice(["a", 1], [1, 2]), 3),
        d.IID(d.Bernoulli(HALF), 0),
        d.Mixture([d.Binomial(3, HALF), d.Choice([3, 9])], [1, 2]),
        d.Truncated(d.Geometric(HALF, start=0), 1.5, 6.5),
        d.Truncated(d.NegativeBinomial(mean=3, concentration=2), high=4),
    ],
    ids=repr,
)
def test_rational_masses_sum_to_exactly_one(dist):
    masses = [dist.mass(value) for value in dist.support()]
    assert {type(mass) for mass in masses} == {Fraction}
    assert sum(masses) == 1


def test_an_endless_truncation_has_rational_mass():
    assert d.Truncated(d.Geometric(HALF, start=0), low=3).mass(4) == Fraction(1, 4)


def test_a_product_of_endless_supports_reaches_every_vector_once():
    found = [tuple(v) for v in itertools.islice(d.Poisson([1, 0, 2]).support(), 100)]
    assert sorted(found) == list(itertools.product(range(10), [0], range(10)))


def test_huge_counts_keep_their_precision():
    assert d.Poisson(1e15).log_density(10**15) == close(stats.norm(0, 1e15**0.5).logpdf(0))
    n = 4 * 10**14
    assert d.Binomial(n, 0.5).log_density(n // 2 + 10**7) == close(stats.norm(0, 1e7).logpdf(1e7))


def test_truncation_where_the_tail_underflows():
    assert d.Truncated(d.Exponential(2), low=5000).log_density(5001) == close(math.log(2) - 2)
    far = d.Truncated(d.Gamma(2, rate=1), low=5000)
    assert far.log_density(5001) == close(-1)


@pytest.mark.parametrize("x", [0.0, 1e-3, 5.0, 24.9, 25.0, 1e4, 1e300])
def test_bessel_series_matches_scipy(x):
    assert special.log_scaled_bessel(x) == pytest.approx(math.log(scipy_special.i0e(x)), abs=1e-13)


def test_values_off_the_simplex_or_the_circle_are_impossible():
    for value in ([0.5, 0.6], [1.5, -0.5]):
        assert d.Dirichlet([1, 1]).log_density(value) == -math.inf
    assert d.VonMises(0, 1).log_density(4.0) == -math.inf


@pytest.mark.parametrize("case", cases.ALL, ids=str)
def test_equality_survives_rebuilding_copying_and_pickling(case):
    dist = case.build()
    assert dist.valid()
    for other in (case.build(), copy.deepcopy(dist), pickle.loads(pickle.dumps(dist))):
        assert other == dist
        assert hash(other) == hash(dist)


def test_different_distributions_are_unequal():
    dists = [case.build() for case in cases.ALL]
    dists += [d.Choice([1]), d.Choice([True]), d.Gamma(2, rate=3), d.Gamma(2, scale=3)]
    assert len(set(dists)) == len(dists)
