"""What the compiler knows of a Python value: a tree, with constants and scalars at its leaves.

A *shape* is such a tree with a Slot in place of each scalar. It says how to store the value.
"""

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, TypeAlias

import attrs
import numpy as np

from ppl.backends.native.compiler.assembly import Kind, Scalar

DATA = 0
"""The allocation site of every input."""


class Unsupported(Exception):
    """The cause and the remedy; whoever catches it adds the line."""


@attrs.frozen(eq=False)
class Const:
    value: Any

    def _key(self) -> object:
        value = self.value
        if isinstance(value, float | np.floating):
            return type(value), repr(value)  # NaN equals itself here, and 0.0 is not -0.0
        by_value = isinstance(value, int | str | Fraction | np.generic | Token)
        return (type(value), value) if by_value else id(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


class Token:
    """A constant of the compiler's own, compared by value."""

    __slots__ = ()


@attrs.frozen
class Slot:
    kind: Kind
    varying: bool = False
    numpy: bool = False
    origin: int | None = None


@attrs.frozen
class Node:
    parts: "tuple[Value, ...]"


@attrs.frozen
class Struct(Node):
    """A tuple, a list display, a dict with constant keys, or an object with fields."""

    cls: Any = tuple
    keys: tuple[Any, ...] = ()
    sites: frozenset[int] = frozenset()

    def field(self, name: str) -> "Value":
        return self.parts[self.keys.index(name)]


@attrs.frozen
class Array(Node):
    """Elements in the heap: base + offset + spread * lane + the sum of index * stride.

    The parts are base, offset, spread, the dimensions and the strides. With a spread of 1 the
    lanes' arrays are interleaved in scratch space, which lasts only until they pause.
    """

    element: "Value | None"
    cls: type = np.ndarray
    sites: frozenset[int] = frozenset({DATA})
    aged: bool = False
    """Whether it may have been held over a pause, and so be shared with other particles."""
    series: bool = False
    """Whether it stands for a pandas Series, whose statistics have defaults of their own."""

    @property
    def ndim(self) -> int:
        return (len(self.parts) - 3) // 2

    @property
    def kind(self) -> Kind | None:
        """That of the elements, if they are plain numbers."""
        return self.element.kind if isinstance(self.element, Slot) else None


@attrs.frozen
class History(Node):
    """A list that only grows, as a chain in the heap. The parts are its last link and length."""

    site: int


@attrs.frozen
class Link(Node):
    """A reference to an input object of a class that contains itself, such as a tree's node."""

    cls: type


@attrs.frozen
class Union(Node):
    """The first part is the number of the option that holds, and the rest are the options."""

    @property
    def options(self) -> "tuple[Value, ...]":
        return self.parts[1:]


Value: TypeAlias = Const | Scalar | Slot | Node

NONE = Const(None)
UNBOUND = Const(UnboundLocalError)


class Text:
    """The class of an f-string's Struct, whose keys are its template."""


class Method:
    """The class of the Struct (function, self)."""


def transform(value: Value, change: Callable[[Any], Value | None]) -> Value:
    """Replace each outermost part for which `change` gives a replacement."""
    if (changed := change(value)) is not None:
        return changed
    if isinstance(value, Node):
        return attrs.evolve(value, parts=tuple(transform(part, change) for part in value.parts))
    return value


def within(value: Value) -> Iterator[Value]:
    yield value
    for part in value.parts if isinstance(value, Node) else ():
        yield from within(part)


def is_varying(*values: Value) -> bool:
    return any(
        (isinstance(part, Scalar | Slot) and part.varying)
        or (isinstance(part, Array) and known(part.parts[2]) != Const(0))
        for value in values
        for part in within(value)
    )


def known(value: Value) -> Value:
    """A scalar that turned out to be a literal, as a constant."""
    if isinstance(value, Scalar) and value.literal is not None and value.kind != "ref":
        return Const(np.array(value.literal)[()] if value.numpy else value.literal)
    return value


def kind_of(value: Value | None) -> Kind | None:
    """The kind of a number, and None for anything else."""
    if isinstance(value, Scalar | Slot):
        return value.kind
    if not isinstance(value, Const):
        return None
    if isinstance(value.value, bool | np.bool_):
        return "bool"
    if isinstance(value.value, int | np.integer):
        return "int" if -(2**63) <= value.value < 2**63 else None
    return "float" if isinstance(value.value, float | np.floating) else None


def is_numpy(value: Value) -> bool:
    return (
        isinstance(value.value, np.generic)
        if isinstance(value, Const)
        else getattr(value, "numpy", False)
    )


def constant(value: Any) -> Value:
    """For an object that cannot change."""
    if type(value) is tuple:
        return Struct(tuple(map(constant, value)))
    return Const(value)


def advice(value: Value, otherwise: str) -> str:
    """What to write in place of an object that is not compiled."""
    module = type(value.value).__module__ if isinstance(value, Const) else ""
    if module.startswith("pandas"):
        return "Pass each column to the model as an argument."
    if module.startswith("scipy.stats"):
        return "Use a distribution from ppl.dist and its log_density(), or scipy.special."
    return otherwise


def describe(value: Value) -> str:
    match value:
        case Const(held):
            name = getattr(held, "__qualname__", None) if callable(held) else None
            name = held.__name__ if isinstance(held, np.ufunc) else name
            return name or ("None" if held is None else f"a {type(held).__name__}")
        case Struct(cls=cls) | Array(cls=cls) | Link(cls=cls):
            return f"a {cls.__name__}"
        case History():
            return "a growing list"
        case Union():
            return " or ".join(dict.fromkeys(map(describe, value.options)))
    return f"a number of type {kind_of(value)}"
