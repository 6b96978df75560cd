"""Allocate, read and write the heap.

Blocks that outlive a pause grow up from the bottom, each under a header for the collector.
Scratch space grows down from the top, and is empty again for each batch of lanes.
"""

from collections.abc import Callable, Hashable, Sequence
from itertools import count

import attrs
import numpy as np

from ppl.backends.native.compiler.aliases import changed_through_alias
from ppl.backends.native.compiler.assembly import Kind, Scalar
from ppl.backends.native.compiler.emitter import Emitter, Unreachable
from ppl.backends.native.compiler.shapes import flatten, shape_of, slots, varied
from ppl.backends.native.compiler.values import (
    DATA,
    Array,
    Const,
    Slot,
    Unsupported,
    Value,
    is_varying,
    known,
    transform,
    within,
)
from ppl.backends.native.control import SIZE_BITS, Field, Status

_MOST_ELEMENTS = 2**31 - 2
_MOST_INTERLEAVED = 8


def _reserve(e: Emitter, words: Scalar) -> None:
    with e.code.only_if(e.state.top.get() + words > e.state.floor.get(), rare=True):
        e.report(Field.WANTED, words + e.setting(Field.CAPACITY) - e.state.floor.get())
        e.leave(Status.HEAP_FULL)


def _take(e: Emitter, words: Scalar) -> Scalar:
    _reserve(e, words)
    start = e.state.top.get()
    e.state.top.set(start + words)
    return start


def _largest(e: Emitter, size: Scalar) -> Scalar:
    return e.mask.choose(size, 0).reduce("smax") if size.varying else size


def _header(e: Emitter, layout: Hashable, size: Scalar) -> Scalar:
    return size + (e.layouts.setdefault(layout, len(e.layouts)) << SIZE_BITS)


def new_block(e: Emitter, purpose: Hashable, value: Value, shape: Value, varying: bool) -> Scalar:
    """A block that holds the value, for each lane if `varying`."""
    code, fields = e.code, flatten(e.code, value, shape)
    size = code.literal(len(fields) + 1)
    fields.insert(0, _header(e, (purpose, shape), size))
    start = _take(e, size * (e.code.lanes if varying else 1))
    address = start + code.lane_numbers * size if varying else start
    if varying and len(fields) <= _MOST_INTERLEAVED:
        code.store_interleaved(e.setting(Field.HEAP), start, fields)
    else:
        store_words(e, address, fields)
    return address.to("ref")


def store_words(e: Emitter, address: Scalar, words: Sequence[Scalar]) -> None:
    for index, word in enumerate(words):
        e.code.store(e.setting(Field.HEAP), address + index, word, e.mask)


def load(e: Emitter, address: Scalar, shape: Value) -> Value:
    heap, offsets = e.setting(Field.HEAP), count()
    return e.build(
        shape, lambda slot: e.code.load(heap, address + next(offsets), e.mask).bits(slot.kind)
    )


def dims(e: Emitter, array: Array) -> list[Scalar]:
    return [e.number(part) for part in array.parts[3 : 3 + array.ndim]]


def strides(e: Emitter, array: Array) -> list[Scalar]:
    return [e.number(part) for part in array.parts[3 + array.ndim :]]


def _array(
    e: Emitter,
    template: Array,
    base: Scalar,
    offset: int,
    spread: int,
    sizes: Sequence[Scalar],
    step: int,
) -> Array:
    steps = [e.code.literal(step)]
    for size in reversed(sizes[1:]):
        steps.insert(0, steps[0] * size)
    parts: tuple[Value, ...] = (base.to("ref"), Const(offset), Const(spread), *sizes, *steps)
    return attrs.evolve(template, parts=tuple(map(known, parts)))


def size_of(e: Emitter, sizes: Sequence[Scalar]) -> Scalar:
    total = e.code.literal(1)
    for size in sizes:
        total = total * size
    return total


