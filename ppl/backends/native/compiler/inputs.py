"""Arguments and globals: their shapes, which the code is compiled for, and their words."""

import dataclasses
import enum
import functools
import inspect
import struct
from collections.abc import Callable, Hashable, Iterable
from fractions import Fraction
from types import MethodType, SimpleNamespace
from typing import Any

import attrs
import numpy as np

from ppl.backends.native.compiler.assembly import Kind
from ppl.backends.native.compiler.shapes import join, slots
from ppl.backends.native.compiler.values import (
    Array,
    Const,
    Link,
    Method,
    Node,
    Slot,
    Struct,
    Union,
    Unsupported,
    Value,
    kind_of,
    transform,
)
from ppl.backends.native.control import RESERVED
from ppl.dist.base import Family
from ppl.errors import NotNative
from ppl.lang.data import Column, is_series
from ppl.lang.model import Model
from ppl.lang.sharing import ATOM_BASES, is_users_class
from ppl.numerics.arrays import Ints
from ppl.numerics.streams import normal_quantile

_SHORT_TUPLE = 8
_FLOAT = Slot("float")
_MOST_KEYS = 64
_KINDS: dict[str, Kind] = {"b": "bool", "i": "int", "u": "int", "f": "float"}
_ARRAYS = (np.ndarray, np.ma.MaskedArray, np.memmap, Column)
_NUMBERS = frozenset({bool, int, float, np.bool_, np.int64, np.float64})


def _fields(value: Any) -> tuple[Any, tuple[Any, ...], list[Any]] | None:
    """The class, keys and parts of a value that becomes a Struct."""
    cls = type(value)
    if isinstance(value, tuple):
        named = getattr(cls, "_fields", ())
        return (cls, named, list(value)) if named or len(value) <= _SHORT_TUPLE else None
    if (
        cls is dict
        and len(value) <= _MOST_KEYS
        and all(type(key) in (str, int, bool) for key in value)
    ):
        return dict, tuple(value), list(value.values())
    if cls in (range, slice):
        return cls, ("start", "stop", "step"), [value.start, value.stop, value.step]
    if cls is MethodType and value is not normal_quantile:
        return Method, (), [value.__func__, value.__self__]
    if cls is Model:
        return Model, (), [value.function, _Arguments(value.args), value.kwargs]
    if cls is _Arguments:
        return tuple, (), list(value.items)
    if isinstance(value, Family):
        names = tuple(field.name for field in attrs.fields(cls))
        return (
            getattr(cls, "scalar_family", cls),
            names,
            [_inexact(getattr(value, n), n) for n in names],
        )
    if isinstance(value, (*ATOM_BASES, list, dict, set)) or not (
        is_users_class(cls) or cls is SimpleNamespace
    ):
        return None
    if inspect.isfunction(cls.__getattribute__):
        return None
    declared = (
        dataclasses.fields(cls)
        if dataclasses.is_dataclass(cls)
        else attrs.fields(cls)
        if attrs.has(cls)
        else ()
    )
    listed = [
        *(field.name for field in declared),
        *getattr(cls, "__slots__", ()),
        *getattr(value, "__dict__", ()),
    ]
    names = tuple(
        name for name in dict.fromkeys(listed) if not name.startswith("__") and hasattr(value, name)
    )
    return cls, names, [getattr(value, name) for name in names]


@attrs.frozen
class _Arguments:
    items: tuple[Any, ...]


def _inexact(parameter: Any, name: str) -> Any:
    if name == "values":  # a Choice hands these back as they are
        return parameter
    if type(parameter) is tuple:
        return tuple(_inexact(item, name) for item in parameter)
    return float(parameter) if isinstance(parameter, Fraction) else parameter


def _kinds(items: Any) -> set[type]:
    """The types in a list, or in a list of equally long lists."""
    kinds = set(map(type, items))
    if kinds == {list} and len(set(map(len, items))) == 1:
        return {type(item) for row in items for item in row}
    return kinds


def _numbers(value: Any) -> tuple[np.ndarray[Any, Any] | None, bool]:
    """The value as an array, if it is a full table of machine numbers; and if any is numpy's."""
    if isinstance(value, np.ndarray):
        plain = value.dtype.kind in _KINDS and value.ndim and not np.ma.is_masked(value)
        return np.asarray(value) if plain else None, True
    kinds = _kinds(value)
    if kinds == {float} and type(value[0]) is float:  # the usual data, which numpy is slower at
        return np.frombuffer(struct.pack(f"{len(value)}d", *value)), False
    array = np.array(value) if kinds and kinds <= _NUMBERS else None
    exact = array is not None and array.dtype.kind in (
        "bif" if kinds & {float, np.float64} else "bi"
    )
    return array if exact else None, bool(kinds - {bool, int, float})


