"""Python's arithmetic on single numbers. Where the machine's would differ, a check stops it."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import attrs

from ppl.backends.native.compiler import elementary
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.emitter import Emitter
from ppl.backends.native.compiler.values import (
    Const,
    Unsupported,
    Value,
    describe,
    is_numpy,
    kind_of,
    known,
)

COMPARISONS: dict[Any, Callable[[Scalar, Scalar], Scalar]] = {
    **{op: op for op in (operator.lt, operator.le, operator.gt, operator.ge)},
    operator.eq: Scalar.equals,
    operator.ne: Scalar.differs,
}
_BITWISE = (operator.and_, operator.or_, operator.xor)
_LARGEST_PRODUCT = 2.0**62
_LARGEST_EXACT = 2.0**53
_LONGEST_POWER = 8
_MOST_DIGITS = 22  # the last power of ten that a float holds exactly
_IN_HARDWARE = {"sqrt", "fabs", "floor", "ceil", "trunc", "roundeven", "copysign"}


def like(result: Scalar, *operands: Value) -> Scalar:
    return attrs.evolve(result, numpy=any(map(is_numpy, operands)), origin=None)


def is_finite(x: Scalar) -> Scalar:
    return abs(x.to("float")) < math.inf


def as_float_if_fraction(value: Value) -> Value:
    return (
        Const(float(value.value))
        if isinstance(value, Const) and isinstance(value.value, Fraction)
        else value
    )


def binary(e: Emitter, op: Callable[[Any, Any], Any], left: Value, right: Value) -> Scalar:
    if "float" in (kind_of(left), kind_of(right)):
        left, right = as_float_if_fraction(left), as_float_if_fraction(right)
    if not (kind_of(left) and kind_of(right)):
        raise Unsupported(
            f"`{op.__name__}` of {describe(left)} and {describe(right)} is not compiled. "
            "Use floats, ints or arrays."
        )
    a, b = e.number(left), e.number(right)
    if op in COMPARISONS and a.positive and b.literal == 0:
        return like(e.code.literal(op(1, 0)), a, b)
    if op in COMPARISONS:
        return like(COMPARISONS[op](a, b), a, b)
    if op in _BITWISE and "float" not in (a.kind, b.kind):
        return like(op(a, b), a, b)
    by_numpy = a.numpy or b.numpy
    if a.kind == b.kind == "bool" and by_numpy:
        if op is operator.mul:
            return like(a & b, a, b)
        if op in (operator.add, operator.sub):
            raise Unsupported("numpy and Python add booleans differently. Convert one with int().")

    def check(bad: Scalar, always: bool = False) -> None:
        if e.checked or always:
            e.check(bad, op, left, right)

    if op is operator.truediv:
        check(e.code.literal(False) if b.positive else b.equals(0))
        return like(a / b, a, b)
    inverts = op is operator.pow and (b.literal or 0) < 0 and not by_numpy
    if "float" in (a.kind, b.kind) or inverts:
        return like(_on_floats(e, op, a.to("float"), b, check), a, b)
    return like(_on_ints(e, op, a.to("int"), b.to("int"), lambda bad: check(bad, True)), a, b)


def _on_floats(
    e: Emitter, op: Any, a: Scalar, b: Scalar, check: Callable[[Scalar], None]
) -> Scalar:
    if op in (operator.add, operator.sub, operator.mul):
        return op(a, b.to("float"))  # type: ignore[no-any-return]
    if op is operator.pow:
        result = _power(e, a, b)
        check(~is_finite(result) & is_finite(a) & is_finite(b))
        return result
    if op not in (operator.mod, operator.floordiv):
        raise Unsupported(f"`{op.__name__}` does not apply to floats. Convert with int().")
    check(b.equals(0))
    b = b.to("float")
    rest = function(e, "fmod", a, b)
    wraps = rest.differs(0.0) & ((rest < 0.0) ^ (b < 0.0))
    if op is operator.mod:
        return wraps.choose(rest + b, e.code.intrinsic("copysign", rest, b))
    return b.equals(0).choose(
        a / b, e.code.intrinsic("roundeven", (a - rest) / b) - wraps.to("float")
    )


def _power(e: Emitter, base: Scalar, exponent: Scalar) -> Scalar:
    if exponent.literal == 2:
        return base * base
    if exponent.literal == 0.5:
        return base.equals(-math.inf).choose(math.inf, function(e, "sqrt", base) + 0.0)
    return function(e, "pow", base, exponent)


def _on_ints(e: Emitter, op: Any, a: Scalar, b: Scalar, check: Callable[[Scalar], None]) -> Scalar:
    if op in (operator.add, operator.sub):
        result: Scalar = op(a, b)
        check(((a ^ result) & ((b ^ result) if op is operator.add else (a ^ b))) < 0)
        return result
    if op is operator.mul:
        check(abs(a.to("float") * b.to("float")) > _LARGEST_PRODUCT)
        return a * b
    if op is operator.pow:
        if b.literal is not None and 0 <= b.literal <= _LONGEST_POWER:
            result = e.code.literal(1)
            for _ in range(b.literal):
                result = _on_ints(e, operator.mul, result, a, check)
            return result
        power = function(e, "pow", a, b)
        check((b < 0) | (abs(power) > _LARGEST_EXACT))
        return power.to("int")
    if op in (operator.lshift, operator.rshift):
        check((b < 0) | (b > 62))
        a, b = e.code.unify(a, b & 63)
        if op is operator.rshift:
            return a.derive(f"ashr {a.typed}, {b.text}")
        return _on_ints(e, operator.mul, a, e.code.literal(1) << b, check)
    if op not in (operator.mod, operator.floordiv):
        raise Unsupported(f"`{op.__name__}` does not apply to single numbers. Use arrays.")
    traps = b.equals(0) | (b.equals(-1) & a.equals(-(2**63)))
    check(traps)
    b = traps.choose(1, b)  # a lane that is switched off would still trap
    quotient = e.code.binary("sdiv", a, b)
    rest = a - quotient * b
    wraps = rest.differs(0) & ((rest ^ b) < 0)
    return wraps.choose(rest + b, rest) if op is operator.mod else quotient - wraps.to("int")


def unary(e: Emitter, op: Callable[[Any], Any], operand: Value) -> Scalar:
    x = e.number(operand)
    if x.kind == "bool" and x.numpy and not e.checked and op in (operator.invert, operator.abs):
        return like(~x if op is operator.invert else x, x)
    if (x.kind == "bool" and x.numpy) or (x.kind == "float" and op is operator.invert):
        raise Unsupported(
            f"`{op.__name__}` of {describe(operand)} is not compiled. "
            "Use `not`, or convert with int()."
        )
    x = x.to("int") if x.kind == "bool" else x
    if x.kind == "int":
        e.check(x.equals(-(2**63)), op, operand)
    return like(x if op is operator.pos else op(x), operand)


def function(e: Emitter, name: str, *operands: Scalar) -> Scalar:
    """A function of floats under its C name, which gives NaN or infinity where Python raises."""
    floats = [operand.to("float") for operand in operands]
    if name in _IN_HARDWARE:
        return e.code.intrinsic(name, *floats)
    if name == "lgamma":  # idle lanes are kept off its slow path
        floats = [e.mask.choose(floats[0], 1.0) if floats[0].varying else floats[0]]
    if name in ("exp", "log", "log1p", "lgamma"):
        result: Scalar = getattr(elementary, name)(*floats)
        return result
    return elementary.from_library(name, e.mask, *floats)


def rounded(e: Emitter, operand: Value, digits: Value, by_numpy: bool = False) -> Scalar:
    x, places = e.number(operand), e.number(digits)
    if places.kind != "int":
        raise Unsupported("the number of digits must be an int. Convert it with int().")
    e.check((places < 0) | (places > _MOST_DIGITS), None)
    if x.kind != "float":
        return like(x.to("int"), x)
    scale = function(e, "pow", e.code.literal(10.0), places)
    scaled = x * scale
    whole = function(e, "roundeven", scaled)
    if not (by_numpy or x.numpy):  # Python breaks a tie by what the product lost
        lost = e.code.intrinsic("fma", x, scale, -scaled)
        false_tie = abs(whole - scaled).equals(0.5) & lost.differs(0.0)
        whole = false_tie.choose(scaled + function(e, "copysign", e.code.literal(0.5), lost), whole)
    return like((abs(scaled) < _LARGEST_EXACT).choose(whole / scale, x), x)


def to_int(e: Emitter, operand: Value, rounding: str, python: Callable[[Any], Any]) -> Value:
    x = e.number(operand)
    if x.kind == "float":
        e.check(~(abs(x) < _LARGEST_PRODUCT), python, operand)
        x = function(e, rounding, x)
    return known(like(x.to("int")))
