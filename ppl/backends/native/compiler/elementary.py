"""Elementary functions and random numbers, without calls, so that they run in all lanes at once."""

import functools
import math
from collections.abc import Sequence

from ppl.backends.native.compiler.assembly import Operand, Scalar
from ppl.backends.native.compiler.coefficients import (
    CENTRE,
    EXP,
    FAR_TAIL,
    LOG,
    QUANTILE,
    STIRLING,
    TAIL,
)
from ppl.numerics.streams import LAST_SHIFT, MIXING_ROUNDS

_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has 21 spare bits
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest whole number in the low bits
_ROUNDER_BITS = 0x4338000000000000
_CENTRAL = math.sqrt(1 - math.exp(-6)) / 2
_ONE_BITS, _ROOT_HALF_BITS = 0x3FF0000000000000, 0x3FE6A09E667F3BCD


def _fused(a: Scalar, b: Operand, c: Operand) -> Scalar:
    return a.code.intrinsic("fmuladd", a, b, c)


def _polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    """Few lanes need steps that do not wait for each other, which Estrin's scheme gives.

    Many lanes are such steps already, and would run out of registers, so their terms are first
    summed in a few chains of Horner's rule.
    """
    terms: list[Operand] = list(reversed(coefficients))
    if x.code.lanes > 8:
        chains, power = (2, x * x) if x.code.lanes > 16 else (4, (x * x) * (x * x))
        for index in reversed(range(len(terms) - chains)):
            terms[index] = _fused(power, terms.pop(), terms[index])
    while len(terms) > 1:
        paired = [_fused(x, high, low) for low, high in zip(terms[::2], terms[1::2])]
        terms, x = [*paired, *terms[2 * len(paired) :]], x * x
    return x.code.operand(terms[0])


def larger(first: Scalar, second: Scalar) -> Scalar:
    return (first > second).choose(first, second)


def is_tame(x: Scalar) -> Scalar:
    """Whether its exponential is far from overflow and from the subnormal numbers."""
    return abs(x) < 700.0


def exp(x: Scalar) -> Scalar:
    result = x.code.subroutine(_exp, x)
    result.exponent = x
    return result


def _exp(x: Scalar) -> Scalar:
    shifted = _fused(x, 1 / math.log(2), _ROUNDER)
    whole = shifted - _ROUNDER
    rest = _fused(whole, -_LN2_LOW, _fused(whole, -_LN2_HIGH, x))
    mantissa = 1.0 + _fused(rest * rest, _polynomial(rest, EXP), rest)
    result = x.code.variable("float", x.varying)
    result.set((mantissa.bits() + (shifted.bits() << 52)).bits("float"))
    with x.code.only_if((~is_tame(x)).any(), rare=True):
        # The power of two is applied in two halves, so that subnormal results come out right.
        biased = shifted.bits() - (_ROUNDER_BITS - 2046)
        half = biased >> 1
        scaled = mantissa * (half << 52).bits("float") * ((biased - half) << 52).bits("float")
        result.set((x > 710.0).choose(math.inf, (x < -746.0).choose(0.0, scaled)))
    return result.get()


def weight(x: Scalar) -> Scalar:
    """A quicker `exp`, for x up to 709, whose error is that of rounding x."""
    shifted = _fused(x, 1 / math.log(2), _ROUNDER)
    mantissa = _polynomial(_fused(shifted - _ROUNDER, -math.log(2), x), (*EXP, 1.0, 1.0))
    return (x > -708.0).choose((mantissa.bits() + (shifted.bits() << 52)).bits("float"), 0.0)


def _log_in_parts(x: Scalar, shift: Operand) -> tuple[Scalar, Scalar]:
    """The exponent plus `shift`, and a mantissa near 1, of a positive, finite, normal x."""
    bits = x.bits() + (_ONE_BITS - _ROOT_HALF_BITS)
    exponent = ((bits >> 52) + _ROUNDER_BITS).bits("float") - (_ROUNDER + 1023 - shift)
    return exponent, ((bits & (2**52 - 1)) + _ROOT_HALF_BITS).bits("float")


def _log_of_normal(x: Scalar, shift: Operand = 0.0) -> Scalar:
    exponent, mantissa = _log_in_parts(x, shift)
    f = mantissa - 1.0
    s = f / (2.0 + f)
    square = s * s
    series = square * _polynomial(square, LOG)
    half = 0.5 * f * f
    small = _fused(s, half + series, exponent * _LN2_LOW)
    return _fused(exponent, _LN2_HIGH, f - (half - small))


def log(x: Scalar) -> Scalar:
    """Scales and rates are often exponentials, whose logs are known unless they left the range."""
    if x.exponent is None or x.exponent.varying != x.varying:
        return x.code.subroutine(_log, x)
    result, in_range = x.code.variable("float", x.varying), is_tame(x.exponent)
    result.set(x.exponent)
    with x.code.only_if((~in_range).any(), rare=True):
        result.set(in_range.choose(x.exponent, x.code.subroutine(_log, x)))
    return result.get()


