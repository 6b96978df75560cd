"""Transformers: representations that add one effect to another representation."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self, SupportsFloat, TypeVar

import attrs

from ppl.dist.base import Dist
from ppl.lang.addresses import Station
from ppl.numerics.streams import Rng
from ppl.numerics.weights import Weight
from ppl.stack.kinds import K
from ppl.stack.representation import InferenceRepresentation, require_representation
from ppl.stack.transformation import Endomorphism, InferenceTransformation, require_step

A = TypeVar("A")
T = TypeVar("T", bound=InferenceRepresentation)
S = TypeVar("S", bound=InferenceRepresentation)
F = TypeVar("F", bound="InferenceTransformer[Any]")
G = TypeVar("G", bound="InferenceTransformer[Any]")


class InferenceTransformer(InferenceRepresentation, Protocol[T]):
    """A representation built on another, `inner`.

    Subclass it and write `pure`, `bind`, `lift` and `meaning`. Draws and scores pass down to
    `inner` unless you override them.
    """

    __slots__ = ()

    if TYPE_CHECKING:  # at run time, a property here would shadow a subclass's plain attribute

        @property
        def inner(self) -> T: ...

    def __attrs_post_init__(self) -> None:
        require_representation(self.inner, type(self).__name__)

    @abstractmethod
    def lift(self, computation: K[T, A], /) -> K[Self, A]:
        """A computation of `inner`, with the same meaning here."""

    def lift_draw(self, computation: K[T, A], /) -> K[Self, A]:
        """`lift`, for a computation that is known not to score."""
        return self.lift(computation)

    def lifting(self) -> InferenceTransformation[T, Self]:
        """`lift` as a step of a pipeline."""
        return Lift(self)

    def tmap(self, step: InferenceTransformation[T, S], /) -> InferenceTransformation[Self, Any]:
        """Apply `step` to the layer below. Override it only to give the target's precise type."""
        require_step(step, self.inner, None, f"{self!r}.tmap")
        return Tmap(self, self.over(step.target), step)

    def over(self, inner: InferenceRepresentation, /) -> Any:
        """This transformer, on another representation."""
        other = copy.copy(self)
        object.__setattr__(other, "inner", inner)
        return other

    def apply_inside(
        self, step: InferenceTransformation[T, S], computation: K[Self, A], /
    ) -> K[Any, A]:
        """What `tmap(step)` does. Override it unless `unwrap` gives one computation of `inner`."""
        return self.wrap(step.apply(self.unwrap(computation)))

    @property
    def is_exact(self) -> bool:
        return self.inner.is_exact

    def as_weight(self, number: SupportsFloat, /) -> Weight:
        return self.inner.as_weight(number)

    def choose(self, probabilities: Sequence[SupportsFloat], /) -> K[Self, int]:
        return self.lift_draw(self.inner.choose(probabilities))

    def score(self, weight: SupportsFloat, /) -> K[Self, None]:
        return self.lift(self.inner.score(weight))

    def meet(self, station: Station, /) -> K[Self, None]:
        return self.lift_draw(self.inner.meet(station))

    def draw(self, dist: Dist[A], /) -> K[Self, A]:
        return self.lift_draw(self.inner.draw(dist))

    def simulate(self, function: Callable[[Rng], A], /) -> K[Self, A]:
        return self.lift_draw(self.inner.simulate(function))

    def unscored(self, computation: K[Self, A], /) -> K[Self, A]:
        if self.is_exact:
            return InferenceRepresentation.unscored(self, computation)
        return self.apply_inside(_Unscored(self.inner), computation)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.inner!r})"


@attrs.frozen(repr=False)
class Tmap(InferenceTransformation[F, G]):
    source: F
    target: G
    inner: InferenceTransformation[Any, Any]

    def apply(self, computation: K[F, A]) -> K[G, A]:
        return self.source.apply_inside(self.inner, computation)

    def __repr__(self) -> str:
        return f"tmap({self.inner!r})"


@attrs.frozen(repr=False)
class Lift(InferenceTransformation[Any, F]):
    target: F

    @property
    def source(self) -> Any:
        return self.target.inner

    def apply(self, computation: K[Any, A]) -> K[F, A]:
        return self.target.lift(computation)

    def __repr__(self) -> str:
        return "lifting()"


@attrs.frozen
class _Unscored(Endomorphism[T]):
    source: T

    def apply(self, computation: K[T, A]) -> K[T, A]:
        return self.source.unscored(computation)
