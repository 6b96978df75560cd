"""Positive weights in the forms that are quick to multiply and add."""

import math
from fractions import Fraction
from typing import TypeAlias

from ppl.numerics.weights import LogFloat, Weight

_LINEAR_RANGE = 230  # logs within this distance of zero need no exponent
_REDUCE_EVERY = 10  # at each multiple of 2**10 bits


class Ratio:
    """A rational number. `Fraction` would spend most of its time on keeping it reduced."""

    __slots__ = ("denominator", "numerator")

    def __init__(self, numerator: int, denominator: int) -> None:
        self.numerator = numerator
        self.denominator = denominator

    def __mul__(self, other: "Amount") -> "Amount":
        if type(other) is not Ratio:
            return other if self is ONE else self.scaled() * other
        denominator = self.denominator * other.denominator
        product = Ratio(self.numerator * other.numerator, denominator)
        bits = denominator.bit_length() >> _REDUCE_EVERY
        if bits and bits > self.denominator.bit_length() >> _REDUCE_EVERY:
            return product.reduced()
        return product

    def __add__(self, other: "Amount") -> "Amount":
        if type(other) is not Ratio:
            return self.scaled() + other
        if self.denominator == other.denominator:
            return Ratio(self.numerator + other.numerator, self.denominator)
        common = math.gcd(self.denominator, other.denominator)
        mine, theirs = other.denominator // common, self.denominator // common
        return Ratio(self.numerator * mine + other.numerator * theirs, self.denominator * mine)

    def reduced(self) -> "Ratio":
        common = math.gcd(self.numerator, self.denominator)
        return Ratio(self.numerator // common, self.denominator // common)

    def scaled(self) -> "Scaled":
        log = self.log
        if abs(log) < _LINEAR_RANGE:
            return Scaled(self.numerator / self.denominator, 0)
        return from_log(log)

    @property
    def log(self) -> float:
        return math.log(self.numerator) - math.log(self.denominator)

    @property
    def cost(self) -> int:
        """Roughly what arithmetic on it costs, in units of one ordinary state."""
        return 1 + (self.denominator.bit_length() >> 12) ** 2

    def weight(self, exponent: int = 0) -> Weight:
        """The number divided by exp(`exponent`)."""
        if exponent:
            return self.scaled().weight(exponent)
        return Fraction(self.numerator, self.denominator)


class Scaled:
    """mantissa * exp(exponent). Unlike a logarithm, it is as precise at 1e-100000 as at 1."""

    __slots__ = ("exponent", "mantissa")
    cost = 1

    def __init__(self, mantissa: float, exponent: int) -> None:
        self.mantissa = mantissa
        self.exponent = exponent

    def __mul__(self, other: "Amount") -> "Scaled":
        if type(other) is not Scaled:
            return self if other is ONE else self * other.scaled()
        mantissa = self.mantissa * other.mantissa
        if 1e-100 < mantissa < 1e100:
            return Scaled(mantissa, self.exponent + other.exponent)
        shift = round(math.log(mantissa))
        return Scaled(mantissa / math.exp(shift), self.exponent + other.exponent + shift)

    def __add__(self, other: "Amount") -> "Scaled":
        if type(other) is not Scaled:
            return self + other.scaled()
        gap = other.exponent - self.exponent
        if not gap:
            return Scaled(self.mantissa + other.mantissa, self.exponent)
        if gap > 0:
            return other + self
        return Scaled(self.mantissa + other.mantissa * math.exp(max(gap, -800)), self.exponent)

    def reduced(self) -> "Scaled":
        return self

    def scaled(self) -> "Scaled":
        return self

    @property
    def log(self) -> float:
        return math.log(self.mantissa) + self.exponent

    def weight(self, exponent: int = 0) -> Weight:
        return LogFloat(math.log(self.mantissa) + (self.exponent - exponent))


Amount: TypeAlias = Ratio | Scaled
"""Zero is None, wherever it can occur."""

ONE = Ratio(1, 1)


def from_log(log: float) -> Scaled:
    exponent = 0 if abs(log) < _LINEAR_RANGE else round(log)
    return Scaled(math.exp(log - exponent), exponent)


def amount_of(weight: Weight) -> Amount | None:
    if not weight:
        return None
    if isinstance(weight, LogFloat):
        return from_log(weight.log)
    return ONE if weight == 1 else Ratio(int(weight.numerator), int(weight.denominator))


def plus(total: Amount | None, amount: Amount) -> Amount:
    return amount if total is None else total + amount


def log_ratio(first: Amount, second: Amount) -> float:
    top, bottom = first.scaled(), second.scaled()
    return math.log(top.mantissa / bottom.mantissa) + (top.exponent - bottom.exponent)
