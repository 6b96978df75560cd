"""Python's operators on any values: constants are folded, unions split and arrays looped over."""

import ast
import dataclasses
import enum
import functools
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import attrs
import numpy as np

from ppl.backends.native.compiler import arithmetic, arrays, calls, sequences
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.emitter import Emitter
from ppl.backends.native.compiler.values import (
    Array,
    Const,
    History,
    Link,
    Node,
    Struct,
    Text,
    Unsupported,
    Value,
    constant,
    describe,
    is_numpy,
    kind_of,
    known,
)

OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_IMMUTABLE = (int, float, str, Fraction, np.number, np.bool_, type(None), enum.Enum, type, np.dtype)


def is_foldable(value: Value) -> bool:
    return isinstance(value := known(value), Const) and isinstance(value.value, _IMMUTABLE)


def fold(e: Emitter, operation: Callable[..., Any], *operands: Value) -> Value:
    try:
        with np.errstate(all="ignore"):
            return constant(operation(*(getattr(known(operand), "value") for operand in operands)))  # noqa: B009
    except (ArithmeticError, ValueError, TypeError):
        e.fail(operation, *operands)


def binary(e: Emitter, op: Callable[[Any, Any], Any], left: Value, right: Value) -> Value:
    return e.split(functools.partial(_binary, e, op), left, right)


def _binary(e: Emitter, op: Callable[[Any, Any], Any], left: Value, right: Value) -> Value:
    if is_foldable(left) and is_foldable(right):
        return fold(e, op, left, right)
    if op is operator.matmul:
        return calls.call(e, Const(np.matmul), [left, right])
    if arrays.is_ndarray(left) or arrays.is_ndarray(right):
        return arrays.elementwise(e, op, lambda a, b: _binary(e, op, a, b), left, right)
    if op in (operator.eq, operator.ne) and not (kind_of(left) and kind_of(right)):
        same = _equal(e, left, right)
        return same if op is operator.eq else ~same
    if op in (operator.add, operator.mul) and (sequences.is_list(left) or sequences.is_list(right)):
        return sequences.combined(e, op, left, right)
    return arithmetic.binary(e, op, left, right)


def _equal(e: Emitter, left: Value, right: Value) -> Scalar:
    if sequences.is_display(left) and sequences.is_display(right):
        assert isinstance(left, Struct) and isinstance(right, Struct)
        if len(left.parts) != len(right.parts) or (left.cls is list) != (right.cls is list):
            return e.code.literal(False)
        pairs = (truth(e, binary(e, operator.eq, a, b)) for a, b in zip(left.parts, right.parts))
        return functools.reduce(operator.and_, pairs, e.code.literal(True))
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Const) and isinstance(one.value, str | None) and _is_not_text(other):
            return e.code.literal(False)
    return arithmetic.binary(e, operator.eq, left, right)


def _is_not_text(value: Value) -> bool:
    """Whether it is sure to differ from every string, and from None."""
    if isinstance(value, Struct | Link) and not sequences.is_list(value):
        generated = value.cls is dict or dataclasses.is_dataclass(value.cls) or attrs.has(value.cls)
        return generated or (value.cls is not Text and value.cls.__eq__ is object.__eq__)
    return bool(kind_of(value)) or sequences.is_list(value)


def unary(e: Emitter, op: Callable[[Any], Any], operand: Value) -> Value:
    def apply(value: Value) -> Value:
        if is_foldable(value):
            return fold(e, op, value)
        if arrays.is_ndarray(value):
            return arrays.elementwise(e, op, apply, value)
        return arithmetic.unary(e, op, value)

    return e.split(apply, operand)


def truth(e: Emitter, operand: Value) -> Scalar:
    def test(value: Value) -> Value:
        if is_foldable(value):
            return fold(e, bool, value)
        if kind_of(value):
            return arithmetic.like(e.number(value).to("bool"))
        if sequences.is_list(value) or (isinstance(value, Struct) and value.cls in (dict, range)):
            return sequences.length(e, value) > 0
        if isinstance(value, Struct | Link) and calls.is_plain_class(
            value.cls, "__bool__", "__len__"
        ):
            return Const(True)
        raise Unsupported(
            f"the truth of {describe(value)} is not compiled. Compare it, or use any() or all()."
        )

    return e.number(e.split(test, operand))


def compare(e: Emitter, op: ast.cmpop, left: Value, right: Value) -> Value:
    if isinstance(op, ast.Is | ast.IsNot):
        holds = e.number(e.split(functools.partial(_identical, e), left, right))
    elif isinstance(op, ast.In | ast.NotIn):
        holds = e.number(e.split(functools.partial(sequences.contains, e), right, left))
    else:
        return binary(e, OPERATORS[type(op)], left, right)
    return ~holds if isinstance(op, ast.IsNot | ast.NotIn) else holds


def _identical(e: Emitter, left: Value, right: Value) -> Value:
    left, right = known(left), known(right)
    if isinstance(left, Link) and isinstance(right, Link):
        return e.number(left.parts[0]).equals(e.number(right.parts[0]))
    for one, other in ((left, right), (right, left)):
        if isinstance(one, Const) and (
            isinstance(one.value, enum.Enum) or not (kind_of(one) or isinstance(one.value, str))
        ):
            return Const(isinstance(other, Const) and one.value is other.value)
        if isinstance(one, Const) and type(one.value) is bool and not is_numpy(other):
            if kind_of(other) == "bool":
                return e.number(other).equals(one.value)
            if isinstance(other, Const | Node | History | Array):
                return Const(False)
    raise Unsupported("`is` is compiled only against None and other constants. Use `==`.")
