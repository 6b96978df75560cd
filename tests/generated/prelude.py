"""The names that generated programs use."""

# ruff: noqa: F401

import dataclasses
import functools
import itertools
import math
from collections import Counter, defaultdict, deque
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ppl import condition, factor, model, observe, record, sample, score
from ppl.dist import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Choice,
    DiscreteUniform,
    Exponential,
    Gamma,
    Normal,
    Poisson,
    Uniform,
)

SCALE = 0.75
TABLE = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.5]])


class Point(NamedTuple):
    count: int
    size: float


@dataclasses.dataclass
class Box:
    value: int
    items: list

    def add(self, amount):
        self.value += amount
        return self.value

    @model
    def shake(self, amount):
        if (yield from sample(Bernoulli(Fraction(1, 4)))):
            self.items.append(amount)
        return self.add(1)


def clamp(value, low=-2.0, high=2.0):
    if value < low:
        return low
    return high if value > high else value


def split(number):
    return number // 2, number % 2


def triangle(number):
    total = 0
    for step in range(number % 4):
        total += step
    return total


def bump(array, amount):
    array[0] += amount
