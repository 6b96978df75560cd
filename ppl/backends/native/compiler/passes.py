"""Vectorised passes over the whole population, on the addresses of padded arrays."""

import functools
import math
import operator

from ppl.backends.native.compiler import elementary
from ppl.backends.native.compiler.assembly import Code, Scalar
from ppl.backends.native.compiler.jit import Function, function_for
from ppl.numerics.streams import INCREMENT

_ARITY = 4
_LARGEST_LOG = 30.0


def _parameters(code: Code) -> list[Scalar]:
    return [Scalar(code, "int", False, f"%p{index}") for index in range(_ARITY)]


def _finished(code: Code) -> Function:
    code.end("ret i64 0")
    header = ", ".join(parameter.typed for parameter in _parameters(code))
    return function_for(code.function(f"i64 @run({header})"), "run", _ARITY)


@functools.cache
def weigh() -> Function:
    """(log weights, count, weights, summary). The summary is the log of a scale, and under it, the
    sum of the weights and the sum of their squares."""
    code = Code(8)
    logs, count, weights, summary = _parameters(code)
    scale = code.variable("float", False)
    top, total, squares = (code.variable("float", True) for _ in range(3))
    # The first weight will usually do as the scale, which saves a pass to find the largest.
    scale.set(code.load(logs, 0).bits("float"))
    code.start(again := code.name())
    for variable, start in ((top, -math.inf), (total, 0.0), (squares, 0.0)):
        variable.set(start)
    with code.each_row(count) as position:
        row = code.load(logs, position, row=True).bits("float")
        top.set(elementary.larger(row, top.get()))
        code.store(weights, position, row := elementary.weight(row - scale.get()))
        total.set(total.get() + row)
        squares.set(code.intrinsic("fmuladd", row, row, squares.get()))
    with code.only_if((top.get() > scale.get() + _LARGEST_LOG).any(), rare=True):
        scale.set(top.get().fold(elementary.larger))
        code.jump(again)
    sums = (variable.get().fold(operator.add) for variable in (total, squares))
    for index, result in enumerate((scale.get(), *sums)):
        code.store(summary, index, result)
    return _finished(code)


@functools.cache
def child_starts() -> Function:
    """(start, count, starts, unused). It is `Stream.child_starts`."""
    code = Code()
    start, count, output, _ = _parameters(code)
    with code.each_row(count) as position:
        code.store(
            output, position, elementary.mix(start ^ elementary.mix(position + code.lane_numbers))
        )
    code.store(output, 0, start)
    return _finished(code)


@functools.cache
def uniforms() -> Function:
    """(stream, count, uniforms, unused). It is `Rng.uniforms`, and steps the stream."""
    code = Code()
    stream, count, output, _ = _parameters(code)
    code.store(stream, 0, state := code.load(stream, 0) + INCREMENT)
    start = elementary.mix(elementary.mix(state) >> 12)
    with code.each_row(count) as position:
        counters = start + (position + code.lane_numbers + 1) * INCREMENT
        code.store(output, position, elementary.to_unit(elementary.mix(counters)))
    return _finished(code)
