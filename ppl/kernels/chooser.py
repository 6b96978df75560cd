"""A kernel's own randomness and logarithms: floats from a stream, or exact branching.

Kernels call the functions, which compiled code replaces with its own.
"""

import math
from typing import Any

from ppl.numerics.streams import Rng


class Chooser:
    """Chooses at random. `ppl.kernels.exact` has one that takes every branch in turn."""

    def __init__(self, rng: Rng) -> None:
        self.rng = rng

    def draw(self, dist: Any) -> Any:
        return dist.sample(self.rng)

    def log_density(self, dist: Any, value: Any) -> Any:
        return dist.log_density(value)

    def uniform(self) -> float:
        return self.rng.uniform()

    def position(self) -> Any:
        return self.rng.uniform()

    def below(self, count: int) -> int:
        return int(self.rng.uniform() * count)

    def flip(self, chance: Any) -> bool:
        return bool(self.rng.uniform() < chance)

    def accept(self, log_ratio: Any) -> bool:
        return bool(log_ratio >= 0.0 or math.log(self.rng.uniform()) < log_ratio)

    def log(self, number: Any) -> Any:
        return math.log(number) if number > 0 else -math.inf

    def exp(self, log_number: Any) -> Any:
        return math.exp(log_number)


def uniform(chooser: Chooser) -> float:
    """In (0, 1). It has no exact form."""
    return chooser.uniform()


def position(chooser: Chooser) -> Any:
    """A uniform that is only shifted, scaled, rounded and compared, so it has an exact form."""
    return chooser.position()


def below(chooser: Chooser, count: int) -> int:
    """One of 0 to count - 1, each equally likely."""
    return chooser.below(count)


def flip(chooser: Chooser, chance: Any) -> bool:
    return chooser.flip(chance)


def accept(chooser: Chooser, log_ratio: Any) -> bool:
    """True with probability min(1, exp(log_ratio)), and never for NaN."""
    return chooser.accept(log_ratio)


def log(chooser: Chooser, number: Any) -> Any:
    """As the table holds logarithms, so that they can be added to its own."""
    return chooser.log(number)


def exp(chooser: Chooser, log_number: Any) -> Any:
    return chooser.exp(log_number)


def normal(chooser: Chooser) -> float:
    radius = math.sqrt(-2.0 * math.log(uniform(chooser)))
    return radius * math.cos(2.0 * math.pi * uniform(chooser))


def pick(chooser: Chooser, weights: Any, count: int) -> int:
    """An index in proportion to the first `count` weights, of which one must be positive."""
    chosen, total = 0, weights[0]
    for index in range(1, count):
        total = total + weights[index]
        if weights[index] > 0 and flip(chooser, weights[index] / total):
            chosen = index
    return chosen
