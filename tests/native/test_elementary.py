"""Our own exp, log and normal quantile, against the standard library's."""

import math

import numpy as np
import pytest

from ppl import infer, model, score
from ppl.numerics.streams import normal_quantile

RNG = np.random.default_rng(0)
EDGES = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    math.inf,
    -math.inf,
    math.nan,
    5e-324,
    2.2250738585072014e-308,
    1.7976931348623157e308,
]
EVERYWHERE = np.concatenate(
    [
        np.exp(RNG.uniform(-745, 709, 20_000)),
        RNG.uniform(0.5, 2, 20_000),
        1 + RNG.normal(0, 1e-9, 2_000),
    ]
)


@model
def mapped(function, xs):
    yield from score(1)
    return np.array([function(x) for x in xs])


def compiled(function, xs):
    return infer.importance(mapped(function, xs), 1, backend="native").values[0]


@pytest.mark.parametrize(
    ("function", "xs"),
    [
        (np.exp, np.concatenate([RNG.uniform(-750, 712, 20_000), RNG.normal(0, 1, 20_000), EDGES])),
        (np.log, np.concatenate([EVERYWHERE, EDGES])),
        (np.log1p, np.concatenate([EVERYWHERE, EVERYWHERE - 1, -EVERYWHERE, EDGES])),
    ],
    ids=["exp", "log", "log1p"],
)
def test_within_two_units_in_the_last_place(function, xs):
    with np.errstate(all="ignore"):
        expected = function(xs.astype(np.longdouble)).astype(float)
    found, finite = compiled(function, xs), np.isfinite(expected)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    np.testing.assert_array_max_ulp(found[finite], expected[finite], 2)


def test_lgamma():
    xs = np.concatenate(
        [EVERYWHERE[EVERYWHERE < 1e305], np.arange(1.0, 200), [-0.5, -7.3, math.inf]]
    )
    np.testing.assert_allclose(compiled(math.lgamma, xs), list(map(math.lgamma, xs)), 2e-15, 3e-14)


def test_the_log_of_an_exponential_that_left_the_range():
    xs = np.array([-800.0, -720.0, -3.0, 705.0, 800.0, math.nan])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(
            compiled(lambda x: np.log(np.exp(x)), xs), np.log(np.exp(xs)), 1e-15
        )


def test_the_normal_quantile_in_its_three_ranges():
    tail = np.exp(RNG.uniform(math.log(2**-53), 0, 10_000)) / 2
    ps = np.concatenate([RNG.uniform(size=10_000), tail, 1 - tail - 2**-53, [0.5, 0.075, 0.925]])
    np.testing.assert_allclose(compiled(normal_quantile, ps), list(map(normal_quantile, ps)), 1e-14)
