"""Finite measures with finite support."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from fractions import Fraction
from numbers import Rational
from typing import Any, SupportsFloat, TypeVar

from ppl.measure.keys import key_of
from ppl.numerics.weights import Weight, as_weight, log_of

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")

ZERO = Fraction(0)
ONE = Fraction(1)


def total_of(weights: Iterable[Weight]) -> Weight:
    total: Weight = ZERO
    for weight in weights:
        total = total + weight
    return total


def shares_of(weights: Iterable[SupportsFloat]) -> list[Weight]:
    """Each weight divided by their total, which must be positive."""
    checked = [as_weight(weight) for weight in weights]
    if not any(checked):
        raise ValueError(
            "cannot normalise weights whose total is zero. At least one outcome must be possible."
        )
    # Scale first: at a log weight of -1e17, adding a weight to itself changes nothing.
    largest = max(checked, key=log_of)
    relative = [weight / largest for weight in checked]
    total = total_of(relative)
    return [weight / total for weight in relative]


class Mass(Mapping[A, Weight]):
    """An immutable table from values to positive weights, which need not sum to 1.

    Build it from a mapping, or from (value, weight) pairs. The weights of equal values add up,
    and zero weights are left out. Values need not be hashable.
    """

    __slots__ = ("_entries",)

    def __init__(
        self, entries: Mapping[A, SupportsFloat] | Iterable[tuple[A, SupportsFloat]] = ()
    ) -> None:
        self._entries: dict[Hashable, tuple[A, Weight]] = {}
        for value, number in entries.items() if isinstance(entries, Mapping) else entries:
            if weight := as_weight(number):
                key = key_of(value)
                seen = self._entries.get(key)
                self._entries[key] = (seen[0], seen[1] + weight) if seen else (value, weight)

    @staticmethod
    def dirac(value: B) -> "Mass[B]":
        """Weight 1 on `value`."""
        return Mass([(value, ONE)])

    @staticmethod
    def mixture(components: Iterable[tuple[SupportsFloat, "Mass[B]"]]) -> "Mass[B]":
        """The sum of weight * measure over (weight, measure) pairs."""
        checked = [(as_weight(scale), measure) for scale, measure in components]
        return Mass(
            (value, scale * weight)
            for scale, measure in checked
            for value, weight in measure._entries.values()
        )

    @staticmethod
    def compose(
        first: Callable[[A], "Mass[B]"], second: Callable[[B], "Mass[C]"]
    ) -> Callable[[A], "Mass[C]"]:
        """The kernel that runs `first` and then `second`."""
        return lambda value: first(value).bind(second)

    @property
    def total(self) -> Weight:
        return total_of(weight for _, weight in self._entries.values())

    def weight(self, value: A) -> Weight:
        """The weight of `value`, and 0 if it is absent."""
        return self.get(value, ZERO)

    def bind(self, kernel: Callable[[A], "Mass[B]"]) -> "Mass[B]":
        """y -> sum over x of self[x] * kernel(x)[y]."""
        return Mass.mixture((weight, kernel(value)) for value, weight in self._entries.values())

    def map(self, function: Callable[[A], B]) -> "Mass[B]":
        """The pushforward along `function`."""
        return Mass((function(value), weight) for value, weight in self._entries.values())

    def product(self, other: "Mass[B]") -> "Mass[tuple[A, B]]":
        return self.bind(lambda first: other.map(lambda second: (first, second)))

    def scaled(self, factor: SupportsFloat) -> "Mass[A]":
        return Mass.mixture([(factor, self)])

    def normalised(self) -> "Mass[A]":
        return Mass(zip(self, shares_of(self.values())))

    def integral(self, function: Callable[[A], Any]) -> Any:
        """The sum of weight * function(value): a Fraction when every term is rational."""
        total: Any = 0
        for value, weight in self._entries.values():
            term = function(value)
            exact = isinstance(weight, Fraction) and isinstance(term, Rational)
            total = total + (weight if exact else float(weight)) * term
        return total

    def expect(self, function: Callable[[A], Any]) -> Any:
        """The mean of `function` under the normalised measure."""
        return self.normalised().integral(function)

    def isclose(self, other: "Mass[A]", rel_tol: float = 1e-9) -> bool:
        """Whether the values are the same, and the weights agree up to rounding."""
        return self._entries.keys() == other._entries.keys() and all(
            math.isclose(log_of(weight), log_of(other[value]), rel_tol=1e-14, abs_tol=rel_tol)
            for value, weight in self._entries.values()
        )

    def __add__(self, other: "Mass[A]") -> "Mass[A]":
        return Mass.mixture([(ONE, self), (ONE, other)])

    def __le__(self, other: "Mass[A]") -> bool:
        """The pointwise order."""
        if not isinstance(other, Mass):
            return NotImplemented
        return not any(other.weight(value) < weight for value, weight in self._entries.values())

    def __lt__(self, other: "Mass[A]") -> bool:
        return self <= other and self != other

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        theirs = {key_of(value): weight for value, weight in other.items() if weight != 0}
        return {key: weight for key, (_, weight) in self._entries.items()} == theirs

    def __getitem__(self, value: A) -> Weight:
        if entry := self._entries.get(key_of(value)):
            return entry[1]
        raise KeyError(value)

    def __iter__(self) -> Iterator[A]:
        return (value for value, _ in self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)

    def __reduce__(self) -> tuple[type["Mass[A]"], tuple[list[tuple[A, Weight]]]]:
        return Mass, (list(self._entries.values()),)  # keys hold tags that do not survive a copy

    def __repr__(self) -> str:
        cells = (f"{value!r}: {weight}" for value, weight in self._entries.values())
        return f"Mass({{{', '.join(cells)}}})"
