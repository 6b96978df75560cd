"""A vector of independent draws from one distribution."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, overload

import attrs
import numpy as np
from numpy.typing import NDArray

from ppl.dist.base import Bools, DiscreteDist, Dist, Family, Shape
from ppl.dist.broadcast import check_shape, total_log_density
from ppl.dist.data import as_array, entries
from ppl.dist.frozen import as_dist
from ppl.dist.parameters import COUNT, as_number
from ppl.dist.supports import joint_mass, product
from ppl.dist.vectors import vector_value
from ppl.errors import ModelError
from ppl.numerics.special import is_whole, native_form
from ppl.numerics.streams import Rng
from ppl.numerics.weights import Weight


def _empty_like(example: float, size: int) -> NDArray[Any]:
    if isinstance(example, bool):
        return np.empty(size, np.bool_)
    if isinstance(example, int):
        return np.empty(size, np.int64)
    return np.empty(size, np.float64)


@attrs.define(init=False, eq=False, repr=False)
class IID(Family[NDArray[Any]]):
    """An array of `size` independent draws from `dist`, as one site. Discrete if `dist` is."""

    dist: Dist[Any]
    size: int

    value_ndim = 1

    @overload
    def __new__(cls, dist: DiscreteDist[Any], size: int) -> "DiscreteIID": ...
    @overload
    def __new__(cls, dist: Dist[Any], size: int) -> "IID": ...
    def __new__(cls, dist: Dist[Any], size: int) -> "IID":
        dist = as_dist(dist)
        if isinstance(dist, Family) and dist.value_shape() != ():
            raise ModelError(
                f"IID repeats a distribution over scalars, but {dist!r} is not one. Use a loop."
            )
        self = object.__new__(DiscreteIID if dist.is_discrete() else IID)
        self.dist, self.size = dist, int(as_number(size, "IID", "size", COUNT))
        return self

    def valid(self) -> bool:
        return self.size >= 0 and is_whole(self.size)

    def value_shape(self) -> Shape:
        return (self.size,)

    def elements(self) -> list[Dist[Any]]:
        return [self.dist] * self.size

    def bounds(self) -> tuple[float, float]:
        return self.dist.bounds()

    def is_numeric(self) -> bool:
        return self.dist.is_numeric()

    def _sample_in_place(self, rng: Rng) -> NDArray[Any]:
        first = self.dist.sample(rng)
        draws = _empty_like(first, int(self.size))
        for index in range(len(draws)):
            draws[index] = self.dist.sample(rng) if index > 0 else first
        return draws

    @native_form(_sample_in_place)
    def sample(self, rng: Rng) -> NDArray[Any]:
        # The first draw decides the dtype, so it is made even for a size of 0.
        return as_array([self.dist.sample(rng) for _ in range(max(self.size, 1))])[: self.size]

    def _log_density_by_scan(self, value: NDArray[Any]) -> float:
        total = 0.0
        for entry in vector_value(self, value, int(self.size)):
            term = self.dist.log_density(entry)
            if term == -math.inf:
                return term
            total += term
        return total

    @native_form(_log_density_by_scan)
    def log_density(self, value: NDArray[Any]) -> float:
        return total_log_density(self.dist.log_densities(self._entries(value)))

    def _entries(self, value: Any) -> NDArray[Any]:
        values, _ = entries(value)
        check_shape(self, values.shape)
        return values

    def marginal(self, present: Bools) -> "IID":
        return IID(self.dist, int(present.sum()))


class DiscreteIID(IID, DiscreteDist[NDArray[Any]]):
    __slots__ = ()

    dist: DiscreteDist[Any]

    def support(self) -> Iterator[NDArray[Any]]:
        return map(as_array, product([self.dist.support() for _ in range(self.size)]))

    def mass(self, value: NDArray[Any]) -> Weight:
        return joint_mass(itertools.repeat(self.dist), self._entries(value).tolist())
