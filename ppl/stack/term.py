"""The base whose computations are trees of fair coin flips."""

from collections.abc import Sequence
from typing import Generic, Self, SupportsFloat, TypeVar

import attrs

from ppl.measure.mass import ONE, Mass, shares_of
from ppl.numerics.weights import Weight
from ppl.stack.enumeration import Exhaustive
from ppl.stack.kinds import K
from ppl.stack.selection import Weighted

A = TypeVar("A")


@attrs.frozen
class Return(Generic[A]):
    """A leaf. It means {value: weight}."""

    weight: Weight
    value: A


@attrs.frozen
class Flip(Generic[A]):
    """A fair coin. It means half of each side."""

    tails: "Return[A] | Flip[A]"
    heads: "Return[A] | Flip[A]"


@attrs.frozen(repr=False)
class Term(Exhaustive):
    """Weighted sampler terms. A biased choice is fair flips, with weights that correct them."""

    def flip(self) -> K[Self, bool]:
        return self.wrap([Weighted(ONE, False), Weighted(ONE, True)])

    def choose(self, probabilities: Sequence[SupportsFloat]) -> K[Self, int]:
        return self._among([Weighted(p, i) for i, p in enumerate(shares_of(probabilities)) if p])

    def _among(self, options: list[Weighted[int]]) -> K[Self, int]:
        if len(options) == 1:
            return self.wrap(options)
        doubled = [Weighted(2 * weight, index) for weight, index in options]
        half = len(options) // 2
        sides = self._among(doubled[:half]), self._among(doubled[half:])
        return self.bind(self.flip(), lambda heads: sides[heads])

    def tree(self, computation: K[Self, A]) -> Return[A] | Flip[A]:
        """The whole term."""
        built: list[tuple[int, Return[A] | Flip[A]]] = []
        for depth, leaf in self._leaves(computation):
            node: Return[A] | Flip[A] = Return(*leaf)
            while built and built[-1][0] == depth:
                node, depth = Flip(built.pop()[1], node), depth - 1
            built.append((depth, node))
        return built[0][1]

    def meaning(self, computation: K[Self, A]) -> Mass[A]:
        return Mass((x, weight / 2**flips) for flips, (weight, x) in self._leaves(computation))
