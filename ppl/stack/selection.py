"""Weighted values, and picking one of them."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Generic, NamedTuple, SupportsFloat, TypeVar

from returns.maybe import Maybe, Nothing, Some

from ppl.measure.mass import ZERO, shares_of, total_of
from ppl.numerics.weights import Weight, as_weight
from ppl.stack.kinds import K
from ppl.stack.representation import InferenceRepresentation

A = TypeVar("A")
T = TypeVar("T", bound=InferenceRepresentation)


class Weighted(NamedTuple, Generic[A]):
    """A value and its weight. If the weight is zero the run has ended, and the value is void."""

    weight: Weight
    value: A


def dwrand(entries: Sequence[tuple[SupportsFloat, A]], uniform: Fraction | float) -> Maybe[A]:
    """The value whose half-open cell of [0, 1) holds `uniform`; Nothing if no value has weight."""
    if not 0 <= uniform < 1:
        raise ValueError(f"dwrand needs a uniform in [0, 1), but got {uniform!r}.")
    live = [(weight, value) for weight, value in entries if as_weight(weight)]
    if not live:
        return Nothing
    edge: Weight = ZERO
    for share, (_, value) in zip(shares_of(weight for weight, _ in live), live):
        edge = edge + share
        if edge > uniform:
            return Some(value)
    return Some(live[-1][1])  # rounding left the last edge short of 1


def dwsample(representation: T, entries: Sequence[tuple[SupportsFloat, A]]) -> K[T, A]:
    """Score the total weight, then pick by weight: it means the sum of weight * {value: 1}."""
    weights = [as_weight(weight) for weight, _ in entries]
    if not any(weights):
        return representation.fail()
    pick = representation.map(representation.choose(shares_of(weights)), lambda i: entries[i][1])
    return representation.bind(representation.score(total_of(weights)), lambda _: pick)
