"""Elementwise families with array parameters.

Such an instance takes on a subclass of its family, so that scalar instances pay no test.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.dist.base import Bools, DiscreteDist, Dist, Elementwise, Shape
from ppl.dist.supports import joint_mass, product
from ppl.errors import ModelError
from ppl.numerics.streams import Rng
from ppl.numerics.weights import Weight


def check_shape(dist: Dist[Any], shape: Shape) -> None:
    """Raise unless a value of this shape is one value of the distribution."""
    if shape != dist.value_shape():
        raise ModelError(
            f"this {type(dist).__name__} is over values of shape {dist.value_shape()}, but the "
            f"value has shape {shape}. Make them equal, with .ravel() or by observing row by row."
        )


def check_shapes(shapes: dict[str, Shape], family: str) -> None:
    """Raise unless the parameters broadcast without stretching an axis of length 1."""
    full = max(shapes.values(), key=len, default=())
    if any(shape != full[len(full) - len(shape) :] for shape in shapes.values()):
        listed = " and ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise ModelError(
            f"{family}'s parameters do not line up: {listed}. Each must be a number, or have the "
            "shape of the largest, or of its last axes. Use .ravel() or np.broadcast_to."
        )


class Broadcast(Elementwise[Any]):
    """An array of independent values, each from `scalar_family` with its own parameters."""

    __slots__ = ()

    scalar_family: Any

    def valid(self) -> bool:
        return all(element.valid() for element in self.elements())

    def value_shape(self) -> Shape:
        return max((getattr(value, "shape", ()) for value in self.parameters().values()), key=len)

    def _full_parameters(self) -> dict[str, NDArray[Any]]:
        shape = self.value_shape()
        return {name: np.broadcast_to(value, shape) for name, value in self.parameters().items()}

    def elements(self) -> list[Any]:
        """The distribution of each entry, in C order."""
        full = self._full_parameters()
        rows = zip(*(array.ravel().tolist() for array in full.values()))
        return [self.scalar_family(**dict(zip(full, row))) for row in rows]

    def _array(self, entries: Iterable[Any]) -> NDArray[Any]:
        return np.array(entries, dtype=self.dtype).reshape(self.value_shape())

    def sample(self, rng: Rng) -> NDArray[Any]:
        return self._array([element.draw(rng) for element in self.elements()])

    def log_density(self, value: Any) -> float:
        values = np.asarray(value, dtype=float)
        check_shape(self, values.shape)
        return total_log_density(self.log_densities(values))

    def bounds(self) -> tuple[float, float]:
        lows, highs = zip(*(element.bounds() for element in self.elements()))
        return min(lows), max(highs)

    def marginal(self, present: Bools) -> Any:
        full = self._full_parameters()
        return self.scalar_family(**{name: array[present] for name, array in full.items()})


class DiscreteBroadcast(Broadcast, DiscreteDist[Any]):
    __slots__ = ()

    def support(self) -> Iterator[NDArray[Any]]:
        return map(self._array, product([element.support() for element in self.elements()]))

    def mass(self, value: Any) -> Weight:
        values = np.asarray(value)
        check_shape(self, values.shape)
        if any(np.asarray(given).dtype.kind == "f" for given in self.parameters().values()):
            return DiscreteDist.mass(self, values)
        return joint_mass(self.elements(), values.ravel().tolist())


def total_log_density(log_densities: NDArray[Any]) -> float:
    """The sum, in which one impossible entry outweighs an infinite density at another."""
    return -np.inf if log_densities.min(initial=0) == -np.inf else float(log_densities.sum())


@functools.cache
def array_form(family: type) -> type:
    """The subclass of a family that its instances with array parameters belong to."""
    if issubclass(family, Broadcast):
        return family
    mixin = DiscreteBroadcast if issubclass(family, DiscreteDist) else Broadcast
    # The mixin's methods must win, yet the family must come first for its slots to be kept.
    methods = {
        name: method
        for base in (Broadcast, mixin)
        for name, method in vars(base).items()
        if callable(method)
    }
    namespace = {"__slots__": (), "__module__": family.__module__, "scalar_family": family}
    return type(family.__name__, (family, mixin), methods | namespace)
