import math

import numpy as np
import pytest
from scipy import stats

from ppl import dist as d
from ppl.dist.base import Elementwise
from ppl.numerics.streams import Rng, Stream
from tests.dist import cases

# About a hundred tests share this level, so a correct sampler fails one seed in a hundred.
LEVEL = 1e-4


def draws(dist, count, seed=1):
    rng = Stream.from_seed(seed)
    return [dist.sample(rng) for _ in range(count)]


def size_for(case):
    return 1000 if case.family is d.Truncated else 10_000


def count_fit(values, twin):
    """The p-value of a chi-squared test, on cells cut at quantiles of the draws."""
    edges = np.unique(np.quantile(values, np.linspace(0.005, 0.995, 40), method="lower"))
    edges = edges[twin.cdf(edges) < 1 - 1e-9]
    expected = np.diff([0, *twin.cdf(edges), 1]) * len(values)
    found = np.bincount(np.searchsorted(edges, values), minlength=len(expected))
    return stats.chisquare(found, expected).pvalue if len(edges) else 1.0


@pytest.mark.parametrize("case", cases.CONTINUOUS, ids=str)
def test_continuous_draws_fit(case):
    dist = case.build()
    values = draws(dist, size_for(case))
    assert {type(value) for value in values} == {float}
    assert stats.kstest(values, case.twin.cdf).pvalue > LEVEL
    assert np.isfinite(dist.log_densities(np.array(values))).all()
    low, high = dist.bounds()
    assert low <= min(values) <= max(values) <= high


@pytest.mark.parametrize("case", cases.DISCRETE, ids=str)
def test_discrete_draws_fit(case):
    dist = case.build()
    values = draws(dist, size_for(case))
    assert {type(value) for value in values} == {bool if case.family is d.Bernoulli else int}
    assert count_fit(np.array(values, dtype=int), case.twin) > LEVEL
    assert np.isfinite(dist.log_densities(np.array(values))).all()


def test_the_fit_test_notices_a_small_error():
    assert count_fit(np.array(draws(d.Poisson(20.4), 10_000)), stats.poisson(20)) < LEVEL


@pytest.mark.parametrize(
    ("dist", "mean", "sd"),
    [(d.Poisson(1e14), 1e14, 1e7), (d.Binomial(4 * 10**14, 0.5), 2e14, 1e7)],
    ids=repr,
)
def test_huge_counts_are_drawn_in_constant_time(dist, mean, sd):
    assert stats.kstest(draws(dist, 5000), stats.norm(mean, sd).cdf).pvalue > LEVEL


def test_a_wide_discrete_uniform_is_unbiased():
    values = np.array(draws(d.DiscreteUniform(0, 3 * 2**50 - 1), 6000))
    assert stats.chisquare(np.bincount(values % 3)).pvalue > LEVEL


def test_von_mises_wraps_around_the_circle():
    offsets = (np.array(draws(d.VonMises(3, 1), 5000)) - 3 + math.pi) % (2 * math.pi) - math.pi
    assert stats.kstest(offsets, stats.vonmises(1).cdf).pvalue > LEVEL


def test_mv_normal_draws_whiten_to_independent_normals():
    offsets = np.array(draws(d.MvNormal(cases.MEAN, cases.COV), 4000)) - cases.MEAN
    distances = np.einsum("ni,ij,nj->n", offsets, np.linalg.inv(cases.COV), offsets)
    assert stats.kstest(distances, stats.chi2(3).cdf).pvalue > LEVEL
    assert stats.kstest(offsets.sum(1), stats.norm(0, cases.COV.sum() ** 0.5).cdf).pvalue > LEVEL


def test_dirichlet_and_multinomial_have_the_right_marginals():
    shares = np.array(draws(d.Dirichlet([0.5, 2, 1]), 4000))
    for column, shape in zip(shares.T, [0.5, 2, 1]):
        assert stats.kstest(column, stats.beta(shape, 3.5 - shape).cdf).pvalue > LEVEL
    counts = np.array(draws(d.Multinomial(90, [0.1, 0.6, 0.3, 0.0]), 4000))
    assert (counts.sum(1) == 90).all()
    assert not counts[:, 3].any()
    for column, p in zip(counts.T, [0.1, 0.6, 0.3]):
        assert count_fit(column, stats.binom(90, p)) > LEVEL


@pytest.mark.parametrize(
    "dist",
    [
        d.Beta(0.001, 0.003),
        d.Gamma(0.001, rate=1),
        d.Gamma(1e-300, scale=1e-5),
        d.InverseGamma(0.001, scale=0.001),
        d.Weibull(0.001, scale=1),
        d.LogNormal(log_mean=0, log_sd=1000),
        d.StudentT(0.001, 0, 1),
        d.Dirichlet([0.001, 0.003, 1e-5]),
        d.BetaBinomial(5, 0.001, 0.003),
        d.NegativeBinomial(mean=5, concentration=0.001),
        d.Truncated(d.Gamma(0.001, rate=1), high=1e-10),
        d.Truncated(d.Beta(0.001, 0.1), low=0.5),
    ],
    ids=repr,
)
def test_tiny_shapes_draw_values_of_finite_density(dist):
    assert all(math.isfinite(dist.log_density(value)) for value in draws(dist, 1000))


def test_underflows_are_not_redrawn():
    count = 10_000
    assert np.mean(draws(d.Beta(0.001, 0.003), count)) == pytest.approx(
        0.25, abs=4 * math.sqrt(0.25 * 0.75 / count)
    )
    tiny = sum(value < 1e-300 for value in draws(d.Gamma(0.001, rate=1), count))
    assert stats.binomtest(tiny, count, stats.gamma(0.001).cdf(1e-300)).pvalue > LEVEL


@pytest.mark.parametrize("case", cases.SCALAR, ids=str)
@pytest.mark.parametrize("extreme", [2.0**-53, 1 - 2.0**-53])
def test_the_most_extreme_uniforms_draw_possible_values(case, extreme):
    stream, first = Stream.from_seed(1), [extreme]
    dist = case.build()
    value = dist.sample(Rng(lambda: first.pop() if first else stream.uniform()))
    assert math.isfinite(dist.log_density(value))


@pytest.mark.parametrize(
    "case", [case for case in cases.SCALAR if issubclass(case.family, Elementwise)], ids=str
)
def test_array_draws_follow_the_scalar_stream(case):
    expected = np.array(draws(case.build(), 6))
    name, value = next(iter(case.parameters.items()))
    (grid,) = draws(case.family(**case.parameters | {name: [[value] * 3] * 2}), 1)
    (vector,) = draws(d.IID(case.build(), 6), 1)
    np.testing.assert_array_equal(grid, expected.reshape(2, 3), strict=True)
    np.testing.assert_array_equal(vector, expected, strict=True)


def test_array_draws_are_in_c_order():
    (grid,) = draws(d.Normal(np.asfortranarray([[0, 10], [20, 30]]), [1, 2]), 1)
    noise = np.reshape(draws(d.Normal(0, 1), 4), (2, 2))
    np.testing.assert_allclose(grid, [[0, 10], [20, 30]] + noise * [1, 2])


@pytest.mark.parametrize(
    "case", [case for case in cases.ALL if hasattr(case.family.sample, "native_form")], ids=str
)
def test_native_forms_agree_with_the_methods_that_they_replace(case):
    dist, rng = case.build(), Stream.from_seed(1)
    for value in draws(dist, 100):
        np.testing.assert_array_equal(dist.sample.native_form(dist, rng), value, strict=True)
    for point in case.points:
        assert dist.log_density.native_form(dist, point) == pytest.approx(dist.log_density(point))
