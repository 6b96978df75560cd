"""Finite measures and their laws."""

import copy
import dataclasses
import math
import pickle
from fractions import Fraction as F

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppl import Mass, ModelError
from ppl.numerics.weights import LogFloat
from tests.stack.builders import quick

points = st.integers(0, 2)
weights = st.builds(F, st.integers(0, 4), st.integers(1, 3))
masses = st.dictionaries(points, weights).map(Mass)
kernels = st.tuples(masses, masses, masses).map(lambda table: table.__getitem__)
maps = st.tuples(points, points, points).map(lambda table: table.__getitem__)
COIN = Mass({False: F(1, 2), True: F(1, 2)})


@quick(40)
@given(points, masses, kernels, kernels)
def test_monad_laws(x, mu, k, h):
    assert Mass.dirac(x).bind(k) == k(x)
    assert mu.bind(Mass.dirac) == mu
    assert mu.bind(k).bind(h) == mu.bind(Mass.compose(k, h))


@quick(40)
@given(masses, maps, maps)
def test_pushforward(mu, g, h):
    assert mu.map(lambda x: x) == mu
    assert mu.map(g).map(h) == mu.map(lambda x: h(g(x)))
    assert mu.map(g) == mu.bind(lambda x: Mass.dirac(g(x)))
    assert mu.map(g).total == mu.total
    assert mu.map(g).integral(h) == mu.integral(lambda x: h(g(x)))


@quick(40)
@given(masses, masses, kernels, maps, weights, weights)
def test_integrals_of_binds_mixtures_and_products(mu, nu, k, f, p, q):
    assert mu.bind(k).integral(f) == mu.integral(lambda x: k(x).integral(f))
    assert Mass.mixture([(p, mu), (q, nu)]).integral(f) == p * mu.integral(f) + q * nu.integral(f)
    joint = mu.product(nu).integral(lambda pair: f(pair[0]) ** pair[1])
    assert joint == mu.integral(lambda x: nu.integral(lambda y: f(x) ** y))
    assert joint == nu.integral(lambda y: mu.integral(lambda x: f(x) ** y))
    assert mu.product(Mass.dirac("*")).map(lambda pair: pair[0]) == mu


@quick(40)
@given(masses, masses, kernels)
def test_the_pointwise_order(mu, nu, k):
    assert Mass() <= mu <= mu + nu
    assert (mu < mu + nu) == (mu + nu > mu) == bool(nu)
    assert mu.bind(k) <= (mu + nu).bind(k)
    assert (mu <= nu <= mu) == (mu == nu)


def test_two_measures_need_not_be_comparable():
    assert not Mass.dirac(0) <= Mass.dirac(1)
    assert not Mass.dirac(0) >= Mass.dirac(1)


def test_xor_of_two_coins_and_its_negation():
    xor = COIN.product(COIN).map(lambda pair: pair[0] != pair[1])
    assert xor == xor.map(lambda x: not x) == {False: F(1, 2), True: F(1, 2)}
    assert xor.expect(int) == F(1, 2)


def test_associativity_by_hand():
    mu = Mass({"a": F(1, 3), "b": F(2, 3)})
    k = {"a": Mass.dirac("c"), "b": Mass({"c": F(1, 2), "d": F(1, 2)})}.get
    h = {"c": Mass.dirac(0), "d": Mass.dirac(1)}.get
    assert mu.bind(k).bind(h) == mu.bind(Mass.compose(k, h)) == {0: F(2, 3), 1: F(1, 3)}


def test_an_increasing_chain_whose_limit_has_mass_one_half():
    chain = [Mass((n, F(1, 2 ** (n + 2))) for n in range(m)) for m in range(30)]
    for m in range(1, 30):
        assert chain[m - 1] < chain[m]
        assert chain[m].total == F(1, 2) - F(1, 2 ** (m + 1))
        assert chain[m].integral(lambda n: n) == F(1, 2) - F(m + 1, 2 ** (m + 1))


def test_normalising():
    scored = Mass({True: F(3, 2), False: F(1, 2)})
    assert scored.normalised() == {True: F(3, 4), False: F(1, 4)}
    assert (scored.total, scored.integral(int), scored.expect(int)) == (2, F(3, 2), F(3, 4))
    with pytest.raises(ValueError, match="total is zero"):
        Mass({1: 0}).normalised()


def test_extreme_log_weights():
    tiny = Mass({0: LogFloat(-100_000), 1: LogFloat(-100_001)})
    assert float(tiny.normalised()[0]) == pytest.approx(0.731059, abs=1e-6)
    assert tiny.expect(lambda x: np.array([x, 2])) == pytest.approx([0.268941, 2], abs=1e-6)
    equal = Mass({0: LogFloat(-1e17), 1: LogFloat(-1e17)}).normalised()
    assert [float(weight) for weight in equal.values()] == pytest.approx([0.5, 0.5])


def test_isclose_allows_only_rounding():
    rounded = Mass([(0, 0.1), (0, 0.2)])
    assert rounded.isclose(Mass({0: F(3, 10)}))
    assert not rounded.isclose(Mass({0: 0.300001}))
    assert not rounded.isclose(Mass({0: 0.3, 1: 1e-300}))


def test_it_is_a_mapping_without_zeros():
    table = Mass([("a", 1), ("b", 0), ("a", F(1, 2))])
    assert table == {"a": F(3, 2)} == dict(table)
    assert {"a": 1.5, "b": 0} == table != {"a": 1}
    assert ("b" in table, table.weight("b"), len(table)) == (False, 0, 1)
    assert repr(table) == "Mass({'a': 3/2})"
    with pytest.raises(KeyError):
        table["b"]


@pytest.mark.parametrize("weight", [-1, math.nan, math.inf, None])
def test_a_bad_weight_is_refused(weight):
    with pytest.raises(ModelError, match="a weight must be"):
        Mass({0: weight})


@dataclasses.dataclass
class Box:
    contents: object


class Equatable:
    def __init__(self, x):
        self.x = x

    def __eq__(self, other):
        return self.x == other.x


@pytest.mark.parametrize(
    "make",
    [
        lambda x: [x],
        lambda x: {"k": [x]},
        lambda x: {x},
        lambda x: (0, [x]),
        lambda x: np.array([[x, math.nan]]),
        lambda x: Box(np.array([x, x])),
        lambda x: Mass.dirac([x]),
        lambda x: pd.Series([x, x]),
        lambda x: float("nan") if x == 1 else 0.0,
        LogFloat,
        Equatable,
    ],
)
def test_unhashable_values_merge_when_equal(make):
    table = Mass([(make(1), 1), (make(2), 5), (make(1), 2)])
    for same in (table, copy.deepcopy(table), pickle.loads(pickle.dumps(table))):
        assert (len(same), same[make(1)], same[make(2)]) == (2, 3, 5)
        assert same == table


def test_containers_of_different_kinds_stay_apart():
    values = [[1], (1,), {1}, {1: 1}, np.array([1]), np.array([[1]]), Box(1), 1]
    assert len(Mass((value, 1) for value in values)) == len(values)
