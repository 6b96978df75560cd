"""The base that draws pseudo-random numbers."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self, SupportsFloat, TypeVar

import attrs

from ppl.dist.base import Dist
from ppl.measure.mass import shares_of
from ppl.numerics.streams import Rng, Stream
from ppl.numerics.weights import LogFloat, Weight, as_weight, log_of
from ppl.stack.deferred import Deferred, Pure, next_effect
from ppl.stack.kinds import K
from ppl.stack.representation import ScoreRefusedError
from ppl.stack.selection import dwrand

A = TypeVar("A")


class Sequential(Deferred):
    """A base that follows one run. Its effects are functions of its source of randomness."""

    __slots__ = ()

    def score(self, weight: SupportsFloat) -> NoReturn:
        raise ScoreRefusedError(
            f"{self!r} only draws, so it has nowhere to keep a score. "
            f"Use W({self!r}) for one weighted run, or Pop({self!r}) for many."
        )

    def _execute(self, computation: K[Self, A], source: Any) -> A:
        node, rest = next_effect(computation, None)
        while type(node) is not Pure:
            node, rest = next_effect(Pure(node(source)), rest)
        result: A = node.value
        return result


@attrs.frozen
class Sampler(Sequential):
    """Computations that read a random `Stream`. Stacks on it hold their weights as log floats."""

    def run(self, computation: K[Self, A], stream: Stream) -> A:
        """One result, drawn from `stream`."""
        if not isinstance(stream, Stream):
            raise TypeError(f"run needs a Stream, but got {stream!r}. Use Stream.from_seed(seed).")
        return self._execute(computation, stream)

    def simulate(self, function: Callable[[Rng], A]) -> K[Self, A]:
        return self.wrap(function)

    def draw(self, dist: Dist[A]) -> K[Self, A]:
        return self.wrap(dist.sample)

    def choose(self, probabilities: Sequence[SupportsFloat]) -> K[Self, int]:
        entries = [(share, index) for index, share in enumerate(shares_of(probabilities))]
        return self.simulate(lambda rng: dwrand(entries, rng.uniform()).unwrap())

    def each(self, computations: Sequence[K[Self, A]]) -> K[Self, Sequence[A]]:
        """Computation i runs on child i of the stream, so their order does not matter."""

        def on_children(stream: Stream) -> list[A]:
            return [self._execute(one, stream.child(i)) for i, one in enumerate(computations)]

        return self.wrap(on_children)

    def as_weight(self, number: SupportsFloat) -> Weight:
        return number if isinstance(number, LogFloat) else LogFloat(log_of(as_weight(number)))