def lasting_array(e: Emitter, template: Array, sizes: Sequence[Scalar], varying: bool) -> Array:
    """An array like the template, yet to be filled, that can be held over a pause."""
    step = len(slots(template.element))
    words = size_of(e, sizes) * step + 1
    room = _largest(e, words)
    base = _take(e, room * (e.code.lanes if varying else 1))
    base = base + e.code.lane_numbers * room if varying else base
    store_words(e, base, [_header(e, ("array", template.element), words)])
    return _array(e, template, base, 1, 0, sizes, step)


def _scratch_array(e: Emitter, template: Array, sizes: Sequence[Scalar], varying: bool) -> Array:
    step = e.code.lanes if varying else 1
    words = _largest(e, size_of(e, sizes)) * step
    if varying:  # rows start on cache lines
        words = words + ((e.setting(Field.HEAP) >> 3) + e.state.floor.get() - words & 7)
    _reserve(e, words)
    e.state.floor.set(e.state.floor.get() - words)
    return _array(e, template, e.state.floor.get(), 0, int(varying), sizes, step)


def new_array(
    e: Emitter,
    kind: Kind,
    sizes: Sequence[Scalar],
    varying: bool,
    cls: type = np.ndarray,
    site: int | None = None,
    numpy: bool = True,
) -> Array:
    """An array of numbers, yet to be filled."""
    site = site or e.key()
    element: Value = Slot(kind, numpy=numpy)
    if cls is list:  # a list takes whatever is put in it
        element = e.widen((site, "element"), element)
    e.aliases.made(site)
    e.state.made_under[site] = e.divergence
    for size in sizes:
        e.check((size < 0) | (size > _MOST_ELEMENTS), np.empty, size)
    template = Array((), element, cls, frozenset({site}))
    if varying or is_varying(*sizes) or e.is_marked(site, "varying"):
        return _scratch_array(e, template, sizes, True)
    make = lasting_array if e.is_marked(site, "kept") else _scratch_array
    return make(e, template, sizes, False)


def _address(e: Emitter, array: Array, indexes: Sequence[Scalar]) -> tuple[Scalar, Scalar]:
    """Where an element is, but for the lanes' spread; and whether they form a row from there.

    A row is far quicker to reach. If a variable holds a fresh array at one time and a kept one at
    another, only the running code can tell.
    """
    base, offset, spread = map(e.number, array.parts[:3])
    for index, stride in zip(indexes, strides(e, array)):
        offset = offset + index * stride
    address = base + offset
    if spread.literal == 0 or not array.kind or is_varying(*indexes):
        return address, e.code.literal(False)
    if e.code.lanes == 1:
        return address, e.code.literal(spread.literal == 1 and not address.varying)
    is_row = ~spread.differs(1).any()
    return address, is_row & ~address.differs(address.lane(0)).any() if address.varying else is_row


def _by_lane(e: Emitter, array: Array, address: Scalar) -> Scalar:
    return address + e.number(array.parts[2]) * e.code.lane_numbers


def element(e: Emitter, array: Array, indexes: Sequence[Scalar]) -> Value:
    if array.element is None:
        raise Unreachable
    heap, (address, is_row) = e.setting(Field.HEAP), _address(e, array, indexes)
    if is_row.literal is not None and not is_row.literal:
        return load(e, _by_lane(e, array, address), array.element)
    word = e.code.variable("int", True, reset=False)
    e.code.either(
        is_row,
        lambda: word.set(e.code.load(heap, address.lane(0), row=True)),
        lambda: word.set(e.code.load(heap, _by_lane(e, array, address), e.mask)),
    )
    return e.build(array.element, lambda slot: word.get().bits(slot.kind))


def put(
    e: Emitter, array: Array, indexes: Sequence[Scalar], value: Value, fresh: bool = True
) -> None:
    """Store an element. In a `fresh` array, lanes that are switched off have nothing to lose."""
    assert array.element
    heap, (address, is_row) = e.setting(Field.HEAP), _address(e, array, indexes)
    words = flatten(e.code, value, array.element)
    e.code.either(
        is_row,
        lambda: e.code.store(heap, address.lane(0), words[0].spread(), None if fresh else e.mask),
        lambda: store_words(e, _by_lane(e, array, address), words),
    )


