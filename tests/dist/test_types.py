import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# Strict mypy reports an ignore that is not needed, so each marks a line that must be rejected.
PROGRAM = """
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, TypeVar, assert_type

import numpy as np

from ppl.dist import *
from ppl.numerics.arrays import Floats, Ints

A = TypeVar("A")

def observe(dist: Dist[A], value: A) -> None: ...
def draw(dist: Dist[A]) -> A: raise ValueError
def choose(dist: DiscreteDist[A]) -> A: raise ValueError

def uses(xs: Floats, ks: Ints, listed: Sequence[float]) -> None:
    assert_type(draw(Normal(0, Fraction(1, 2))), float)
    assert_type(draw(Gamma(np.float64(2), rate=1)), float)
    assert_type(draw(Normal(ks, 1)), Floats)
    assert_type(draw(Normal([1.0, 2.0], 1)), Any)
    assert_type(choose(Bernoulli(Fraction(1, 2))), bool)
    assert_type(choose(Poisson(xs)), Ints)
    assert_type(choose(Choice(["a"], [Fraction(1)])), str)
    assert_type(choose(Truncated(Poisson(1), low=1)), int)
    assert_type(draw(Truncated(Normal(0, 1), low=1)), float)
    assert_type(choose(Mixture([Poisson(1), Binomial(2, 0.5)])), int)
    assert_type(draw(Mixture([Normal(0, 1), Cauchy(0, 1)], [1, 2])), float)
    assert_type(draw(MvNormal([0, 0], [[1, 0], [0, 1]])), Floats)
    choose(IID(Bernoulli(0.5), 3))
    observe(Normal(0, 1), 3)
    observe(Normal(xs, 1), xs)
    observe(Normal(listed, 1), listed)
    observe(Normal(0, 1), "x")  # type: ignore[misc]
    choose(Normal(0, 1))  # type: ignore[arg-type]
    choose(IID(Normal(0, 1), 3))  # type: ignore[arg-type]
    Normal("x", 1)  # type: ignore
    Gamma(1, 2)  # type: ignore[call-arg]
"""


def test_mypy_infers_the_type_of_values():
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "-c", PROGRAM]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