def _wraps_early(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iu" and dtype != np.int64


def _is_listed(value: Any) -> bool:
    return type(value) in (list, tuple) or (type(value) in _ARRAYS and value.ndim > 0)


@functools.lru_cache(maxsize=64)
def array_shape(element: Value | None, cls: Any, ndim: int = 1) -> Array:
    lengths = [Slot("int")] * (2 * ndim - 1)
    return Array(
        (Slot("ref"), Const(0), Const(0), *lengths, Const(len(slots(element)))), element, cls
    )


def _merge(first: Value | None, second: Value | None) -> Value | None:
    """As `join`, but the data is yet to be laid out, so sequences can share one layout."""
    if first is None or second is None or first == second:
        return first or second
    pair = first, second
    if all(isinstance(s, Array | Struct) and s.cls in (list, tuple) for s in pair):
        assert isinstance(first, Array | Struct) and isinstance(second, Array | Struct)
        same_length = (
            isinstance(first, Struct)
            and isinstance(second, Struct)
            and len(first.parts) == len(second.parts)
        )
        if (
            first.cls is second.cls
            and not same_length
            and all(getattr(s, "ndim", 1) == 1 for s in pair)
        ):
            items = [
                item
                for s in (first, second)
                for item in ([s.element] if isinstance(s, Array) else s.parts)
            ]
            return array_shape(functools.reduce(_merge, items, None), first.cls)
    if (
        isinstance(first, Struct)
        and isinstance(second, Struct)
        and (first.cls, first.keys, len(first.parts))
        == (second.cls, second.keys, len(second.parts))
    ):
        return attrs.evolve(first, parts=tuple(map(_merge, first.parts, second.parts)))  # type: ignore[arg-type]
    return join(first, second)


class _SelfContaining(Exception):
    pass


class Encoder:
    """Lays Python objects out in words."""

    def __init__(self, linked: set[type]) -> None:
        self.linked = linked
        self.link_shapes: dict[type, Value] = {}
        self.objects: dict[int, Any] = {}
        """The object behind each Link, by address."""
        self._arrays: dict[int, tuple[Any, tuple[np.ndarray[Any, Any] | None, bool]]] = {}
        self._seen: dict[int, Any] = {}
        self._addresses: dict[int, int] = {}
        self._blocks: list[Any] = []
        self._unwritten: list[tuple[int, Any]] = []
        self._size = 0

    def _array(self, value: Any) -> tuple[np.ndarray[Any, Any] | None, bool]:
        if id(value) not in self._arrays:
            self._arrays[id(value)] = value, _numbers(value)
        return self._arrays[id(value)][1]

    def fits(self, value: Any, shape: Value) -> bool:
        if isinstance(shape, Const) and shape.value is value:
            return True
        return shape == (_FLOAT if type(value) is float else self.shape(value))

    def shape(self, value: Any) -> Value:
        while True:
            try:
                nodes: list[Any] = []
                shape = self._shape(value, (), nodes)
                for node in nodes:  # grows as it goes, since a tree may be deeper than the stack
                    merged = _merge(self.link_shapes.get(type(node)), self._struct(node, (), nodes))
                    assert merged
                    self.link_shapes[type(node)] = merged
                return shape
            except _SelfContaining:
                self._seen.clear()
            except RecursionError:
                raise Unsupported(
                    "this data is nested too deeply. Hold it in arrays or dataclasses."
                ) from None

    def _shape(self, value: Any, owners: tuple[type, ...], nodes: list[Any]) -> Value:
        cls = type(value)
        if isinstance(value, enum.Enum):
            return Const(value)
        if isinstance(value, np.ndarray | np.integer) and _wraps_early(value.dtype):
            raise Unsupported(
                f"this uses numbers of type {value.dtype}, which wrap around. "
                "Convert them with .astype(int) outside the model."
            )
        if kind := kind_of(Const(value)):
            if cls not in _NUMBERS and not isinstance(value, np.generic):
                raise Unsupported(f"a {cls.__name__} is not compiled. Use a plain float or int.")
            return Slot(kind, numpy=isinstance(value, np.generic))
        if cls in self.linked:
            if id(value) not in self._seen:
                nodes.append(self._seen.setdefault(id(value), value))
            return Link((Slot("ref"),), cls)
        if fields := self._struct(value, owners, nodes):
            return fields
        if is_series(value):
            raise Unsupported("this uses a pandas Series that is not an argument. Pass it as one.")
        if not _is_listed(value):
            return Const(value)
        holder: Any = np.ndarray if isinstance(value, np.ndarray) else cls
        array, from_numpy = self._array(value)
        if array is not None:
            shape = array_shape(
                Slot(_KINDS[array.dtype.kind], numpy=from_numpy), holder, array.ndim
            )
            is_labelled = type(value) is Column and value.series is not None
            return attrs.evolve(shape, series=True) if is_labelled else shape
        shapes = dict.fromkeys(self._shape(item, owners, nodes) for item in value)
        return array_shape(functools.reduce(_merge, shapes, None), holder)

    def _struct(self, value: Any, owners: tuple[type, ...], nodes: list[Any]) -> Struct | None:
        if (fields := _fields(value)) is None:
            return None
        cls, keys, parts = fields
        if cls in owners and is_users_class(cls):
            self.linked.add(cls)
            raise _SelfContaining
        return Struct(tuple(self._shape(part, (*owners, cls), nodes) for part in parts), cls, keys)

    def heap(self, roots: Iterable[tuple[Any, Value]], table_size: int) -> Ints:
        """The roots' words side by side, and after them all that they refer to."""
        self._blocks, self._size = [None], table_size
        self._blocks[0] = [0] * RESERVED + [word for root in roots for word in self._words(*root)]
        for index, node in self._unwritten:  # grows as it goes
            self._blocks[index] = self._words(node, self.link_shapes[type(node)])
        return np.concatenate([np.asarray(block, np.int64) for block in self._blocks])

    def _place(self, block: Any, size: int) -> int:
        self._blocks.append(block)
        self._size += size
        return self._size - size

    def _words(self, value: Any, shape: Value | None) -> list[int]:
        match shape:
            case Const():
                return []
            case Slot("float"):
                return list(struct.unpack("q", struct.pack("d", value)))
            case Slot():
                return [int(value)]
            case Struct(parts):
                items = (_fields(value) or ((), (), []))[2]
                return [
                    word for item, part in zip(items, parts) for word in self._words(item, part)
                ]
            case Array():
                return self._array_words(value, shape)
            case Link(_, cls):
                if id(value) not in self._addresses:
                    self._unwritten.append((len(self._blocks), value))
                    address = self._addresses[id(value)] = self._place(
                        None, len(slots(self.link_shapes[cls]))
                    )
                    self.objects[address] = value
                return [self._addresses[id(value)]]
            case Union():
                own = self._shape(value, (), [])
                tag = next(i for i, option in enumerate(shape.options) if _holds(option, own))
                parts_ = [
                    self._words(value, o) if i == tag else [0] * len(slots(o))
                    for i, o in enumerate(shape.options)
                ]
                return [tag, *(word for part in parts_ for word in part)]
        return []

    def _array_words(self, value: Any, shape: Array) -> list[int]:
        array = self._array(value)[0] if shape.kind else None
        if array is None:
            words = [word for item in value for word in self._words(item, shape.element)]
            return [self._place(words, len(words)), len(value)]
        flat = array.astype(float if shape.kind == "float" else np.int64, copy=False).ravel()
        strides = [int(np.prod(array.shape[axis:])) for axis in range(1, array.ndim)]
        return [self._place(flat.view(np.int64), flat.size), *array.shape, *strides]


def _holds(option: Value, shape: Value) -> bool:
    return not isinstance(merged := _merge(option, shape), Union) and merged == option


@attrs.frozen
class _Root:
    get: Callable[[], Any]
    shape: Value
    placed: Value


class Inputs:
    """Everything outside the model that its code was compiled to read."""

    MODEL = "model"

    def __init__(self) -> None:
        self._roots: dict[Hashable, _Root] = {}
        self._size = RESERVED
        self._encoder: Encoder | None = Encoder(set())
        self._linked = self._encoder.linked
        self.link_shapes = self._encoder.link_shapes

    def shape(self, key: Hashable, get: Callable[[], Any]) -> Value:
        if key not in self._roots:
            assert self._encoder
            shape = self._encoder.shape(get())
            self._roots[key] = _Root(get, shape, transform(shape, self._place))
        return self._roots[key].placed

    def _place(self, part: Value) -> Value | None:
        if isinstance(part, Node | Const):
            return None
        self._size += 1
        return attrs.evolve(part, origin=self._size - 1)

    def close(self) -> None:
        """Let go of the data that the code was compiled with."""
        self._encoder = None
        self._roots[self.MODEL] = attrs.evolve(self._roots[self.MODEL], get=lambda: None)

    def encode(self, m: Model[Any, Any]) -> tuple[Ints, dict[int, Any]] | None:
        """The first words of the heap and the linked objects, or None if the code does not fit."""
        encoder = Encoder(set(self._linked))
        values = [m if key == self.MODEL else root.get() for key, root in self._roots.items()]
        shapes = [root.shape for root in self._roots.values()]
        try:
            if (
                not all(map(encoder.fits, values, shapes))
                or encoder.link_shapes != self.link_shapes
            ):
                return None
        except Unsupported:
            return None
        try:
            return encoder.heap(zip(values, shapes), self._size), encoder.objects
        except StopIteration:
            raise NotNative(
                "the items of a list in the data differ too much. Give them one form.", m.line
            ) from None