def each_index(e: Emitter, sizes: Sequence[Scalar], body: Callable[[list[Scalar]], object]) -> None:
    def loop(outer: list[Scalar]) -> None:
        if len(outer) == len(sizes):
            body(outer)
        else:
            e.repeat(sizes[len(outer)], lambda index: loop([*outer, index]))

    loop([])


def copy_into(e: Emitter, target: Array, source: Array) -> Array:
    each_index(e, dims(e, source), lambda at: put(e, target, at, element(e, source, at)))
    return target


def copy_as(e: Emitter, source: Array, cls: type) -> Array:
    """A list or tuple of the same numbers."""
    number = source.element
    assert isinstance(number, Slot)
    target = new_array(e, number.kind, dims(e, source), is_varying(source), cls, None, number.numpy)
    return copy_into(e, target, source)


def will_change(e: Emitter, array: Array, *causes: Value) -> None:
    """Note a write to an array that the model can already see, of or at the `causes`."""
    if DATA in array.sites:
        raise Unsupported(
            "this changes a list or array that may be an argument or a global, which all runs "
            "share. Copy it inside the model first."
        )
    e.aliases.changed(array.sites)
    for site in array.sites:
        e.mark(site, "changed")
        if any(activation.in_cycle for activation in e.stack):
            e.mark(site, "changed in a cycle")
        if array.aged:
            e.mark(site, "carried")
            if e.is_marked(site, "in a history"):
                raise changed_through_alias()
        if is_varying(array, *causes) or e.divergence != e.state.made_under.get(site):
            e.mark(site, "varying")


def foreseen(e: Emitter, value: Value) -> Value:
    """In a pass that will be thrown away, the value as the next will see it, which saves passes."""

    def change(part: Value) -> Value | None:
        if isinstance(part, Array) and any(e.is_marked(site, "varying") for site in part.sites):
            return (
                _array(e, part, e.state.floor.get(), 0, 1, dims(e, part), e.code.lanes)
                if not is_varying(part)
                else part
            )
        return None

    return transform(value, change)


def arrays_in(value: Value) -> list[Array]:
    return [part for part in within(value) if isinstance(part, Array)]


def is_changed(e: Emitter, array: Array) -> bool:
    return any(e.is_marked(site, "changed") for site in array.sites)


def is_carried(e: Emitter, array: Array) -> bool:
    """Whether it may be changed after a pause."""
    return any(e.is_marked(site, "carried") for site in array.sites)


def persist(e: Emitter, value: Value, snapshot: bool = False) -> Value:
    """The value, with nothing left in scratch space. A snapshot is safe from later changes, too."""

    def change(array: Value) -> Value | None:
        if not isinstance(array, Array):
            return None

        def copy() -> Value:
            return copy_into(e, lasting_array(e, array, dims(e, array), is_varying(array)), array)

        for site in array.sites:
            e.mark(site, "kept")
        if snapshot and is_changed(e, array):
            return copy()
        kept = attrs.evolve(array, parts=(*array.parts[:2], Const(0), *array.parts[3:]))
        return e.branch(e.number(array.parts[2]).differs(0), copy, lambda: kept)

    return transform(value, change)


def revive(e: Emitter, value: Value) -> Value:
    """A value that was held over a pause, with its own copy of whatever it will change."""

    def change(array: Value) -> Value | None:
        if not isinstance(array, Array) or array.sites == {DATA}:
            return None
        array = attrs.evolve(array, aged=True)
        if not is_carried(e, array):
            return array
        return copy_into(e, _scratch_array(e, array, dims(e, array), True), array)

    return transform(value, change)


def check_unaliased(e: Emitter, values: Sequence[Value]) -> None:
    """Each of these is about to be copied by itself."""
    seen: set[int] = set()
    for array in (array for value in values for array in arrays_in(value)):
        if is_carried(e, array) and seen & array.sites:
            raise changed_through_alias()
        seen |= array.sites


def stored_shape(value: Value) -> Value:
    return varied(shape_of(value), False)
