"""Work on the inputs alone, such as factoring a covariance, is done once for all the batches."""

from collections.abc import Callable, Iterable

import attrs

from ppl.backends.native.compiler import arrays, heap
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.emitter import Cell, Emitter
from ppl.backends.native.compiler.values import (
    DATA,
    Array,
    Const,
    Token,
    Value,
    is_varying,
    kind_of,
    known,
    within,
)


def _is_input(part: Value) -> bool:
    if isinstance(part := known(part), Scalar):
        return part.origin is not None
    return not (isinstance(part, Const) and isinstance(part.value, Token))


def once_if_invariant(
    e: Emitter, arguments: Iterable[Value], compute: Callable[[], Value]
) -> Value:
    """For a call of a plain function, which has no effect but through its arguments."""
    parts, key = [part for argument in arguments for part in within(argument)], e.key()
    tables = [part for part in parts if isinstance(part, Array)]
    unchanging = all(map(_is_input, parts)) and all(table.sites == {DATA} for table in tables)
    if not tables or not unchanging or e.is_marked(key, "each time"):
        return compute()
    done, kept = e.code.variable("bool", False, reset=False), Cell(e, key, lasting=True)
    with e.code.only_if(~done.get(), rare=True):
        result = compute()
        fresh = isinstance(result, Array) and arrays.is_ndarray(result) and DATA not in result.sites
        if is_varying(result) or not (kind_of(result) or fresh):
            e.mark(key, "each time")
            return result
        kept.set(heap.persist(e, result))
        done.set(True)
    result = kept.get()
    if isinstance(result, Array) and e.is_marked(key, "changed"):
        return heap.copy_into(
            e,
            heap.new_array(e, result.kind or "float", heap.dims(e, result), False, site=key),
            result,
        )
    # Under a site of its own, so that a change by the caller is noticed, and then gets a copy.
    return attrs.evolve(result, sites=frozenset({key})) if isinstance(result, Array) else result
