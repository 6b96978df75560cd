"""From machine words back to Python values, many particles at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MethodType
from typing import Any

import attrs
import numpy as np

from ppl.backends.native.compiler.histories import link_shape
from ppl.backends.native.compiler.program import Program
from ppl.backends.native.compiler.shapes import slots
from ppl.backends.native.compiler.state import Place
from ppl.backends.native.compiler.values import (
    Array,
    Const,
    History,
    Link,
    Method,
    Slot,
    Struct,
    Text,
    Union,
    Value,
)
from ppl.backends.native.control import SIZE_BITS
from ppl.backends.outcome import Column
from ppl.dist.base import Family
from ppl.lang.model import Model
from ppl.numerics.arrays import Ints


def rows(column: Column) -> list[Any]:
    if isinstance(column, np.ndarray):
        return column.tolist() if column.ndim == 1 else list(column)
    return column


def merged(parts: Sequence[tuple[Ints, Column]], count: int) -> Column:
    """One column from parts, each with the rows that it fills."""
    if len(parts) == 1:
        return parts[0][1]
    arrays = [part for _, part in parts if isinstance(part, np.ndarray)]
    if parts and len(arrays) == len(parts) and len({array.shape[1:] for array in arrays}) == 1:
        whole = np.empty((count, *arrays[0].shape[1:]), np.result_type(*arrays))
        for (where, _), array in zip(parts, arrays):
            whole[where] = array
        return whole
    values: list[Any] = [None] * count
    for where, part in parts:
        for row, value in zip(where.tolist(), rows(part)):
            values[row] = value
    return values


def _typed(words: Ints, slot: Slot) -> np.ndarray[Any, Any]:
    return (
        words.view(np.float64)
        if slot.kind == "float"
        else words != 0
        if slot.kind == "bool"
        else words
    )


@attrs.frozen
class Decoder:
    program: Program
    heap: Ints
    objects: Mapping[int, Any]
    lane: int = 0
    """Whose part of an interleaved array to read."""

    def layout_numbers(self, blocks: Ints) -> Ints:
        return self.heap[blocks] >> SIZE_BITS

    def at(self, addresses: Ints, shape: Value) -> Column:
        words = (self.heap[addresses + offset] for offset in range(len(slots(shape))))
        return self.decode(shape, words, len(addresses))

    def field(self, blocks: Ints, shape: Struct, index: int) -> Column:
        """One part of blocks that hold this Struct."""
        before = len(slots(Struct(shape.parts[:index])))
        return self.at(blocks + 1 + before, shape.parts[index])

    def saved(
        self, label: int, path: Sequence[int], count: int, words: Callable[[Place], Ints]
    ) -> Column:
        """A part of what particles saved at a label, by its position at each level."""
        stop = self.program.stops[label]
        shape: Value = stop.shape
        before = 0
        for position in path:
            assert isinstance(shape, Struct)
            before += len(slots(Struct(shape.parts[:position])))
            shape = shape.parts[position]
        return self.decode(shape, map(words, stop.places[before:]), count)

    def decode(self, shape: Value, words: Iterator[Ints], count: int) -> Column:
        """`words` gives each of the shape's slots in turn, for all the rows."""
        if isinstance(shape, Const):
            return [shape.value] * count
        if isinstance(shape, Slot):
            return _typed(
                next(words) if shape.origin is None else np.full(count, self.heap[shape.origin]),
                shape,
            )
        if isinstance(shape, Union):
            return self._union(shape, words, count)
        assert isinstance(shape, Struct | Array | History | Link)
        parts = [self.decode(part, words, count) for part in shape.parts]
        if isinstance(shape, Struct):
            fields = zip(*map(rows, parts)) if parts else [()] * count
            return [_instance(shape, row) for row in fields]
        numbers = [np.asarray(part, np.int64) for part in parts]
        if isinstance(shape, Link):
            return [self.objects[address] for address in numbers[0].tolist()]
        return (
            self._arrays(shape, numbers)
            if isinstance(shape, Array)
            else self._histories(shape, *numbers)
        )

    def _union(self, shape: Union, words: Iterator[Ints], count: int) -> Column:
        tags, parts = next(words), []
        for tag, option in enumerate(shape.options):
            where = np.flatnonzero(tags == tag)
            own = [next(words)[where] for _ in slots(option)]
            if len(where):
                parts.append((where, self.decode(option, iter(own), len(where))))
        return merged(parts, count)

    def _arrays(self, shape: Array, parts: list[Ints]) -> Column:
        starts = parts[0] + parts[1] + parts[2] * self.lane
        sizes, strides = np.stack(parts[3 : 3 + shape.ndim], 1), parts[3 + shape.ndim :]
        same = (sizes == sizes[:1]).all()
        groups = []
        for size in sizes[:1] if same else np.unique(sizes, axis=0):
            where = np.flatnonzero((sizes == size).all(1))
            addresses = starts[where]
            for axis, (length, stride) in enumerate(zip(size, strides)):
                addresses = addresses[..., None] + np.multiply.outer(
                    stride[where], np.arange(length)
                ).reshape(len(where), *[1] * axis, length)
            groups.append((where, self._elements(shape, addresses)))
        return merged(groups, len(starts))

    def _elements(self, shape: Array, addresses: Ints) -> Column:
        if isinstance(shape.element, Slot):
            table = _typed(self.heap[addresses], shape.element)
            return table if shape.cls is np.ndarray else list(map(shape.cls, table.tolist()))
        items = rows(self.at(addresses.ravel(), shape.element)) if shape.element else []
        width = addresses.shape[1]
        lists = [items[row * width : (row + 1) * width] for row in range(len(addresses))]
        return [
            np.array(row, object) if shape.cls is np.ndarray else shape.cls(row) for row in lists
        ]

    def _histories(self, shape: History, lasts: Ints, lengths: Ints) -> Column:
        from ppl.backends.native.collector import follow

        element = self.program.shapes.get((shape.site, "element"))
        if element is None:
            return [[] for _ in lasts]
        links, _ = follow(self.heap, lasts, np.ones(len(self.program.layouts), bool))
        items, ends = rows(self.field(links, link_shape(element), 1)), np.cumsum(lengths).tolist()
        return [items[start:end] for start, end in zip([0, *ends], ends)]


def _instance(shape: Struct, fields: tuple[Any, ...]) -> Any:
    cls, named = shape.cls, dict(zip(shape.keys, fields))
    if cls is tuple or cls is list:
        return cls(fields)
    if cls is dict:
        return named
    if cls is Text:
        return shape.keys[0].format(*fields)
    if issubclass(cls, tuple):
        return tuple.__new__(cls, fields)
    if cls in (range, slice, zip, enumerate, reversed, Model):
        return cls(*fields)
    if cls is Method:
        return MethodType(*fields)
    if issubclass(cls, Family):
        return cls(**{field.name: named[field.name] for field in attrs.fields(cls) if field.init})
    instance = object.__new__(cls)
    for name, value in named.items():
        object.__setattr__(instance, name, value)
    return instance
