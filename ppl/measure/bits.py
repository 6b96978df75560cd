"""Samplers as functions of a stream of fair bits, and the measures that they push forward."""

from collections.abc import Callable, Mapping, Sequence, Sized
from fractions import Fraction
from itertools import count
from typing import TypeAlias, TypeVar

import attrs

from ppl.measure.mass import Mass

A = TypeVar("A")
B = TypeVar("B")


class OutOfBitsError(Exception):
    """A sampler asked for a bit that its stream does not have."""

    def __init__(self, position: int) -> None:
        super().__init__(f"the stream has no bit at position {position}. Give it more bits.")
        self.position = position


@attrs.frozen
class BitStream:
    """The known bits of an endless stream. Bit i is `known[start + i * stride]`."""

    known: Mapping[int, int]
    start: int = 0
    stride: int = 1

    @classmethod
    def of(cls, bits: Sequence[int]) -> "BitStream":
        """The stream that begins with these bits, a finite list."""
        if not isinstance(bits, Sized):
            raise TypeError(f"the bits must be a finite list, but they are {bits!r}.")
        known = {}
        for position, bit in enumerate(bits):
            if bit not in (0, 1):
                raise ValueError(f"a bit must be 0 or 1, but bit {position} is {bit!r}.")
            known[position] = int(bit)
        return cls(known)

    def __getitem__(self, index: int) -> int:
        position = self.start + index * self.stride
        if position not in self.known:
            raise OutOfBitsError(position)
        return self.known[position]

    def reader(self) -> Callable[[], int]:
        """A function that gives the bits in turn."""
        return map(self.__getitem__, count()).__next__


BitSampler: TypeAlias = Callable[[BitStream], A]


def split(bits: BitStream) -> tuple[BitStream, BitStream]:
    """The bits at even and at odd positions: two independent streams."""
    even = BitStream(bits.known, bits.start, 2 * bits.stride)
    return even, attrs.evolve(even, start=bits.start + bits.stride)


def constant(value: A) -> BitSampler[A]:
    """The sampler that reads nothing."""
    return lambda _: value


def sequenced(first: BitSampler[A], then: Callable[[A], BitSampler[B]]) -> BitSampler[B]:
    """Run `first` on the even bits, and `then(result)` on the odd ones."""

    def sampler(bits: BitStream) -> B:
        even, odd = split(bits)
        return then(first(even))(odd)

    return sampler


def bisection(precision: int) -> BitSampler[Fraction]:
    """A uniform on [0, 1]: the midpoint of the interval left by `precision` halvings."""
    if precision < 0:
        raise ValueError(f"the precision must be 0 or more bits, but it is {precision}.")
    return lambda bits: bisect(bits.reader(), precision)


def bisect(next_bit: Callable[[], int], precision: int) -> Fraction:
    cell = 0
    for _ in range(precision):
        cell = 2 * cell + next_bit()
    return Fraction(2 * cell + 1, 2 << precision)


def pick(next_bit: Callable[[], int], probabilities: Sequence[Fraction]) -> int:
    """Index i with exactly probabilities[i], from the fewest bits on average (Knuth and Yao).

    In the tree of bit strings, i has a leaf at depth d if digit d of its probability is 1.
    """
    if sum(probabilities) != 1 or min(probabilities) < 0:
        raise ValueError(f"probabilities must be 0 or more and sum to 1, not {probabilities!r}.")
    remainders, node = list(probabilities), 0
    while True:
        for index, remainder in enumerate(remainders):
            if remainder >= 1:
                if node == 0:
                    return index
                remainders[index] -= 1
                node -= 1
        node = 2 * node + next_bit()
        remainders = [2 * remainder for remainder in remainders]


def pushforward(sampler: BitSampler[A], length: int) -> Mass[A]:
    """The share of the bit lists of this length on which `sampler` returns each value.

    Lists that are too short for it count for nothing, so the measure grows with `length`. Lists
    that differ only in bits that it never reads are run once.
    """
    if length < 0:
        raise ValueError(f"the length must be 0 or more bits, but it is {length}.")
    outcomes: list[tuple[A, Fraction]] = []
    pending: list[dict[int, int]] = [{}]
    while pending:
        known = pending.pop()
        try:
            outcomes.append((sampler(BitStream(known)), Fraction(1, 2 ** len(known))))
        except OutOfBitsError as missing:
            if missing.position < length:
                pending += [known | {missing.position: bit} for bit in (1, 0)]
    return Mass(outcomes)
