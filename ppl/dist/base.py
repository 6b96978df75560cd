"""What every distribution provides, and what the built-in families share."""

import math
from abc import abstractmethod
from collections.abc import Hashable, Iterable
from numbers import Number
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ppl.errors import BeyondFloats, ModelError
from ppl.numerics.arrays import Floats
from ppl.numerics.streams import Rng, Stream
from ppl.numerics.weights import LogFloat, Weight

A = TypeVar("A")
Shape: TypeAlias = tuple[int, ...]
Bools: TypeAlias = NDArray[np.bool_]


class Dist(Generic[A]):
    """A distribution over values of type A. Subclass it, with these two methods, for your own."""

    __slots__ = ()

    value_ndim: ClassVar[int] = 0

    @abstractmethod
    def sample(self, rng: Rng) -> A:
        """One draw, using no randomness but `rng`."""
        raise NotImplementedError(f"{type(self).__name__} must define sample(self, rng)")

    @abstractmethod
    def log_density(self, value: A) -> float:
        """The log density or log mass at `value`, and -inf outside the support."""
        raise NotImplementedError(f"{type(self).__name__} must define log_density(self, value)")

    def log_densities(self, values: NDArray[Any]) -> Floats:
        """The log density of each of an array of scalar values."""
        return np.array([self.log_density(value) for value in values.tolist()], dtype=float)

    def is_discrete(self) -> bool:
        return False

    def is_numeric(self) -> bool:
        """Whether values are known to be numbers or arrays of them."""
        return False

    def bounds(self) -> tuple[float, float]:
        """The least interval that holds the support; the whole line unless a subclass says."""
        return -math.inf, math.inf

    def value_shape(self) -> Shape | None:
        """The shape of a value, or None if values are objects that `log_density` takes whole.

        Unless a subclass says, one draw from a private stream shows whether values are scalars.
        """
        try:
            example = self.sample(Stream(0))
        except NotImplementedError:
            return None
        return () if isinstance(example, Number | str | np.generic) else None

    def marginal(self, present: Bools) -> "Dist[Any]":
        """The distribution of the entries of an array value at which `present` is true."""
        raise ModelError(
            f"{type(self).__name__} cannot leave out only part of a value. "
            "Sample the missing entries, and observe the completed value."
        )


class DiscreteDist(Dist[A]):
    """A distribution whose values can be listed, so that exact inference can use it."""

    __slots__ = ()

    @abstractmethod
    def support(self) -> Iterable[A]:
        """Each possible value, once. It may be endless."""
        raise NotImplementedError(f"{type(self).__name__} must define support(self)")

    def is_discrete(self) -> bool:
        return True

    def mass(self, value: A) -> Weight:
        """The probability of `value`: a Fraction when the parameters make it rational."""
        return LogFloat(self.log_density(value))


class Family(Dist[A]):
    """A built-in distribution: an attrs class whose fields are its parameters.

    Native code sets the fields, calls `valid` and `prepare`, and runs no constructor.
    """

    __slots__ = ()

    def __attrs_post_init__(self) -> None:
        if not self.valid():
            raise (BeyondFloats if self.is_degenerate() else ModelError)(self.problem())
        self.prepare()

    def valid(self) -> bool:
        """Whether the parameters are acceptable."""
        return True

    def problem(self) -> str:
        """Why the parameters are not acceptable, and the remedy."""
        return f"{self!r} has invalid parameters."

    def is_degenerate(self) -> bool:
        """Whether unacceptable parameters are within rounding of acceptable ones."""
        return False

    def prepare(self) -> None:
        """Set the derived fields."""

    def value_shape(self) -> Shape | None:
        return ()

    def is_numeric(self) -> bool:
        return True

    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        family: Any = type(self)
        named = (
            (field.name, getattr(self, field.name))
            for field in family.__attrs_attrs__
            if field.init
        )
        return {name: value for name, value in named if value is not None}

    def key(self) -> Hashable:
        """What tells this distribution from others of its type."""
        return tuple((name, hashable(value)) for name, value in self.parameters().items())

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.key() == other.key()

    def __hash__(self) -> int:
        return hash((type(self), self.key()))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.parameters().items())
        return f"{type(self).__name__}({arguments})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (getattr(self, "scalar_family", type(self)), self.parameters())


def _rebuild(family: Any, parameters: dict[str, Any]) -> Any:
    return family(**parameters)


class Elementwise(Family[A]):
    """A family over numbers. With array parameters, its value is an array of independent ones.

    A family writes `draw` for scalar parameters. It writes `consistent`, `contains` and
    `log_density_inside` without branches, so that the same formulas also run on arrays.
    """

    __slots__ = ()

    dtype: ClassVar[type] = np.float64

    @abstractmethod
    def draw(self, rng: Rng) -> Any:
        """One number."""

    @abstractmethod
    def log_density_inside(self, value: float) -> float:
        """The log density of one number that the support contains."""

    def contains(self, value: float) -> bool:
        return abs(value) < math.inf

    def consistent(self) -> bool:
        """Whether the parameters, each acceptable alone, go together."""
        return True

    def log_tails(self, value: float) -> tuple[float, float]:
        """log P(X <= value) and log P(X > value), for `low <= value < high` of the bounds."""
        raise NotImplementedError

    def round_down(self, value: float) -> float:
        """The greatest number, of the kind that the family draws, that is at most `value`."""
        return value

    def sample(self, rng: Rng) -> A:
        value: A = self.draw(rng)
        return value

    def log_density(self, value: A) -> float:
        number: Any = value
        return self.log_density_inside(number) if self.contains(number) else -math.inf

    def log_densities(self, values: NDArray[Any]) -> Floats:
        dist: Any = self._without_fractions()
        values = values.astype(float, copy=False)
        with np.errstate(all="ignore"):
            return np.where(dist.contains(values), dist.log_density_inside(values), -math.inf)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Elementwise[A]":
        return self

    def _without_fractions(self) -> "Elementwise[A]":
        """An equal distribution whose parameters numpy can compute with."""
        given = self.parameters()
        inexact = {
            name: np.asarray(value, dtype=float)
            for name, value in given.items()
            if type(value) is not float and np.asarray(value).dtype == object
        }
        return type(self)(**given | inexact) if inexact else self


def hashable(value: Any) -> Any:
    """The value with its arrays and lists made tuples."""
    if isinstance(value, np.ndarray):
        return np.ndarray, value.shape, tuple(value.ravel().tolist())
    if type(value) in (list, tuple):
        return type(value), tuple(map(hashable, value))
    return value
