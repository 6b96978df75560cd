"""Stand-ins for the functions of `ppl.dist.forms` that look inside a distribution."""

from typing import Any

from ppl.backends.native.compiler import arrays, calls, distributions, heap, library
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.emitter import Emitter
from ppl.backends.native.compiler.values import Array, Const, Struct, Value, kind_of, known
from ppl.dist import coordinates, forms


def _for_each_option(function: Any) -> None:
    """`isinstance` does not narrow a union, so these are given one class at a time."""
    library.define(function)(lambda e, *args: calls.run_helper(e, function, list(args), {}))


for _function in (
    *(forms.form_of, forms.is_continuous, forms.is_array, forms.size_of),
    *(coordinates.draw_coordinate, coordinates.log_density_at),
):
    _for_each_option(_function)

library.define(forms.is_broadcast)(lambda e, dist: Const(distributions.is_broadcast(dist)))
library.define(forms.elements_of)(lambda e, dist: dist)
library.define(forms.broadcast_size)(
    lambda e, dist: heap.size_of(e, distributions.elements(e, dist)[0])
)


@library.define(forms.draws_floats)
def _draws_floats(e: Emitter, dist: Struct) -> Value:
    discrete = known(distributions.method(e, dist, "is_discrete"))
    return Const(discrete == Const(False) and kind_of(distributions.example(e, dist)) == "float")


@library.define(forms.element)
def _element(e: Emitter, dist: Struct, position: Value) -> Value:
    if not distributions.is_broadcast(dist):
        return dist.field("dist")
    sizes, at = distributions.elements(e, dist)
    index = [e.number(position)]
    for size in reversed(sizes[1:]):
        divisor = (size > 0).choose(size, 1)  # lanes that are switched off may hold anything
        index[:1] = [e.code.binary(name, index[0], divisor) for name in ("udiv", "urem")]
    return at(index)[0]


@library.define(forms.shaped)
def _shaped(e: Emitter, dist: Struct, entries: Array) -> Value:
    if not distributions.is_broadcast(dist):
        return arrays.as_array(e, entries, copy=True)
    sizes, _ = distributions.elements(e, dist)
    array = heap.new_array(e, "float", sizes, True)

    def fill(index: list[Scalar]) -> None:
        position = index[0]
        for size, part in zip(sizes[1:], index[1:]):
            position = position * size + part
        heap.put(e, array, index, heap.element(e, entries, [position]))

    heap.each_index(e, sizes, fill)
    return array
