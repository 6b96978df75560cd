"""What every distribution provides."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Generic, TypeVar

from ppl.numerics.streams import Rng
from ppl.numerics.weights import LogFloat, Weight

A = TypeVar("A")


class Dist(Generic[A]):
    """A distribution over values of type A. Subclass it, with these two methods, for your own."""

    __slots__ = ()

    @abstractmethod
    def sample(self, rng: Rng) -> A:
        """One draw, using no randomness but `rng`."""
        raise NotImplementedError(f"{type(self).__name__} must define sample(self, rng)")

    @abstractmethod
    def log_density(self, value: A) -> float:
        """The log density or log mass at `value`, and -inf outside the support."""
        raise NotImplementedError(f"{type(self).__name__} must define log_density(self, value)")


class DiscreteDist(Dist[A]):
    """A distribution whose values can be listed, so that exact inference can use it."""

    __slots__ = ()

    @abstractmethod
    def support(self) -> Iterable[A]:
        """Each possible value, once. It may be endless."""
        raise NotImplementedError(f"{type(self).__name__} must define support(self)")

    def mass(self, value: A) -> Weight:
        """The probability of `value`: a Fraction when the parameters make it rational."""
        return LogFloat(self.log_density(value))
