"""The transformer that holds many results at once."""

from collections.abc import Callable, Sequence
from typing import NoReturn, Self, SupportsFloat, TypeVar, cast

import attrs

from ppl.measure.mass import Mass
from ppl.stack.kinds import K
from ppl.stack.representation import InferenceRepresentation, score_below_list
from ppl.stack.transformation import InferenceTransformation
from ppl.stack.transformer import InferenceTransformer

A = TypeVar("A")
B = TypeVar("B")
T = TypeVar("T", bound=InferenceRepresentation)
S = TypeVar("S", bound=InferenceRepresentation)


@attrs.frozen(repr=False)
class List(InferenceTransformer[T]):
    """A computation of `inner` that returns a list, and means the sum of its entries.

    All the entries share one run of `inner`, so that run must have total mass 1: no scores.
    """

    inner: T

    def unwrap(self, computation: K[Self, A]) -> K[T, Sequence[A]]:
        return cast("K[T, Sequence[A]]", computation)

    def pure(self, value: A) -> K[Self, A]:
        return self.wrap(self.inner.pure([value]))

    def bind(self, computation: K[Self, A], then: Callable[[A], K[Self, B]]) -> K[Self, B]:
        def carry_on(entries: Sequence[A]) -> K[T, Sequence[B]]:
            if len(entries) == 1:
                return self.unwrap(then(entries[0]))
            parts = self.inner.each([self.unwrap(then(entry)) for entry in entries])
            return self.inner.map(parts, lambda lists: [x for part in lists for x in part])

        return self.wrap(self.inner.bind(self.unwrap(computation), carry_on))

    def map(self, computation: K[Self, A], function: Callable[[A], B]) -> K[Self, B]:
        mapped = self.inner.map(self.unwrap(computation), lambda xs: [function(x) for x in xs])
        return self.wrap(mapped)

    def score(self, weight: SupportsFloat) -> NoReturn:
        raise score_below_list()

    def fail(self) -> K[Self, A]:
        return self.wrap(self.inner.pure([]))

    def lift(self, computation: K[T, A]) -> K[Self, A]:
        return self.lift_draw(self.inner.unscored(computation))

    def lift_draw(self, computation: K[T, A]) -> K[Self, A]:
        return self.wrap(self.inner.map(computation, lambda value: [value]))

    def tmap(self, step: InferenceTransformation[T, S]) -> InferenceTransformation[Self, "List[S]"]:
        return super().tmap(step)

    def meaning(self, computation: K[Self, A]) -> Mass[A]:
        lists = self.inner.meaning(self.unwrap(computation))
        return Mass((entry, mass) for entries, mass in lists.items() for entry in entries)
