"""The base that reads an explicit list of fair bits."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Generic, Self, SupportsFloat, TypeVar

import attrs
from returns.maybe import Maybe, Nothing, Some

from ppl.measure.bits import BitSampler, BitStream, OutOfBitsError, bisect, pick
from ppl.measure.mass import shares_of
from ppl.numerics.streams import Rng
from ppl.stack.kinds import K
from ppl.stack.sampler import Sequential

A = TypeVar("A")

_UNIFORM_BITS = 52  # the midpoints of that many halvings are floats


@attrs.frozen
class BitRun(Generic[A]):
    """The bits that a run drew, and its value: Nothing if the bits ran out first."""

    drawn: tuple[int, ...]
    result: Maybe[A]

    @property
    def exhausted(self) -> bool:
        return self.result is Nothing

    def trace(self, show: Callable[[A], str] = repr) -> list[str]:
        """One line for each event: `draw b` for each bit, then `return v` or `exhausted`."""
        last = "exhausted" if self.exhausted else f"return {show(self.result.unwrap())}"
        return [*(f"draw {bit}" for bit in self.drawn), last]


@attrs.frozen
class Bits(Sequential):
    """Computations that read fair bits in order.

    A fair coin takes one bit, and 1 is true. A finite distribution is drawn exactly. Any other
    takes 52 bits for each uniform that it uses.
    """

    def run(self, computation: K[Self, A], bits: Sequence[int]) -> BitRun[A]:
        """Run on a finite list of bits."""
        read, drawn = BitStream.of(bits).reader(), list[int]()

        def next_bit() -> int:
            drawn.append(read())
            return drawn[-1]

        result: Maybe[A]
        try:
            result = Some(self._execute(computation, next_bit))
        except OutOfBitsError:
            result = Nothing
        return BitRun(tuple(drawn), result)

    def sampler(self, computation: K[Self, A]) -> BitSampler[A]:
        """The computation as a function of a stream, for `pushforward` and `sequenced`."""
        return lambda bits: self._execute(computation, bits.reader())

    def choose(self, probabilities: Sequence[SupportsFloat]) -> K[Self, int]:
        parts = [
            p if isinstance(p, Fraction) else Fraction(float(p)) for p in shares_of(probabilities)
        ]
        total = sum(parts)  # rounded floats need not sum to 1
        return self.wrap(lambda next_bit: pick(next_bit, [part / total for part in parts]))

    def simulate(self, function: Callable[[Rng], A]) -> K[Self, A]:
        return self.wrap(
            lambda next_bit: function(Rng(lambda: float(bisect(next_bit, _UNIFORM_BITS))))
        )
