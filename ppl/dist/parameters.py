"""The types of parameters: what each accepts at run time, and what it tells a type checker.

A family such as `Normal[F]` is generic in its value. Numbers say nothing about F, which leaves
it at its default, the scalar type; an array among the parameters makes it the array type.
"""

import math
import reprlib
from fractions import Fraction
from numbers import Real as RealNumber
from typing import TYPE_CHECKING, Annotated, Any, Generic, Protocol, TypeAlias, TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

from ppl.dist.base import A, Bools
from ppl.errors import BeyondFloats, ModelError
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.special import HUGE, is_whole
from ppl.numerics.weights import LogFloat

if TYPE_CHECKING:
    import typing_extensions

    F = typing_extensions.TypeVar("F", float, Floats, default=float)
    N = typing_extensions.TypeVar("N", int, Ints, default=int)
    B = typing_extensions.TypeVar("B", bool, Bools, default=bool)
else:
    F, N, B = TypeVar("F"), TypeVar("N"), TypeVar("B")

_Array_co = TypeVar("_Array_co", covariant=True)

Scalar: TypeAlias = float | Fraction | np.floating[Any] | np.integer[Any]


class _Array(Protocol[_Array_co]):
    """An ndarray. `choose` is typed as an array of any dtype, which fits every array value."""

    def choose(self, choices: Any, /) -> _Array_co: ...


class _Listed(Protocol[_Array_co]):
    """A list or tuple of numbers. `__reduce__` yields Any, which leaves the value's type open."""

    def __getitem__(self, index: int, /) -> "Scalar | _Listed[Any]": ...
    def __contains__(self, item: float, /) -> bool: ...
    def __reduce__(self) -> str | tuple[_Array_co, ...]: ...


class Parameter(Generic[A]):
    """To a type checker, a field that accepts numbers or arrays and is read as one number."""

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> float: ...
        def __set__(self, instance: object, value: Scalar | _Array[A] | _Listed[A]) -> None: ...


@attrs.frozen
class Domain:
    """The numbers that a parameter may be: a closed interval, or the whole numbers in one."""

    low: float
    high: float
    description: str
    whole: bool = False

    def contains(self, value: Any) -> Any:
        inside = (self.low <= value) & (value <= self.high)
        return inside & is_whole(value) if self.whole else inside

    def check(self, value: Any, family: str, name: str) -> None:
        """Raise unless the number, or every entry of the array, is in the domain."""
        if type(value) is np.ndarray:
            inside = self.contains(value.astype(float, copy=False))
            if inside.all():
                return
            index = [int(axis) for axis in np.argwhere(~inside)[0]]
            value = value[tuple(index)]
            found = f"{name}{index} is {value}"
        elif self.contains(value):
            return
        else:
            found = f"it is {value}"
        extreme = isinstance(value, float) and (value == 0 or math.isinf(value))
        raise (BeyondFloats if extreme else ModelError)(
            f"{family}'s {name} must be {self.description}, but {found}. "
            "Check the values that it is computed from, or give them a prior that keeps it so."
        )


REAL = Domain(-HUGE, HUGE, "a finite number")
POSITIVE = Domain(math.ulp(0), HUGE, "finite and greater than 0")
NON_NEGATIVE = Domain(0.0, HUGE, "finite and 0 or more")
COUNT = Domain(0, HUGE, "a whole number, 0 or more", whole=True)

Real: TypeAlias = Annotated[Parameter[A], REAL]
Positive: TypeAlias = Annotated[Parameter[A], POSITIVE]
NonNegative: TypeAlias = Annotated[Parameter[A], NON_NEGATIVE]
Probability: TypeAlias = Annotated[Parameter[A], Domain(0.0, 1.0, "between 0 and 1")]
PositiveProbability: TypeAlias = Annotated[
    Parameter[A], Domain(math.ulp(0), 1.0, "greater than 0 and at most 1")
]
Whole: TypeAlias = Annotated[Parameter[A], Domain(-HUGE, HUGE, "a whole number", whole=True)]
Count: TypeAlias = Annotated[Parameter[A], COUNT]
ZeroOrOne: TypeAlias = Annotated[Parameter[A], Domain(0, 1, "0 or 1", whole=True)]


def as_numbers(given: Any, family: str, name: str) -> Any:
    """A Python number, or a private array of float64, int64 or Fractions."""
    if type(given) in (float, int, Fraction):
        return given
    if isinstance(given, float | LogFloat):
        return float(given)
    array = None if np.ma.is_masked(given) else _numeric_array(given)
    if array is None:
        raise ModelError(
            f"{family}'s {name} must be a number or a full array of numbers, but it is "
            f"{reprlib.repr(given)}. {_remedy(given)}"
        )
    return array if array.ndim else array.item()


def _remedy(given: Any) -> str:
    if hasattr(given, "send") or type(given).__module__.startswith("ppl."):
        return "To use a draw from a distribution, write `yield from sample(...)`."
    return "Convert it, and fill in or drop any missing entries."


def _numeric_array(given: Any) -> NDArray[Any] | None:
    try:
        array = np.array(given)
    except ValueError:  # ragged
        return None
    if array.dtype.kind in "biu" and (array.dtype != np.uint64 or (array < 2**63).all()):
        return array.astype(np.int64, copy=False)
    if array.dtype.kind in "fu":
        return array.astype(np.float64, copy=False)
    if array.dtype == object and all(isinstance(x, RealNumber | LogFloat) for x in array.flat):
        return array if all(type(x) in (int, Fraction) for x in array.flat) else array.astype(float)
    return None


def as_number(given: Any, family: str, name: str, domain: Domain) -> Any:
    """One checked number."""
    number = as_numbers(given, family, name)
    if type(number) is np.ndarray:
        raise ModelError(
            f"{family}'s {name} must be one number, but it has shape {number.shape}. "
            "Loop over its entries."
        )
    domain.check(number, family, name)
    return number


def as_vector(given: Any, family: str, name: str, domain: Domain) -> NDArray[Any]:
    """A checked 1-D array with at least one entry."""
    vector: NDArray[Any] = as_numbers(given, family, name)
    if type(vector) is not np.ndarray or vector.ndim != 1 or not vector.size:
        raise ModelError(
            f"{family}'s {name} must be a sequence of one or more numbers, but its shape is "
            f"{np.shape(vector)}. Pass a list or a 1-D array."
        )
    domain.check(vector, family, name)
    return vector
