"""The transformer that carries a weight beside each result."""

from collections.abc import Callable
from typing import Any, Self, SupportsFloat, TypeVar, cast

import attrs

from ppl.measure.mass import ONE, ZERO, Mass
from ppl.stack.kinds import K
from ppl.stack.representation import NO_VALUE, InferenceRepresentation, score_below_list
from ppl.stack.selection import Weighted
from ppl.stack.transformation import InferenceTransformation
from ppl.stack.transformer import InferenceTransformer

A = TypeVar("A")
B = TypeVar("B")
T = TypeVar("T", bound=InferenceRepresentation)
S = TypeVar("S", bound=InferenceRepresentation)

ENDED: Weighted[Any] = Weighted(ZERO, NO_VALUE)


@attrs.frozen(repr=False)
class W(InferenceTransformer[T]):
    """A computation of `inner` that returns a weighted value. A run stops at weight zero."""

    inner: T

    def unwrap(self, computation: K[Self, A]) -> K[T, Weighted[A]]:
        return cast("K[T, Weighted[A]]", computation)

    def pure(self, value: A) -> K[Self, A]:
        return self.wrap(self.inner.pure(Weighted(ONE, value)))

    def bind(self, computation: K[Self, A], then: Callable[[A], K[Self, B]]) -> K[Self, B]:
        def carry_on(first: Weighted[A]) -> K[T, Weighted[B]]:
            weight, value = first
            if weight is ONE:
                return self.unwrap(then(value))
            if not weight:
                return self.inner.pure(ENDED)
            return self.inner.map(
                self.unwrap(then(value)),
                lambda last: Weighted(
                    weight if last.weight is ONE else weight * last.weight, last.value
                ),
            )

        return self.wrap(self.inner.bind(self.unwrap(computation), carry_on))

    def score(self, weight: SupportsFloat) -> K[Self, None]:
        return self.wrap(self.inner.pure(Weighted(self.as_weight(weight), None)))

    def lift(self, computation: K[T, A]) -> K[Self, A]:
        return self.wrap(self.inner.map(computation, lambda value: Weighted(ONE, value)))

    def tmap(self, step: InferenceTransformation[T, S]) -> InferenceTransformation[Self, "W[S]"]:
        return super().tmap(step)

    def meaning(self, computation: K[Self, A]) -> Mass[A]:
        results = self.inner.meaning(self.unwrap(computation))
        return Mass((value, mass * weight) for (weight, value), mass in results.items())

    def unscored(self, computation: K[Self, A]) -> K[Self, A]:
        def checked(result: Weighted[A]) -> Weighted[A]:
            if result.weight != 1:
                raise score_below_list()
            return result

        if not self.is_exact:
            computation = self.wrap(self.inner.map(self.unwrap(computation), checked))
        return super().unscored(computation)
