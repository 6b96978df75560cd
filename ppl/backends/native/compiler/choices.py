"""What a table and a lattice both need to know of a choice, and of the state around it."""

import ast
import functools
from collections.abc import Iterator
from contextlib import contextmanager

from ppl.backends.native.compiler import calls, distributions
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.emitter import Emitter
from ppl.backends.native.compiler.shapes import slots
from ppl.backends.native.compiler.state import Stop
from ppl.backends.native.compiler.values import Const, History, Struct, Unsupported, Value, known
from ppl.backends.native.tables import rows
from ppl.dist import forms
from ppl.lang.lowering.relevance import MATTERS, UNREAD, look_back, result_of_call


@functools.cache
def _anchor(number: int) -> ast.AST:
    return ast.Pass()


@contextmanager
def numbered(e: Emitter, *name: object) -> Iterator[None]:
    """Number what is emitted inside apart from the rest, since passes differ in what they reach."""
    outer, e.node = e.node, _anchor(e.facts.number((id(e.node), *name)))
    try:
        yield
    finally:
        e.node = outer


def form_of(e: Emitter, dist: Value) -> int:
    with numbered(e, getattr(dist, "cls", None), distributions.is_broadcast(dist)):
        form = known(calls.call(e, Const(forms.form_of), [distributions.checked(dist)]))
    if not isinstance(form, Const):
        raise Unsupported("this mixes distributions of unlike values. Choose one with `if`.")
    return int(form.value)


def size_of(e: Emitter, dist: Value) -> Scalar:
    return e.number(calls.call(e, Const(forms.size_of), [dist]))


def dimension_of(e: Emitter, form: int, size: Scalar) -> Scalar:
    return e.number(calls.call(e, Const(forms.dimension_of), [Const(form), size]))


def comparisons(e: Emitter, stop: Stop) -> list[tuple[int, int]]:
    """The columns that matter to the run's future, and how to compare each."""
    depths: dict[object, int] = {}
    result = UNREAD
    for activation in e.stack:
        lowered = activation.plan.lowered
        result = MATTERS if activation.in_cycle else result
        depths |= {(activation.key, n): k for n, k in look_back(lowered, result).items()}
        result = result_of_call(lowered, result, activation.label)
    variables = stop.shape.parts[2]
    assert isinstance(variables, Struct)
    places = iter(stop.places[len(stop.places) - len(slots(variables)) :])
    found = []
    for cell, shape in zip(e.state.held_cells(), variables.parts):
        depth = depths.get(cell.key)
        deep = depth if depth and isinstance(shape, History) else rows.BLOCK
        for slot in slots(shape):
            common, column = next(places)
            if depth != 0 and not common:
                found.append((column, deep if slot.kind == "ref" else rows.WORD))
    return sorted(found, key=lambda pair: pair[1])
