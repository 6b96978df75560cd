"""numpy's indexing, broadcasting and conversion."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from ppl.backends.native.compiler import arithmetic, calls, heap, prelude, sequences
from ppl.backends.native.compiler.assembly import Kind, Scalar
from ppl.backends.native.compiler.emitter import Cell, Emitter
from ppl.backends.native.compiler.shapes import join_all, shape_of
from ppl.backends.native.compiler.values import (
    DATA,
    NONE,
    Array,
    Const,
    Slot,
    Struct,
    Union,
    Unsupported,
    Value,
    describe,
    is_numpy,
    is_varying,
    kind_of,
    known,
)


def is_ndarray(value: Value) -> bool:
    return isinstance(value, Array) and value.cls is np.ndarray


def is_array_like(value: Value) -> bool:
    return (
        isinstance(value, Array)
        or sequences.is_list(value)
        or (isinstance(value, Struct) and value.cls is range)
    )


def _view(array: Array, offset: Scalar, axes: Sequence[tuple[Scalar, Scalar]]) -> Array:
    sizes, steps = zip(*axes)
    return attrs.evolve(
        array, parts=tuple(map(known, (array.parts[0], offset, array.parts[2], *sizes, *steps)))
    )


def _axes(e: Emitter, array: Array) -> list[tuple[Scalar, Scalar]]:
    return list(zip(heap.dims(e, array), heap.strides(e, array)))


def transposed(e: Emitter, array: Array) -> Array:
    return _view(array, e.number(array.parts[1]), _axes(e, array)[::-1])


def indexed(e: Emitter, array: Array, indexes: Sequence[Scalar]) -> Value:
    """An element, or a view if there are more axes than indexes."""
    if len(indexes) == array.ndim:
        return heap.element(e, array, indexes)
    axes, offset = _axes(e, array), e.number(array.parts[1])
    for index, (_, stride) in zip(indexes, axes):
        offset = offset + index * stride
    return _view(array, offset, axes[len(indexes) :])


def _slice(e: Emitter, limits: Struct, size: Scalar) -> tuple[Scalar, Scalar, int]:
    """The first index, the length and the step."""
    given = known(limits.parts[2])
    if not isinstance(given, Const) or given.value == 0:
        raise Unsupported("the step of a slice must be a constant. Loop over a range instead.")
    step = given.value or 1
    low, high = (e.code.literal(0), size) if step > 0 else (e.code.literal(-1), size - 1)

    def clamp(limit: Value, default: Scalar) -> Scalar:
        if limit == NONE:
            return default
        if kind_of(limit) != "int":
            raise Unsupported(
                f"a slice's limit must be an int, not {describe(limit)}. Convert it with int()."
            )
        index = e.number(limit)
        index = (index < 0).choose(index + size, index)
        return (index < low).choose(low, (index > high).choose(high, index))

    start = clamp(limits.parts[0], low if step > 0 else high)
    stop = clamp(limits.parts[1], high if step > 0 else low)
    return start, sequences.length(e, Struct((start, stop, Const(step)), range)), step


def _locate(e: Emitter, array: Array, key: Value) -> tuple[Array, list[Scalar]]:
    """A view, and the indexes of its one element if the key picks just one."""
    keys = (
        list(key.parts)
        if is_ndarray(array) and isinstance(key, Struct) and key.cls is tuple
        else [key]
    )
    axes, offset, kept = _axes(e, array), e.number(array.parts[1]), []
    if sum(part != NONE for part in keys) > len(axes):
        raise Unsupported("this has more indexes than the array has axes. Remove one.")
    for part in keys:
        if part == NONE and is_ndarray(array):
            kept.append((e.code.literal(1), e.code.literal(0)))
            continue
        size, stride = axes.pop(0)
        if isinstance(part, Struct) and part.cls is slice:
            start, count, step = _slice(e, part, size)
            kept.append((count, stride * step))
        else:
            start = sequences.position(e, part, size, array)
        offset = offset + start * stride
    zero = e.code.literal(0)
    return (
        (_view(array, offset, kept + axes), [])
        if kept + axes
        else (_view(array, offset, [(zero, zero)]), [zero])
    )


def _picks_many(array: Array, key: Value) -> bool:
    return is_ndarray(array) and is_array_like(key) and not sequences.is_tuple(key)


def _positions(e: Emitter, array: Array, key: Value) -> Value:
    """The indexes in an array of them, or those that a mask selects."""
    picked = as_array(e, key)
    if picked.kind != "bool":
        if picked.sites != {DATA} and e.is_marked("booleans held as ints"):
            raise Unsupported(
                "these indexes could be a mask, since the model mixes booleans with ints. "
                "Start a list or a variable of booleans with False, not 0."
            )
        return picked
    if picked.ndim > 1:
        raise Unsupported("a mask of several axes is not compiled. Use np.where().")
    e.check(heap.dims(e, picked)[0].differs(heap.dims(e, array)[0]), operator.getitem, array, key)
    return calls.call(e, Const(np.flatnonzero), [picked])


def subscript(e: Emitter, array: Array, key: Value) -> Value:
    if _picks_many(array, key):
        picked = _positions(e, array, key)
        if array.ndim > 1:
            with e.explained_by(operator.getitem, array, key), e.unchecked(False):
                return calls.call(e, Const(prelude.rows_at), [array, picked])
        return elementwise(
            e, np.take, lambda i: subscript(e, array, i), picked, depends_on=array, checked=True
        )
    view, indexes = _locate(e, array, key)
    if indexes:
        return heap.element(e, view, indexes)
    if array.cls is list and view.ndim == array.ndim and array.kind and array.sites != {DATA}:
        return heap.copy_as(e, view, list)
    return attrs.evolve(view, series=view.series and getattr(key, "cls", None) is slice)


def assign(e: Emitter, array: Array, key: Value, value: Value) -> None:
    if _picks_many(array, key) and kind_of(value):
        picked = as_array(e, _positions(e, array, key), copy=True)
        return heap.each_index(
            e, heap.dims(e, picked), lambda at: assign(e, array, indexed(e, picked, at), value)
        )
    heap.will_change(e, array, key, value)
    view, indexes = _locate(e, array, key)
    kind = kind_of(value)
    if array.kind is None or array.cls is tuple or not (kind if indexes else is_ndarray(array)):
        raise Unsupported(
            f"putting {describe(value)} here in {describe(array)} is not compiled. "
            "Use an array of numbers."
        )
    if array.cls is list and kind:
        for site in array.sites:
            e.widen((site, "element"), Slot(kind, numpy=is_numpy(value)))
    if indexes:
        return heap.put(e, view, indexes, convert(e, value, array.kind), fresh=False)
    # Copied first, in case it overlaps the target.
    source = as_array(e, value, copy=True) if is_array_like(value) else value
    with e.explained_by(lambda target, items: target.__setitem__(..., items), view, source):
        _, fetch = broadcast(e, [view, source], to_first=True)
    return heap.each_index(
        e,
        heap.dims(e, view),
        lambda at: heap.put(e, view, at, convert(e, fetch(at)[1], view.kind), fresh=False),
    )


def convert(e: Emitter, value: Value, kind: Kind | None) -> Value:
    assert kind
    return arithmetic.to_int(e, value, "trunc", int) if kind == "int" else e.number(value).to(kind)


def _common_kind(values: Sequence[Value]) -> Kind:
    kind = kind_of(join_all(shape_of(value) for value in values) or Slot("float"))
    if kind is None:
        raise Unsupported(
            "only numbers can go in this array or list natively. "
            "Use a tuple, or separate variables."
        )
    return kind


def from_items(e: Emitter, items: Sequence[Value], cls: type, site: int | None = None) -> Array:
    size, numpy = e.code.literal(len(items)), any(map(is_numpy, items))
    array = heap.new_array(e, _common_kind(items), [size], is_varying(*items), cls, site, numpy)
    for index, value in enumerate(items):
        heap.put(e, array, [e.code.literal(index)], value)
    return array


def as_array(e: Emitter, value: Value, copy: bool = False, kind: Kind | None = None) -> Array:
    """`np.asarray`, or with `copy`, `np.array`."""
    if not is_array_like(value):
        raise Unsupported(
            f"{describe(value)} cannot be made an array natively. "
            "Use a list or an array of numbers."
        )
    items = sequences.indexable(e, value)
    if isinstance(items, Array) and items.kind:
        if not copy and kind in (None, items.kind) and (is_ndarray(items) or items.sites == {DATA}):
            element = Slot(items.kind, numpy=True)
            return attrs.evolve(items, cls=np.ndarray, element=element, series=False)
        result = heap.new_array(e, kind or items.kind, heap.dims(e, items), is_varying(items))
        heap.each_index(
            e,
            heap.dims(e, items),
            lambda at: heap.put(e, result, at, convert(e, heap.element(e, items, at), result.kind)),
        )
        return result
    sizes, found = _extent(e, items)
    result = heap.new_array(e, kind or found, sizes, is_varying(items))
    _fill(e, result, [], items)
    return result


def _extent(e: Emitter, value: Value) -> tuple[list[Scalar], Kind]:
    """The shape and kind of nested sequences, going by their first items."""
    if not is_array_like(value):
        return [], _common_kind([value])
    value = sequences.indexable(e, value)
    size = sequences.length(e, value)
    if isinstance(value, Array) and (value.kind or value.element is None):
        return heap.dims(e, value), value.kind or "float"
    if isinstance(value, Struct) and sequences.is_display(value):
        inner = [_extent(e, part) for part in value.parts]
        return [size, *(inner[0][0] if inner else [])], _common_kind(
            [Slot(kind) for _, kind in inner]
        )
    if isinstance(value, Struct):
        return [size], "int"
    e.check(size.equals(0), None)
    sizes, kind = _extent(e, sequences.item(e, value, e.code.literal(0)))
    return [size, *sizes], kind


def _fill(e: Emitter, target: Array, at: list[Scalar], value: Value) -> None:
    if is_array_like(value) != (len(at) < target.ndim):
        raise Unsupported(
            "these items differ in shape, so they make no array. Give them one shape."
        )
    if len(at) == target.ndim:
        return heap.put(e, target, at, convert(e, value, target.kind))
    value = sequences.indexable(e, value)
    size = sequences.length(e, value)
    e.check(size.differs(heap.dims(e, target)[len(at)]), None)
    if isinstance(value, Struct) and sequences.is_display(value):
        for index, part in enumerate(value.parts):
            _fill(e, target, [*at, e.code.literal(index)], part)
        return None
    return e.repeat(
        size, lambda index: _fill(e, target, [*at, index], sequences.item(e, value, index))
    )


def broadcast(
    e: Emitter, operands: Sequence[Value], to_first: bool = False, stretch: bool = True
) -> tuple[list[Scalar], Callable[[Sequence[Scalar]], list[Value]]]:
    """The operands' common shape, and a way to get their elements at an index of it.

    An axis is stretched only if its length is known to be 1; other mismatches fail a check.
    """
    operands = [
        x
        if (isinstance(x, Array) and (x.kind or isinstance(x.element, Union)))
        or not is_array_like(x)
        else as_array(e, x)
        for x in operands
    ]
    shapes = [heap.dims(e, x) if isinstance(x, Array) else [] for x in operands]
    sizes: list[Scalar] = []
    for axis in range(-max(map(len, shapes)), 0):
        lengths = [shape[axis] for shape in shapes if len(shape) >= -axis]
        long = [size for size in lengths if size.literal != 1 or not stretch] or lengths
        if to_first:
            if len(shapes[0]) < -axis:
                e.fail(None)
            long.insert(0, lengths[0])
        # The better known a length is, the better the code.
        sizes.append(
            best := min(
                long, key=lambda size: (size.literal is None, size.origin is None, size.varying)
            )
        )
        for size in long:
            if size.text != best.text:
                e.check(size.differs(best), None)

    def fetch(at: Sequence[Scalar]) -> list[Value]:
        return [
            heap.element(
                e,
                x,
                [i * int(size.literal != 1) for i, size in zip(at[len(at) - len(shape) :], shape)],
            )
            if isinstance(x, Array)
            else x
            for x, shape in zip(operands, shapes)
        ]

    return sizes, fetch


def elementwise(
    e: Emitter,
    python: Callable[..., Any],
    compute: Callable[..., Value],
    *operands: Value,
    depends_on: Value = NONE,
    checked: bool = False,
) -> Array:
    with e.explained_by(python, *operands):
        sizes, fetch = broadcast(e, operands)
    site = e.key()
    kind = kind_of(e.shape((site, "element"))) or "bool"
    result = heap.new_array(e, kind, sizes, is_varying(*operands, depends_on), site=site)

    def body(at: list[Scalar]) -> None:
        with e.unchecked(not checked):
            value = compute(*fetch(at))
        e.widen((site, "element"), Slot(_common_kind([value])))
        heap.put(e, result, at, value)

    heap.each_index(e, sizes, body)
    found = kind_of(e.shape((site, "element"))) or kind  # spares the code that follows a pass
    return attrs.evolve(result, element=Slot(found, numpy=True))


def fold_indexes(
    e: Emitter, sizes: Sequence[Scalar], start: Value, step: Callable[[Value, list[Scalar]], Value]
) -> Value:
    total = Cell(e, e.key())
    total.set(start)
    heap.each_index(e, sizes, lambda at: total.set(step(total.get(), at)))
    return total.get()
