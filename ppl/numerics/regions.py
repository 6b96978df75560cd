"""Regions of the unit cube, cut out by comparing uniforms with constants and with each other."""

import math
from fractions import Fraction
from itertools import pairwise

import attrs


@attrs.frozen
class Region:
    """lows[i] < u[i] < highs[i] for each i, and u[i] < u[j] for each (i, j) in `order`.

    The bounds are tight and the order is transitive, so a cut that they do not decide leaves
    some volume on both sides.
    """

    lows: tuple[Fraction, ...]
    highs: tuple[Fraction, ...]
    order: frozenset[tuple[int, int]] = frozenset()

    @classmethod
    def cube(cls, dimension: int) -> "Region":
        return cls((Fraction(0),) * dimension, (Fraction(1),) * dimension)

    def below(self, index: int, bound: Fraction) -> "Region":
        lower = self._up_to(index)
        highs = (min(high, bound) if i in lower else high for i, high in enumerate(self.highs))
        return Region(self.lows, tuple(highs), self.order)

    def above(self, index: int, bound: Fraction) -> "Region":
        higher = self._from(index)
        lows = (max(low, bound) if i in higher else low for i, low in enumerate(self.lows))
        return Region(tuple(lows), self.highs, self.order)

    def ordered(self, first: int, second: int) -> "Region":
        pairs = {(i, j) for i in self._up_to(first) for j in self._from(second)}
        region = Region(self.lows, self.highs, self.order | pairs)
        return region.below(first, self.highs[second]).above(second, self.lows[first])

    def _up_to(self, index: int) -> set[int]:
        return {index, *(i for i, j in self.order if j == index)}

    def _from(self, index: int) -> set[int]:
        return {index, *(j for i, j in self.order if i == index)}

    @property
    def volume(self) -> Fraction:
        if not self.order:
            return math.prod(map(Fraction.__sub__, self.highs, self.lows), start=Fraction(1))
        # Sweep upwards, placing uniforms in turn: k in a given order fill length^k / k! of a gap.
        indexes = range(len(self.lows))
        needs = [self._up_to(index) for index in indexes]
        placed = {frozenset[int](): Fraction(1)}
        for start, end in pairwise(sorted({*self.lows, *self.highs})):
            fitting = [i for i in indexes if self.lows[i] <= start < self.highs[i]]
            layer = list(placed.items())
            for count in range(1, len(fitting) + 1):
                grown: dict[frozenset[int], Fraction] = {}
                for chosen, volume in layer:
                    for index in fitting:
                        if index not in chosen and needs[index] <= (more := chosen | {index}):
                            grown[more] = grown.get(more, 0) + volume * (end - start) / count
                layer = list(grown.items())
                placed |= {chosen: placed.get(chosen, 0) + volume for chosen, volume in layer}
        return placed[frozenset(indexes)]