def _log(x: Scalar) -> Scalar:
    tiny = x < 2.0**-1000
    result = _log_of_normal(tiny.choose(x * 2.0**100, x), tiny.choose(-100.0, 0.0))
    special = x.equals(0.0).choose(-math.inf, (x > 0.0).choose(x, math.nan))
    return ((x > 0.0) & (x < math.inf)).choose(result, special)


def log1p(x: Scalar) -> Scalar:
    """The log of the rounded sum, and a first-order term for what the rounding lost."""
    rounded = 1.0 + x
    lost = (x - (rounded - 1.0)) / rounded
    return log(rounded) + ((rounded > 0.0) & (x < 2.0**53)).choose(lost, 0.0)


def lgamma(x: Scalar) -> Scalar:
    return x.code.subroutine(_lgamma, x)


def _lgamma(x: Scalar) -> Scalar:
    """Stirling's series, from 10 further on for a small x. The error is about 1e-14, or an ulp."""
    code, small = x.code, x < 10.0
    z = small.choose(x + 10.0, x)
    inverse = 1.0 / z
    series = inverse * _polynomial(inverse * inverse, STIRLING)
    result = code.variable("float", x.varying)
    result.set(_fused(z - 0.5, _log_of_normal(z), series + math.log(2 * math.pi) / 2 - z))
    with code.only_if(small.any()):
        rising = functools.reduce(lambda product, k: product * (x + float(k)), range(1, 10), x)
        result.set(small.choose(result.get() - _log_of_normal(rising), result.get()))
    result.set((x.equals(1.0) | x.equals(2.0)).choose(0.0, result.get()))
    with code.only_if((odd := ~((x > 1e-300) & (x < 1e300))).any(), rare=True):
        result.set(odd.choose(from_library("lgamma", odd.spread(), x), result.get()))
    return result.get()


def normal_quantile(p: Scalar) -> Scalar:
    code, result = p.code, p.code.variable("float", p.varying)
    result.set(code.subroutine(_central_quantile, p))
    with code.only_if((far := ~(abs(p - 0.5) < _CENTRAL)).any(), rare=True):
        result.set(far.choose(code.subroutine(_any_quantile, p), result.get()))
    return result.get()


def _central_quantile(p: Scalar) -> Scalar:
    """One polynomial serves all but one draw in 800, and needs no square root."""
    exponent, mantissa = _log_in_parts(p * (1.0 - p), 2.0)
    s = (1.0 - mantissa) / (1.0 + mantissa)
    square = s * s
    rough = _fused(s, 2.0, _fused(exponent, -math.log(2), -3.0))
    return _polynomial(_fused(s * square, _polynomial(square, LOG), rough), QUANTILE) * (p - 0.5)


def _any_quantile(p: Scalar) -> Scalar:
    code, offset = p.code, p - 0.5
    near = _fused(offset, -offset, 0.180625)
    depth = code.intrinsic("sqrt", -_log_of_normal((offset < 0.0).choose(p, 1.0 - p)))
    central, sign = abs(offset) <= 0.425, code.intrinsic("copysign", 1.0, offset)
    above = central.choose(
        _polynomial(near, CENTRE[0]) * offset, _polynomial(depth - 1.6, TAIL[0]) * sign
    )
    below = central.choose(_polynomial(near, CENTRE[1]), _polynomial(depth - 1.6, TAIL[1]))
    result = code.variable("float", p.varying)
    result.set(above / below)
    with code.only_if((depth > 5.0).any(), rare=True):
        far = _polynomial(depth - 5.0, FAR_TAIL[0]) / _polynomial(depth - 5.0, FAR_TAIL[1])
        result.set((depth > 5.0).choose(far * sign, result.get()))
    return result.get()


def mix(word: Scalar) -> Scalar:
    for shift, multiplier in MIXING_ROUNDS:
        word = (word ^ (word >> shift)) * multiplier
    return word ^ (word >> LAST_SHIFT)


def to_unit(word: Scalar) -> Scalar:
    return ((word >> 12) | _ONE_BITS).bits("float") - (1.0 - 2.0**-53)


def from_library(name: str, mask: Scalar, *operands: Scalar) -> Scalar:
    """The C library's function, called for each lane that is switched on."""
    code = mask.code
    values = code.unify(*(operand.to("float") for operand in operands))

    def call(arguments: Sequence[Scalar]) -> Scalar:
        result: Scalar = code.call(name, "float", False, *(a.typed for a in arguments))
        code.declarations[name] += " memory(none) nounwind willreturn speculatable"
        return result

    if not values[0].varying:
        return code.remembered(values, lambda: call(values))
    # Lanes are picked through memory, which is quicker than by a register with a varying index.
    buffers = [code.variable("float", True, reset=False) for _ in values]
    for buffer, value in zip(buffers, values):
        buffer.set(value)
    left, again = code.variable("int", False), code.name()
    left.set(mask.lane_bits())
    code.start(again)
    lane = left.get().trailing_zeros() & (code.lanes - 1)
    places = [
        lane.derive(f"getelementptr double, ptr {b.name}, {lane.typed}").text for b in buffers
    ]
    result = call([code.value("float", False, f"load double, ptr {place}") for place in places])
    code.line(f"store {result.typed}, ptr {places[0]}")
    left.set(left.get() & (left.get() - 1))
    code.jump_if(left.get().differs(0), again)
    return buffers[0].get()
