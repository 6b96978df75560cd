"""Run a kernel's own code once for each way that its choices can go, with rational chances."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import total_ordering
from itertools import islice
from numbers import Rational
from typing import Any, TypeVar

import attrs

from ppl.dist.base import DiscreteDist
from ppl.errors import ModelError
from ppl.kernels.chooser import Chooser
from ppl.numerics.integration import undecided_uniform

A = TypeVar("A")

_MOST_VALUES = 1_000
_MOST_BRANCHINGS = 500


def rational(number: Any) -> Fraction:
    if not isinstance(number, Rational):
        raise ModelError(
            f"an exact check needs rational weights, but this one is the float {number}. Write "
            "each probability and score as an int or a Fraction, such as Fraction(3, 10) for 0.3, "
            "and use score() in place of factor() or a density."
        )
    return Fraction(number)


@total_ordering
@attrs.frozen(eq=False)
class ExactLog:
    """The logarithm of a positive Fraction. It mixes with the floats 0 and -inf only."""

    of: Fraction

    def __add__(self, other: Any) -> Any:
        return log_of(self.of * exp_of(other))

    __radd__ = __add__

    def __neg__(self) -> "ExactLog":
        return ExactLog(1 / self.of)

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __eq__(self, other: object) -> bool:
        return self.of == exp_of(other)

    def __lt__(self, other: Any) -> bool:
        return bool(
            other == math.inf if isinstance(other, float) and other else self.of < exp_of(other)
        )


def log_of(number: Any) -> Any:
    return ExactLog(rational(number)) if number else -math.inf


def exp_of(log_number: Any) -> Fraction:
    if isinstance(log_number, ExactLog):
        return log_number.of
    return (
        Fraction(log_number == 0) if log_number in (0, -math.inf) else rational(float(log_number))
    )


class ExactChooser(Chooser):
    """Follows a given path of branches, and then takes the first at each new branching."""

    def __init__(self, path: list[int]) -> None:
        self.path, self.widths = path, list[int]()
        self.chance = Fraction(1)

    def branch(self, chances: Sequence[Any]) -> int:
        possible = [index for index, chance in enumerate(chances) if chance]
        if len(self.widths) == _MOST_BRANCHINGS:
            raise ModelError("an exact check needs runs of bounded length. Bound the loop.")
        if len(self.widths) == len(self.path):
            self.path.append(0)
        index = possible[self.path[len(self.widths)]]
        self.widths.append(len(possible))
        self.chance *= rational(chances[index])
        return index

    def draw(self, dist: Any) -> Any:
        values = (
            list(islice(dist.support(), _MOST_VALUES)) if isinstance(dist, DiscreteDist) else []
        )
        if not 0 < len(values) < _MOST_VALUES:
            raise ModelError(
                f"an exact check needs distributions with a few values, and {dist!r} is not one. "
                "Check the kernel on a small discrete model."
            )
        return values[self.branch([dist.mass(value) for value in values])]

    def log_density(self, dist: Any, value: Any) -> Any:
        return log_of(dist.mass(value))

    def uniform(self) -> float:
        raise ModelError("a uniform number cannot be enumerated. Use flip(), below() or pick().")

    def position(self) -> Any:
        return undecided_uniform(self.flip)

    def below(self, count: int) -> int:
        return self.branch([Fraction(1, count)] * count)

    def flip(self, chance: Any) -> bool:
        return bool(self.branch([1 - rational(chance), chance]))

    def accept(self, log_ratio: Any) -> bool:
        return self.flip(min(exp_of(log_ratio), 1))

    def log(self, number: Any) -> Any:
        return log_of(number)

    def exp(self, log_number: Any) -> Any:
        return exp_of(log_number)


def outcomes(run: Callable[[ExactChooser], A]) -> Iterator[tuple[A, Fraction]]:
    """Each path's result and chance. `run` must depend on nothing but its chooser's answers."""
    path: list[int] = []
    while True:
        chooser = ExactChooser(path)
        result = run(chooser)
        yield result, chooser.chance
        while path and path[-1] + 1 == chooser.widths[len(path) - 1]:
            path.pop()
        if not path:
            return
        path[-1] += 1
