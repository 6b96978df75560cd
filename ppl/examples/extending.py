"""A new resampler and a new transformer, written from public names and checked exactly."""

from collections.abc import Callable
from fractions import Fraction
from typing import Self, TypeVar

import attrs
import numpy as np
from numpy.typing import NDArray

from ppl import DiscreteProgram, Mass, check, model, sample, score
from ppl.dist import Bernoulli, Dist
from ppl.stack import (
    Enum,
    InferenceRepresentation,
    InferenceTransformer,
    K,
    Pop,
    Sus,
    interpret,
    smc,
)

A = TypeVar("A")
B = TypeVar("B")
T = TypeVar("T", bound=InferenceRepresentation)


def antithetic(weights: NDArray[np.float64], uniforms: NDArray[np.float64]) -> NDArray[np.int64]:
    """Offspring in pairs, one at u and one at 1 - u, so that their errors tend to cancel."""
    ancestors = np.empty(len(uniforms), dtype=np.int64)
    live = np.nonzero(weights > 0)[0]
    edges = np.cumsum(weights[live])
    for offspring in range(len(uniforms)):
        u = 1 - uniforms[offspring - 1] if offspring % 2 else uniforms[offspring]
        # Without the last edge, rounding cannot carry a draw off the end.
        ancestors[offspring] = live[np.searchsorted(edges[:-1], u * edges[-1])]
    return ancestors


@attrs.frozen
class Counted(InferenceTransformer[T]):
    """Counts a run's draws: a computation of `inner` that returns (draws, value)."""

    inner: T

    def counts(self, computation: K[Self, A]) -> K[T, tuple[int, A]]:
        counted: K[T, tuple[int, A]] = self.unwrap(computation)
        return counted

    def pure(self, value: A) -> K[Self, A]:
        return self.lift(self.inner.pure(value))

    def bind(self, computation: K[Self, A], then: Callable[[A], K[Self, B]]) -> K[Self, B]:
        def carry_on(first: tuple[int, A]) -> K[T, tuple[int, B]]:
            rest = self.counts(then(first[1]))
            return self.inner.map(rest, lambda last: (first[0] + last[0], last[1]))

        return self.wrap(self.inner.bind(self.counts(computation), carry_on))

    def lift(self, computation: K[T, A]) -> K[Self, A]:
        return self.wrap(self.inner.map(computation, lambda value: (0, value)))

    def draw(self, dist: Dist[A]) -> K[Self, A]:
        return self.wrap(self.inner.map(self.inner.draw(dist), lambda value: (1, value)))

    def meaning(self, computation: K[Self, A]) -> Mass[A]:
        return self.inner.meaning(self.counts(computation)).map(lambda pair: pair[1])


@model
def streak(longest: int) -> DiscreteProgram[int]:
    """Flip until tails, with each head making the data twice as likely."""
    heads = 0
    while heads < longest and (yield from sample(Bernoulli(Fraction(1, 3)))):
        yield from score(2)
        heads += 1
    return heads


def main() -> None:
    check.preserves_meaning(smc(Enum(), n=3, k=2, scheme=antithetic), streak(2))
    print("SMC with antithetic resampling preserves meaning")

    for stack in (Counted(Enum()), Counted(Sus(Pop(Enum())))):
        check.laws(stack)
        print(f"{stack} obeys the laws")

    counted = Counted(Enum())
    runs = counted.inner.meaning(counted.counts(interpret(streak(3), counted)))
    print("draws per run, under the posterior:", runs.map(lambda run: run[0]).normalised())


if __name__ == "__main__":
    main()
