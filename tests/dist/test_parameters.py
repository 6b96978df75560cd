import inspect
import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from ppl import dist as d
from ppl.dist.base import Elementwise
from ppl.errors import ModelError
from ppl.numerics.streams import Stream
from tests.dist import cases

ONE_OF_EACH = {case.family: case for case in cases.SCALAR if issubclass(case.family, Elementwise)}
THIRD = cases.THIRD


@pytest.mark.parametrize("case", ONE_OF_EACH.values(), ids=str)
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_nan_and_infinite_parameters_are_named(case, bad):
    for name, good in case.parameters.items():
        with pytest.raises(ModelError, match=f"{name} must be .* it is {bad}"):
            case.family(**case.parameters | {name: bad})
        with pytest.raises(ModelError, match=rf"{name}\[1\] is {bad}"):
            case.family(**case.parameters | {name: [good, bad]})
        unchecked = case.build()
        setattr(unchecked, name, bad)
        assert not unchecked.valid()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: d.Normal(0, 0), "sd must be finite and greater than 0, but it is 0"),
        (lambda: d.Normal("1", 1), "mean must be a number"),
        (lambda: d.Normal(None, 1), "mean must be a number"),
        (lambda: d.Normal([1, None], 1), "missing entries"),
        (lambda: d.Normal(np.ma.array([1, 2], mask=[0, 1]), 1), "missing entries"),
        (lambda: d.Normal(d.Normal(0, 1), 1), "yield from sample"),
        (lambda: d.Normal(np.zeros(3), np.ones((3, 1))), r"\(3,\) and sd has shape \(3, 1\)"),
        (lambda: d.Normal(np.zeros(3), [1]), "do not line up"),
        (lambda: d.Bernoulli(Fraction(4, 3)), "between 0 and 1, but it is 4/3"),
        (lambda: d.Binomial(2.5, 0.5), "n must be a whole number"),
        (lambda: d.Uniform(1, 1), "low below high"),
        (lambda: d.Uniform([0, 2], 1), "low below high"),
        (lambda: d.DiscreteUniform(2, 1), "low <= high"),
        (lambda: d.Gamma(1), "exactly one of rate= and scale="),
        (lambda: d.Gamma(1, rate=1, scale=1), "exactly one"),
        (lambda: d.NegativeBinomial(successes=1, mean=1), "either successes= and p="),
        (lambda: d.Geometric(0, start=0), "greater than 0"),
        (lambda: d.Categorical([1, 2]), "sum to 3"),
        (lambda: d.Categorical([THIRD, THIRD, THIRD + Fraction(1, 10**9)]), "must sum to 1"),
        (lambda: d.Categorical([1.5, -0.5]), r"probs\[1\] is -0.5"),
        (lambda: d.Categorical(np.eye(2)), "1-D"),
        (lambda: d.Choice([]), "empty"),
        (lambda: d.Choice({"a": 0.1, "b": 0.9}), "must be a sequence"),
        (lambda: d.Choice("ab", [1]), "2 values but 1 weights"),
        (lambda: d.Choice("ab", [0, 0]), "sum to 0"),
        (lambda: d.MvNormal([0, 0], [1, 1]), r"shape \(2, 2\)"),
        (lambda: d.MvNormal([0, 0], [[1, 0], [0.5, 1]]), "symmetric"),
        (lambda: d.MvNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: d.Dirichlet([1, 0]), r"concentration\[1\] is 0"),
        (lambda: d.Multinomial(3, [0.5, 0.4]), "sum to 0.9"),
        (lambda: d.IID(d.Normal(0, 1), -1), "size must be"),
        (lambda: d.IID(d.Normal([0, 1], 1), 2), "over scalars"),
        (lambda: d.Mixture([d.Choice([0.0]), d.Normal(0, 1)]), "all discrete or all continuous"),
        (lambda: d.Mixture([d.Normal([0, 1], 1), d.Normal(0, 1)]), "shapes"),
        (lambda: d.Truncated(d.Normal(0, 1), 1, 0), "no mass"),
        (lambda: d.Truncated(d.Normal(0, 1), 0, 1e-14), "too little"),
        (lambda: d.Truncated(d.Normal(0, 1), math.nan), "low must be a number"),
        (lambda: d.Truncated(d.Exponential(1), high=0), "no mass"),
        (lambda: d.Truncated(d.Poisson(1), 1.2, 1.8), "no mass"),
        (lambda: d.Truncated(d.VonMises(0, 1), 0), "cannot restrict"),
        (lambda: d.Truncated(d.Normal([0, 1], 1), 0), "cannot restrict"),
    ],
)
def test_invalid_parameters_raise_at_the_users_line(build, message):
    with pytest.raises(ModelError, match=message) as raised:
        build()
    assert raised.value.line == (__file__, build.__code__.co_firstlineno)


def test_narrow_dtypes_do_not_wrap_or_round():
    expected = d.Binomial(255, 0.5).log_density(100)
    assert d.Binomial(np.uint8(255), np.float32(0.5)).log_density(100) == expected
    assert d.Binomial(np.array([255], np.uint8), 0.5).log_density([100]) == pytest.approx(expected)
    assert d.Bernoulli(np.float64(1)).sample(Stream(1)) is True
    assert type(d.Binomial(3.0, 0.5).sample(Stream(1))) is int


def test_a_series_is_read_by_position():
    assert d.Normal(pd.Series([1.0, 2.0], index=[1, 0]), 1) == d.Normal([1.0, 2.0], 1)


def test_later_changes_to_a_parameter_do_not_reach_the_distribution():
    urn, means = ["red"], np.zeros(2)
    choice, normal = d.Choice(urn), d.Normal(means, 1)
    urn.append("blue")
    means += 1
    assert (choice, normal) == (d.Choice(["red"]), d.Normal([0, 0], 1))


def test_a_family_cannot_be_subclassed():
    with pytest.raises(TypeError, match="Subclass Dist"):
        type("Shifted", (d.Normal,), {})


def test_the_generated_check_has_source_for_the_compiler():
    assert "self.sd" in inspect.getsource(d.Normal.valid)


def test_importing_loads_neither_scipy_nor_numba():
    code = "import sys, ppl.dist.sites; print({'scipy', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
