"""Tuples, lists, ranges, dicts and arrays, as things to measure, index and loop over."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from types import GeneratorType
from typing import Any

import attrs
import numpy as np

from ppl.backends.native.compiler import (
    arithmetic,
    arrays,
    calls,
    heap,
    histories,
    operators,
    prelude,
)
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.emitter import Emitter, Unreachable
from ppl.backends.native.compiler.shapes import flatten, join_all, shape_of
from ppl.backends.native.compiler.values import (
    NONE,
    Array,
    Const,
    History,
    Struct,
    Unsupported,
    Value,
    advice,
    describe,
    is_numpy,
    is_varying,
    kind_of,
    known,
    within,
)

ITERATORS = (zip, enumerate, reversed)
LONGEST_DISPLAY = 16
_OPERATIONS = (
    *("__add__", "__radd__", "__mul__", "__rmul__", "__eq__", "__ne__"),
    *("__getitem__", "__iter__", "__len__", "__bool__", "__contains__"),
)
"""A named tuple that defines one of these is no longer just a sequence."""


def is_display(value: Value) -> bool:
    """Whether it is a tuple or list whose length is known."""
    return (
        isinstance(value, Struct)
        and isinstance(value.cls, type)
        and issubclass(value.cls, tuple | list)
        and not any(inspect.isfunction(getattr(value.cls, name, None)) for name in _OPERATIONS)
    )


def check_reusable(value: Value) -> None:
    """For a value that is given a name, and so may be read twice."""
    for part in within(value):
        if isinstance(part, Struct) and part.cls in (GeneratorType, *ITERATORS):
            raise Unsupported(
                f"{describe(part)} is not compiled as a variable. Use it where it is made."
            )


def is_list(value: Value) -> bool:
    """Whether it is a tuple or a list of any length."""
    listed = isinstance(value, Array) and value.cls is not np.ndarray
    return listed or is_display(value) or isinstance(value, History)


def display(e: Emitter, items: Sequence[Value], cls: type = list) -> Value:
    """A list stays in registers, unless the model changes it."""
    if cls is not list:
        return Struct(tuple(items), cls)
    site = e.key()
    if not e.is_marked(site, "changed"):
        return Struct(tuple(items), list, sites=frozenset({site}))
    return arrays.from_items(e, items, list, site)


def indexable(e: Emitter, value: Value) -> Value:
    """What a loop over the value runs through."""

    def convert(items: Value) -> Value:
        if isinstance(items, History):
            return histories.as_array(e, items)
        if isinstance(items, Struct) and items.cls is dict:
            return Struct(tuple(map(Const, items.keys)))
        length(e, items)
        return items

    return e.split(convert, value)


def length(e: Emitter, value: Value) -> Scalar:
    def measure(items: Value) -> Value:
        if isinstance(items, Array):
            return items.parts[3]
        if isinstance(items, History):
            return items.parts[1]
        if isinstance(items, Struct) and (is_display(items) or items.cls is dict):
            return Const(len(items.parts))
        if isinstance(items, Struct) and items.cls is range:
            return _range_length(e, *map(e.number, items.parts))
        if isinstance(items, Struct) and items.cls in ITERATORS:
            lengths = [
                length(e, part) for part in (items.parts if items.cls is zip else items.parts[:1])
            ]
            return functools.reduce(lambda a, b: (b < a).choose(b, a), lengths)
        raise Unsupported(
            f"{describe(items)} cannot be measured or looped over natively. "
            + advice(items, "Use a list, a range or an array.")
        )

    return e.number(e.split(measure, value))


def _range_length(e: Emitter, start: Scalar, stop: Scalar, step: Scalar) -> Scalar:
    span = (step < 0).choose(start - stop, stop - start)
    if step.literal not in (1, -1):
        span = e.number(operators.binary(e, operator.floordiv, span + abs(step) - 1, abs(step)))
    return (span > 0).choose(span, 0)


def item(e: Emitter, value: Value, index: Scalar) -> Value:
    """For an index known to be in range."""

    def fetch(items: Value) -> Value:
        if isinstance(items, Array):
            return arrays.indexed(e, items, [index])
        if isinstance(items, History):
            return histories.item(e, items, index)
        assert isinstance(items, Struct)
        first = items.parts[0] if items.parts else NONE
        if items.cls is range:
            return known(e.number(first) + index * e.number(items.parts[2]))
        if items.cls is zip:
            return Struct(tuple(item(e, part, index) for part in items.parts))
        if items.cls is enumerate:
            return Struct((known(e.number(items.parts[1]) + index), item(e, first, index)))
        if items.cls is reversed:
            return item(e, first, length(e, first) - 1 - index)
        return select(e, [(index.equals(i), part) for i, part in enumerate(items.parts)])

    return e.split(fetch, value)


def select(e: Emitter, options: Sequence[tuple[Scalar, Value]]) -> Value:
    """The option whose condition holds, without branching."""
    options = [option for option in options if option[0].literal is None or option[0].literal]
    if len(options) <= 1:
        for _, value in options:
            return value
        raise Unreachable
    shape = join_all(shape_of(value) for _, value in options)
    assert shape
    scalars = flatten(e.code, options[-1][1], shape)
    for holds, value in options[:-1]:
        scalars = [
            holds.choose(new, old) for new, old in zip(flatten(e.code, value, shape), scalars)
        ]
    chosen = iter(scalars)
    return e.build(shape, lambda _: next(chosen))


def items_of(e: Emitter, value: Value, count: int | None = None) -> list[Value]:
    """All the items, of which there must be `count`, or else a number known now."""
    value = indexable(e, value)
    size = length(e, value)
    if count is None:
        if size.literal is None:
            raise Unsupported(
                "the length of this is not known before it runs. Unpack it into names, or index it."
            )
        count = size.literal
    e.check(size.differs(count), _unpack, size, Const(count))
    return [item(e, value, e.code.literal(index)) for index in range(count)]


def _unpack(size: int, count: int) -> None:
    got = f"not enough values to unpack (expected {count}, got {size})"
    raise ValueError(got if size < count else f"too many values to unpack (expected {count})")


def position(e: Emitter, key: Value, size: Scalar, container: Value) -> Scalar:
    """An index, counted from the front and checked."""
    if kind_of(key) not in ("int", "bool") or (
        kind_of(key) == "bool" and arrays.is_ndarray(container)
    ):
        raise Unsupported(
            f"an index must be an int, and this may be {describe(key)}. Convert it with int()."
        )
    index = e.number(key).to("int")
    if e.checked:
        name = "array" if arrays.is_ndarray(container) else describe(container).split()[-1]
        e.check((index >= size) | (index < -size), _out_of_range, Const(name), key, size)
    return (index < 0).choose(index + size, index)


def _out_of_range(name: str, index: int, size: int) -> None:
    raise IndexError(f"{name} index {index} is out of range for length {size}")


def subscript(e: Emitter, container: Value, key: Value) -> Value:
    def fetch(items: Value, key: Value) -> Value:
        if isinstance(items, Struct) and items.cls is dict:
            return look_up(e, items, key, None)
        sliced = isinstance(key, Struct) and key.cls is slice
        if isinstance(items, History) and sliced:
            items = histories.as_array(e, items)
        if isinstance(items, Array):
            return arrays.subscript(e, items, key)
        if isinstance(items, Struct) and items.cls in ITERATORS:
            raise Unsupported(f"{describe(items)} cannot be indexed. Index what it was made from.")
        if not sliced:
            return item(e, items, position(e, key, length(e, items), items))
        assert isinstance(key, Struct)
        limits = [known(part) for part in key.parts]
        if (
            isinstance(items, Struct)
            and is_display(items)
            and all(isinstance(c, Const) for c in limits)
        ):
            parts = items.parts[slice(*(c.value for c in limits if isinstance(c, Const)))]
            return display(e, parts, list if items.cls is list else tuple)
        listed = arrays.as_array(e, items, copy=True)
        if listed.ndim > 1:
            raise Unsupported("nested tuples are sliced only by constants. Use an array.")
        cls = tuple if is_tuple(items) else list
        return arrays.subscript(e, attrs.evolve(listed, cls=cls), key)

    return e.split(fetch, container, key)


def look_up(e: Emitter, table: Struct, key: Value, default: Value | None) -> Value:
    found = [
        operators.truth(e, operators.binary(e, operator.eq, key, Const(k))) for k in table.keys
    ]
    missing = ~functools.reduce(operator.or_, found, e.code.literal(False))
    if default is None:
        e.check(missing, operator.getitem, Struct((), dict), key)
    return select(e, [*zip(found, table.parts), *([] if default is None else [(missing, default)])])


def with_entry(value: Value, table: Value, key: Value) -> Value:
    assert isinstance(table, Struct)
    if not (isinstance(key, Const) and operators.is_foldable(key)):
        raise Unsupported("a dict is compiled only with constant keys. Use an array instead.")
    entries = {**dict(zip(table.keys, table.parts)), key.value: value}
    return attrs.evolve(table, parts=tuple(entries.values()), keys=tuple(entries))


def assign_item(e: Emitter, container: Value, key: Value, value: Value) -> Value:
    def store(items: Value, key: Value, value: Value) -> Value:
        if isinstance(items, Array):
            arrays.assign(e, items, key, value)
        elif isinstance(items, Struct) and items.cls is list:
            for site in items.sites:  # the next pass puts it in the heap
                e.mark(site, "changed")
        else:
            raise Unsupported(
                f"changing an item of {describe(items)} is not compiled. "
                "Use an array, a list of numbers, or a dict that this function starts with `{}`."
            )
        return NONE

    return e.split(store, container, key, value)


def fold(e: Emitter, items: Value, start: Value, step: Callable[[Value, Value], Value]) -> Value:
    """`functools.reduce`, unrolled if the items are few and so may differ in kind."""
    items = indexable(e, items)
    size = length(e, items)
    if size.literal is not None and size.literal <= LONGEST_DISPLAY:
        return functools.reduce(step, items_of(e, items), start)
    return arrays.fold_indexes(
        e, [size], start, lambda total, at: step(total, item(e, items, at[0]))
    )


def contains(e: Emitter, items: Value, wanted: Value) -> Value:
    def step(found: Value, value: Value) -> Value:
        return e.number(found) | operators.truth(e, operators.binary(e, operator.eq, wanted, value))

    return fold(e, items, Const(False), step)


def combined(e: Emitter, op: Any, left: Value, right: Value) -> Value:
    """`+` and `*` of lists and tuples."""
    if op is operator.mul:
        items, times = (left, right) if is_list(left) else (right, left)
        count = e.number(times)
        if isinstance(items, Struct) and count.kind == "int":
            if count.literal is not None and count.literal * len(items.parts) <= LONGEST_DISPLAY:
                return display(e, items.parts * count.literal, list if items.cls is list else tuple)
            if len(items.parts) == 1 and (kind := kind_of(items.parts[0])):
                size = (count > 0).choose(count, 0)
                cls, numpy = list if items.cls is list else tuple, is_numpy(items.parts[0])
                array = heap.new_array(e, kind, [size], is_varying(items), cls, numpy=numpy)
                e.repeat(size, lambda index: heap.put(e, array, [index], items.parts[0]))
                return array
    elif (
        isinstance(left, Struct)
        and isinstance(right, Struct)
        and is_display(left)
        and is_display(right)
        and (left.cls is list) == (right.cls is list)
    ):
        return display(e, left.parts + right.parts, list if left.cls is list else tuple)
    elif all(is_list(side) and is_tuple(side) == is_tuple(left) for side in (left, right)):
        joined = calls.call(e, Const(prelude.joined), [indexable(e, left), indexable(e, right)])
        return as_list(e, joined, tuple) if is_tuple(left) else joined
    return arithmetic.binary(e, op, left, right)


def is_tuple(value: Value) -> bool:
    return issubclass(getattr(value, "cls", list), tuple)


def as_list(e: Emitter, value: Value, cls: type = list) -> Value:
    """`list(value)` or `tuple(value)`."""
    items = indexable(e, value)
    size = length(e, items)
    if size.literal is not None and size.literal <= LONGEST_DISPLAY:
        return display(e, items_of(e, items), cls)
    if isinstance(items, Array) and items.kind and items.ndim == 1:
        return heap.copy_as(e, items, cls)
    if not isinstance(value, History):
        items = indexable(
            e, fold(e, items, histories.start(e), functools.partial(histories.append, e))
        )
    assert isinstance(items, Array)
    return as_list(e, items, cls) if items.kind else attrs.evolve(items, cls=cls)
