"""Lists that grow by `append`. Each link holds the one before it, so forks share their past."""

from collections.abc import Callable

from ppl.backends.native.compiler import heap
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.emitter import Emitter, Unreachable
from ppl.backends.native.compiler.values import (
    Array,
    Const,
    History,
    Slot,
    Struct,
    Unsupported,
    Value,
    is_varying,
    known,
    within,
)


def start(e: Emitter, site: int | None = None) -> History:
    site = site or e.key()
    e.aliases.made(site)
    return History((e.code.literal(0, "ref"), Const(0)), site)


def link_shape(element: Value) -> Struct:
    return Struct((Slot("ref"), element))


def append(e: Emitter, history: Value, value: Value) -> History:
    if not isinstance(history, History):
        raise Unsupported(
            "append() is compiled for a list that this function makes. Start it there as `[]`."
        )
    e.aliases.changed([history.site])
    for part in within(value):
        sites = [part.site] if isinstance(part, History) else getattr(part, "sites", ())
        e.aliases.copied(sites)
        for site in sites:
            e.mark(site, "in a history")
    value = heap.persist(e, value)
    element = e.widen((history.site, "element"), heap.stored_shape(value))
    link = Struct((history.parts[0], value))
    last = heap.new_block(e, "link", link, link_shape(element), is_varying(link))
    return History((last, known(e.number(history.parts[1]) + 1)), history.site)


def _element(e: Emitter, history: History) -> Value | None:
    return e.shape((history.site, "element"))


def _walk(
    e: Emitter,
    history: History,
    steps: Scalar,
    visit: Callable[[Scalar, Scalar], None] | None = None,
) -> Scalar:
    """Follow so many links back from the last, showing each to `visit`."""
    link = e.code.variable("ref", is_varying(history, steps))
    link.set(e.number(history.parts[0]))

    def back(step: Scalar) -> None:
        if visit:
            visit(step, link.get())
        link.set(e.number(heap.load(e, link.get() + 1, Slot("ref"))), e.mask)

    e.repeat(steps, back)
    return link.get()


def item(e: Emitter, history: History, index: Scalar) -> Value:
    if (element := _element(e, history)) is None:
        raise Unreachable
    link = _walk(e, history, e.number(history.parts[1]) - 1 - index)
    return _read_only(e, heap.load(e, link + 2, element))


def _read_only(e: Emitter, value: Value) -> Value:
    e.aliases.copied(site for array in heap.arrays_in(value) for site in array.sites)
    return value


def as_array(e: Emitter, history: History) -> Array:
    """A list of the items as they are now, for reading."""
    element, size = _element(e, history), e.number(history.parts[1])
    site = e.key()
    e.aliases.copied([site])
    array = heap.lasting_array(
        e, Array((), element, list, frozenset({site})), [size], is_varying(history)
    )

    def copy(step: Scalar, link: Scalar) -> None:
        assert element
        heap.put(e, array, [size - 1 - step], heap.load(e, link + 2, element))

    if element is not None:
        _walk(e, history, size, copy)
    return array
