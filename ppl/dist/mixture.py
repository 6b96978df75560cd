"""A draw from one of several distributions, with the choice among them summed out."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, overload

import attrs
import numpy as np
from numpy.typing import NDArray

from ppl.dist.base import A, Bools, DiscreteDist, Dist, Family, Shape
from ppl.dist.finite import Weights, as_weights, fit, fit_problem, lookup_key, pick_option, share
from ppl.dist.frozen import as_dist
from ppl.dist.supports import interleave
from ppl.errors import ModelError
from ppl.numerics.arrays import Floats
from ppl.numerics.streams import Rng
from ppl.numerics.weights import Weight, log_add, log_of


@attrs.define(init=False, eq=False, repr=False)
class Mixture(Family[A]):
    """A draw from one of `components`, picked in proportion to `weights`, or uniformly."""

    components: Sequence[Dist[A]]
    weights: Sequence[float] | None = None

    @overload
    def __new__(
        cls, components: Sequence[DiscreteDist[A]], weights: Weights | None = None
    ) -> "DiscreteMixture[A]": ...
    @overload
    def __new__(
        cls, components: Sequence[Dist[A]], weights: Weights | None = None
    ) -> "Mixture[A]": ...
    def __new__(cls, components: Sequence[Dist[A]], weights: Weights | None = None) -> "Mixture[A]":
        if isinstance(components, Dist):
            raise ModelError("Mixture's components must be a list of distributions, not one.")
        dists = tuple(map(as_dist, components))
        discrete = any(dist.is_discrete() for dist in dists)
        self = object.__new__(DiscreteMixture if discrete else Mixture)
        self.components = dists
        self.weights = None if weights is None else as_weights(weights, "Mixture", "weights")
        self.__attrs_post_init__()
        shapes = {dist.value_shape() for dist in dists if isinstance(dist, Family)} - {None}
        if len(shapes) > 1:
            raise ModelError(
                f"Mixture's components have values of shapes {shapes}. Make them equal."
            )
        return self

    def valid(self) -> bool:
        discrete = 0
        for component in self.components:
            discrete += int(component.is_discrete())
        one_kind = discrete == 0 or discrete == len(self.components)
        return one_kind and fit(self.weights, len(self.components))

    def problem(self) -> str:
        if not fit(self.weights, len(self.components)):
            return fit_problem("Mixture", "components", self.weights, len(self.components))
        return (
            "Mixture's components must be all discrete or all continuous, since a probability and "
            "a density cannot be added. Sample which kind applies, and branch on it."
        )

    def _weight(self, index: int) -> float:
        return 1 if self.weights is None else self.weights[index]

    def _total(self) -> float:
        return len(self.components) if self.weights is None else sum(self.weights)

    def shares(self) -> list[tuple[Any, Weight]]:
        """The components that can be picked, each with its probability."""
        total = self._total()
        weighted = ((dist, self._weight(index)) for index, dist in enumerate(self.components))
        return [(dist, share(weight, total)) for dist, weight in weighted if weight > 0]

    def sample(self, rng: Rng) -> A:
        chosen = pick_option(self.weights, len(self.components), rng)
        for index, component in enumerate(self.components):
            if index == chosen:
                return component.sample(rng)
        raise AssertionError

    def log_density(self, value: A) -> float:
        total = -math.inf
        for index, component in enumerate(self.components):
            if self._weight(index) > 0 and total < math.inf:
                total = log_add(total, math.log(self._weight(index)) + component.log_density(value))
        return total - math.log(self._total())

    def log_densities(self, values: NDArray[Any]) -> Floats:
        terms = [dist.log_densities(values) + log_of(chance) for dist, chance in self.shares()]
        totals: Floats = np.logaddexp.reduce(terms)
        return totals

    def bounds(self) -> tuple[float, float]:
        low, high = math.inf, -math.inf
        for index, component in enumerate(self.components):
            if self._weight(index) > 0:
                first, last = component.bounds()
                low, high = min(low, float(first)), max(high, float(last))
        return low, high

    def value_shape(self) -> Shape | None:
        shapes = {component.value_shape() for component in self.components}
        return shapes.pop() if len(shapes) == 1 else None

    def is_numeric(self) -> bool:
        return all(component.is_numeric() for component in self.components)

    def marginal(self, present: Bools) -> "Mixture[Any]":
        return Mixture([component.marginal(present) for component in self.components], self.weights)


class DiscreteMixture(Mixture[A], DiscreteDist[A]):
    __slots__ = ()

    def support(self) -> Iterator[A]:
        seen = set()
        for value in interleave(dist.support() for dist, _ in self.shares()):
            key = lookup_key(value)
            if key not in seen:
                seen.add(key)
                yield value

    def mass(self, value: A) -> Weight:
        total: Weight = Fraction(0)
        for dist, chance in self.shares():
            total = dist.mass(value) * chance + total
        return total
