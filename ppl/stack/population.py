"""Populations of weighted particles."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Protocol, Self, SupportsFloat, TypeVar, cast

import attrs

from ppl.measure.mass import Mass
from ppl.numerics.resampling import Resampler, as_resampler
from ppl.stack.kinds import K
from ppl.stack.listing import List
from ppl.stack.population_steps import Resample, Spawn
from ppl.stack.representation import InferenceRepresentation
from ppl.stack.selection import Weighted
from ppl.stack.transformation import InferenceTransformation, checked_count
from ppl.stack.transformer import InferenceTransformer
from ppl.stack.weighting import W

A = TypeVar("A")
B = TypeVar("B")
T = TypeVar("T", bound=InferenceRepresentation)
S = TypeVar("S", bound=InferenceRepresentation)


class Population(InferenceRepresentation, Protocol):
    """A representation whose particles can be seen all together, as `until_done` needs."""

    __slots__ = ()

    @abstractmethod
    def inspect(
        self, computation: K[Self, A], then: Callable[[Sequence[A], K[Self, A]], K[Self, B]], /
    ) -> K[Self, B]:
        """Run `computation`, and go on with `then(values, settled)`.

        `values` are those of the live particles, and `settled` gives the same population again
        with no more randomness.
        """


@attrs.frozen(repr=False)
class Pop(InferenceTransformer[T], Population):
    """`W(List(inner))`: a computation of `inner` that returns a list of weighted particles.

    A particle of weight zero keeps its slot, but is not run any further.
    """

    inner: T
    _layers: W[List[T]] = attrs.field(init=False, eq=False)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        object.__setattr__(self, "_layers", W(List(self.inner)))

    def unwrap(self, computation: K[Self, A]) -> K[T, Sequence[Weighted[A]]]:
        return cast("K[T, Sequence[Weighted[A]]]", computation)

    def pure(self, value: A) -> K[Self, A]:
        return self.wrap(self._layers.pure(value))

    def bind(self, computation: K[Self, A], then: Callable[[A], K[Self, B]]) -> K[Self, B]:
        layers = self._layers
        return self.wrap(layers.bind(layers.wrap(computation), lambda x: layers.wrap(then(x))))

    def score(self, weight: SupportsFloat) -> K[Self, None]:
        return self.wrap(self._layers.score(weight))

    def lift(self, computation: K[T, A]) -> K[Self, A]:
        return self.wrap(self._layers.lift(self._layers.inner.lift(computation)))

    def lift_draw(self, computation: K[T, A]) -> K[Self, A]:
        return self.wrap(self._layers.lift(self._layers.inner.lift_draw(computation)))

    def tmap(self, step: InferenceTransformation[T, S]) -> InferenceTransformation[Self, "Pop[S]"]:
        return super().tmap(step)

    def over(self, inner: S) -> "Pop[S]":
        return Pop(inner)

    def meaning(self, computation: K[Self, A]) -> Mass[A]:
        return self._layers.meaning(self._layers.wrap(computation))

    def unscored(self, computation: K[Self, A]) -> K[Self, A]:
        return self.wrap(self._layers.unscored(self._layers.wrap(computation)))

    def from_particles(self, particles: Iterable[tuple[SupportsFloat, A]]) -> K[Self, A]:
        """The population with just these (weight, value) particles."""
        checked = [Weighted(self.as_weight(weight), value) for weight, value in particles]
        return self.wrap(self.inner.pure(checked))

    def with_particles(
        self, computation: K[Self, A], then: Callable[[Sequence[Weighted[A]]], K[Self, B]]
    ) -> K[Self, B]:
        """Run `computation`, and replace its whole population by `then(particles)`."""
        return self.wrap(self.inner.bind(self.unwrap(computation), lambda p: self.unwrap(then(p))))

    def inspect(
        self, computation: K[Self, A], then: Callable[[Sequence[A], K[Self, A]], K[Self, B]]
    ) -> K[Self, B]:
        def look(particles: Sequence[Weighted[A]]) -> K[Self, B]:
            values = [value for weight, value in particles if weight]
            return then(values, self.wrap(self.inner.pure(particles)))

        return self.with_particles(computation, look)

    def spark(self, count: int) -> K[Self, None]:
        """`count` empty particles, each of weight 1 / count."""
        count = checked_count(count, "the number of particles", least=1)
        return self.from_particles([(self.as_weight(Fraction(1, count)), None)] * count)

    def spawn(self, count: int) -> InferenceTransformation["Pop[T]", "Pop[T]"]:
        """Run `count` independent copies, each with 1 / count of the weight."""
        return Spawn(self, count)

    def resample(
        self,
        count: int | None = None,
        scheme: str | Resampler = "systematic",
        ess_threshold: float = 1,
    ) -> InferenceTransformation["Pop[T]", "Pop[T]"]:
        """Draw `count` particles by weight (as many as there are, by default), sharing the total.

        It does so when ESS < ess_threshold * size; 1 means always and 0 never.
        """
        return Resample(self, count, as_resampler(scheme), ess_threshold)
