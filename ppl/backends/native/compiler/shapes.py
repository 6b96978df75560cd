"""Find a shape that holds several values, and move values into and out of shapes."""

import enum
import functools
from collections.abc import Callable, Iterable
from types import GeneratorType

import attrs

from ppl.backends.native.compiler.assembly import Code, Kind, Scalar
from ppl.backends.native.compiler.values import (
    Array,
    Const,
    History,
    Link,
    Method,
    Node,
    Slot,
    Struct,
    Union,
    Unsupported,
    Value,
    describe,
    is_numpy,
    kind_of,
    known,
    transform,
    within,
)
from ppl.lang.model import Model

_WIDTH: list[Kind | None] = ["bool", "int", "ref", "float"]
_MOST_OPTIONS = 32
_MOST_COMPOUND_OPTIONS = 6
_MOST_PARTS = 2_000


def shape_of(value: Value) -> Value:
    def slot(part: Value) -> Value | None:
        part = known(part)
        if isinstance(part, Scalar):
            return Slot(part.kind, part.varying, part.numpy, part.origin)
        return part if isinstance(part, Const) else None

    return transform(value, slot)


def slots(shape: Value | None) -> list[Slot]:
    """Those that need storing."""
    parts = within(shape) if shape else ()
    return [part for part in parts if isinstance(part, Slot) and part.origin is None]


def varied(shape: Value, varying: bool = True) -> Value:
    def change(part: Value) -> Value | None:
        if isinstance(part, Slot) and part.origin is None:
            return attrs.evolve(part, varying=varying)
        return None

    return transform(shape, change)


def _family(shape: Value) -> object:
    """Shapes of one family join part by part; others become the options of a union."""
    match shape:
        case Struct(parts, cls) if cls in (Method, Model, GeneratorType):
            return Struct, cls, parts[0]  # so that a function stays with its own arguments
        case Struct(parts, cls, keys):
            return Struct, cls, keys, len(parts)
        case Array(_, element, cls):
            return Array, cls, shape.ndim, element, shape.series
        case History(_, site) | Link(_, site):
            return type(shape), site
        case Const(enum.Enum()):
            return shape  # even if it is also an int
    return Slot if kind_of(shape) else shape


def join(first: Value | None, second: Value) -> Value:
    if first is None or first == second:
        return second
    if (
        not isinstance(first, Union)
        and not isinstance(second, Union)
        and _family(first) == _family(second)
    ):
        return _join_family(first, second)
    options = {_family(option): option for option in _options(first)}
    for option in _options(second):
        options[_family(option)] = join(options.get(_family(option)), option)
    tags = [shape.parts[0] for shape in (first, second) if isinstance(shape, Union)]
    union = Union(
        (Slot("int", any(getattr(tag, "varying", False) for tag in tags)), *options.values())
    )
    compound = sum(isinstance(option, Node) for option in union.options)
    if (
        len(options) > _MOST_OPTIONS
        or compound > _MOST_COMPOUND_OPTIONS
        or sum(1 for _ in within(union)) > _MOST_PARTS
    ):
        raise Unsupported(
            f"this can be too many different things, such as {describe(second)}. Keep each "
            "variable to one type and length; use floats for Fractions, and append() to grow a "
            "list."
        )
    return union


def join_all(shapes: Iterable[Value]) -> Value | None:
    return functools.reduce(join, shapes, None)


def _options(shape: Value) -> tuple[Value, ...]:
    return shape.options if isinstance(shape, Union) else (shape,)


def _join_family(first: Value, second: Value) -> Value:
    if isinstance(first, Node) and isinstance(second, Node):
        joined = attrs.evolve(first, parts=tuple(map(join, first.parts, second.parts)))
        if isinstance(joined, Struct | Array):
            joined = attrs.evolve(joined, sites=joined.sites | getattr(second, "sites", set()))
        if isinstance(joined, Array) and isinstance(second, Array):
            joined = attrs.evolve(joined, aged=joined.aged or second.aged)
        return joined
    kind = max(kind_of(first), kind_of(second), key=_WIDTH.index)
    assert kind
    varying = any(getattr(part, "varying", False) for part in (first, second))
    return Slot(kind, varying, is_numpy(first) or is_numpy(second))


def number(code: Code, value: Value) -> Scalar:
    if isinstance(value, Scalar):
        return value
    if not isinstance(value, Const) or not kind_of(value):
        raise Unsupported(f"a number is needed here, and this is {describe(value)}.")
    scalar = code.literal(value.value.item() if is_numpy(value) else value.value)
    scalar.numpy = is_numpy(value)
    return scalar


def flatten(code: Code, value: Value | None, shape: Value) -> list[Scalar]:
    """One scalar for each of the shape's slots. An absent value gives zeros."""
    if value is None:
        return [code.literal(0).to(slot.kind) for slot in slots(shape)]
    if isinstance(shape, Slot):
        return [number(code, value).to(shape.kind)] if shape.origin is None else []
    if isinstance(shape, Union):
        given = {_family(shape_of(option)): option for option in _options(value)}
        families = [_family(option) for option in shape.options]
        tag = code.literal(families.index(next(iter(given))))
        for index, family in list(enumerate(given))[1:]:
            assert isinstance(value, Union)
            tag = number(code, value.parts[0]).equals(index).choose(families.index(family), tag)
        parts = [flatten(code, given.get(f), option) for f, option in zip(families, shape.options)]
        return [tag, *(scalar for part in parts for scalar in part)]
    if isinstance(shape, Node):
        assert isinstance(value, Node)
        return [
            s for part, inner in zip(value.parts, shape.parts) for s in flatten(code, part, inner)
        ]
    return []


def fill(shape: Value, scalar_for: Callable[[Slot], Scalar]) -> Value:
    """The value of this shape. `scalar_for` is asked about each slot in order, inputs included."""

    def change(part: Value) -> Value | None:
        if not isinstance(part, Slot):
            return None
        return attrs.evolve(scalar_for(part), numpy=part.numpy, origin=part.origin)

    return transform(shape, change)
