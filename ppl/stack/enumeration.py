"""The base that lists every weighted outcome."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, SupportsFloat, TypeVar

import attrs

from ppl.errors import ModelError
from ppl.measure.mass import ONE, ZERO, Mass, shares_of
from ppl.numerics.weights import Weight, as_weight
from ppl.stack.deferred import Deferred, Pure, Rest, next_effect
from ppl.stack.kinds import K
from ppl.stack.representation import NO_VALUE
from ppl.stack.selection import Weighted
from ppl.stack.transformation import Endomorphism, InferenceTransformation, checked_count

A = TypeVar("A")


@attrs.frozen(repr=False, kw_only=True)
class Exhaustive(Deferred):
    """A base that follows every run. Its one effect is a list of weighted branches."""

    max_choices: int = attrs.field(default=2_000, eq=False)
    max_runs: int = attrs.field(default=1_000_000, eq=False)

    def __attrs_post_init__(self) -> None:
        checked_count(self.max_choices, "max_choices", least=1)
        checked_count(self.max_runs, "max_runs", least=1)

    def score(self, weight: SupportsFloat) -> K[Self, None]:
        return self.wrap([Weighted(as_weight(weight), None)])

    def _leaves(self, computation: K[Self, A]) -> Iterator[tuple[int, Weighted[A]]]:
        """The end of each run in order, with the number of choices on the way to it."""
        pending: list[tuple[int, Weight, Any, Rest]] = [(0, ONE, computation, None)]
        runs = 1
        while pending:
            choices, weight, node, rest = pending.pop()
            if not weight:
                yield choices, Weighted(weight, NO_VALUE)
                continue
            node, rest = next_effect(node, rest)
            if type(node) is Pure:
                yield choices, Weighted(weight, node.value)
                continue
            choices += len(node) > 1
            runs += len(node) - 1
            if choices > self.max_choices or runs > self.max_runs:
                raise self._too_large("max_runs" if runs > self.max_runs else "max_choices")
            pending += [(choices, weight * part, Pure(value), rest) for part, value in node[::-1]]

    def _too_large(self, limit: str) -> ModelError:
        name = type(self).__name__
        return ModelError(
            f"{name} lists every run, and this computation passes {limit}={getattr(self, limit):,}"
            f". Use a smaller model or fewer particles, or {name}({limit}=...). For a model with "
            "an unbounded loop, use infer.exact."
        )


@attrs.frozen(repr=False)
class Enum(Exhaustive):
    """Computations as lists of weighted values. It is exact in Fractions when the inputs are."""

    def choose(self, probabilities: Sequence[SupportsFloat]) -> K[Self, int]:
        return self.from_entries((p, i) for i, p in enumerate(shares_of(probabilities)))

    def from_entries(self, entries: Iterable[tuple[SupportsFloat, A]]) -> K[Self, A]:
        """The computation with these (weight, value) outcomes."""
        branches = [Weighted(as_weight(weight), value) for weight, value in entries]
        return self.wrap([one for one in branches if one.weight] or [Weighted(ZERO, NO_VALUE)])

    def entries(self, computation: K[Self, A]) -> list[Weighted[A]]:
        """The outcome of each run that has weight, in order. Equal values are not merged."""
        return [leaf for _, leaf in self._leaves(computation) if leaf.weight]

    def meaning(self, computation: K[Self, A]) -> Mass[A]:
        return Mass((value, weight) for _, (weight, value) in self._leaves(computation))

    def aggr(self) -> InferenceTransformation["Enum", "Enum"]:
        """Merge the entries that hold the same value."""
        return Aggr(self)


@attrs.frozen(repr=False)
class Aggr(Endomorphism[Enum]):
    source: Enum

    def apply(self, computation: K[Enum, A]) -> K[Enum, A]:
        # 1, 1.0 and True are equal, but what follows can tell them apart, and so can repr.
        merged = Mass(((x, repr(x)), weight) for weight, x in self.source.entries(computation))
        return self.source.from_entries((weight, x) for (x, _), weight in merged.items())

    def __repr__(self) -> str:
        return "aggr()"
