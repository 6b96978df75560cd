"""The transformer that pauses a computation, so that steps can be taken between its scores."""

from collections.abc import Hashable
from typing import Any, Generic, Self, SupportsFloat, TypeVar, overload

import attrs

from ppl.dist.base import Dist
from ppl.lang.addresses import Station
from ppl.measure.mass import Mass
from ppl.stack.deferred import Deferred, Pure, Rest, followed_by, next_effect
from ppl.stack.kinds import K
from ppl.stack.pauses import Done, Yield
from ppl.stack.population import Pop
from ppl.stack.representation import InferenceRepresentation
from ppl.stack.suspension_steps import Advance, Align, Finish, TmapFirst
from ppl.stack.trace import Trace
from ppl.stack.transformation import InferenceTransformation
from ppl.stack.transformer import InferenceTransformer

A = TypeVar("A")
T = TypeVar("T", bound=InferenceRepresentation)
S = TypeVar("S", bound=InferenceRepresentation)


@attrs.define(eq=False)
class _Lifted:
    computation: Any


@attrs.define(eq=False)
class _Pause:
    station: Station | None


@attrs.define(eq=False)
class _Segment:
    """A computation of the inner representation that ends in `Done` or `Yield`."""

    computation: Any


@attrs.frozen(repr=False)
class Sus(Deferred, InferenceTransformer[T], Generic[T]):
    """A computation of `inner` that is either `Done` or a `Yield` of the rest.

    It pauses after each score, or, if `aligned`, at each station that it meets instead.
    """

    inner: T
    aligned: bool = attrs.field(default=False, kw_only=True)

    def from_segment(self, segment: K[T, Done[A] | Yield[A]]) -> K[Self, A]:
        """The inverse of `segment`."""
        return self.wrap(_Segment(segment))

    def segment(self, computation: K[Self, A]) -> K[T, Done[A] | Yield[A]]:
        """The computation up to its first pause."""
        return self._run(computation, None)

    def _run(self, node: Any, rest: Rest) -> K[T, Any]:
        node, rest = next_effect(node, rest)
        if type(node) is _Lifted:
            return self.inner.bind(node.computation, lambda value: self._run(Pure(value), rest))
        if type(node) is _Pause:
            return self.inner.pure(Yield(followed_by(Pure(None), rest), node.station))
        if type(node) is Pure:
            return self.inner.pure(Done(node.value))

        def carry_on(state: Done[Any] | Yield[Any]) -> K[T, Any]:
            if isinstance(state, Done):
                return self._run(Pure(state.value), rest)
            return self.inner.pure(Yield(followed_by(state.rest, rest), state.station))

        segment: K[T, Any] = node.computation
        return segment if rest is None else self.inner.bind(segment, carry_on)

    def lift(self, computation: K[T, A]) -> K[Self, A]:
        return self.wrap(_Lifted(computation))

    def draw_at(self, dist: Dist[A], address: Hashable) -> K[Self, A]:
        return self.lift(self.inner.draw_at(dist, address))

    def weigh(self, weight: SupportsFloat) -> K[Self, None]:
        return self.lift(self.inner.weigh(weight))

    def score(self, weight: SupportsFloat) -> K[Self, None]:
        # The weight comes before the pause, or the resampler would not see it.
        scored = self.lift(self.inner.score(weight))
        return scored if self.aligned else self.bind(scored, lambda _: self.wrap(_Pause(None)))

    def meet(self, station: Station) -> K[Self, None]:
        return self.wrap(_Pause(station)) if self.aligned else self.pure(None)

    def meaning(self, computation: K["Sus[T]", A]) -> Mass[A]:
        return self.inner.meaning(Finish(self).apply(computation))

    def tmap(self, step: InferenceTransformation[T, S]) -> InferenceTransformation[Self, "Sus[S]"]:
        """Apply `step` to every segment, now and after each pause. It may change the base."""
        return super().tmap(step)

    def apply_inside(
        self, step: InferenceTransformation[T, S], computation: K[Self, A]
    ) -> K[Any, A]:
        def deeper(state: Done[A] | Yield[A]) -> Done[A] | Yield[A]:
            if isinstance(state, Done):
                return state
            return Yield(self.apply_inside(step, state.rest), state.station)

        # Both delays keep a segment from being started before it is reached.
        def transformed(_: None) -> K[Self, A]:
            segment = self.inner.bind(self.inner.pure(None), lambda _: self.segment(computation))
            return self.wrap(_Segment(step.apply(self.inner.map(segment, deeper))))

        return self.bind(self.pure(None), transformed)

    def tmap_first(
        self, step: InferenceTransformation[T, T]
    ) -> InferenceTransformation["Sus[T]", "Sus[T]"]:
        """Apply `step` to what has run so far, and leave what follows the pause alone."""
        return TmapFirst(self, step)

    def advance(self) -> InferenceTransformation["Sus[T]", "Sus[T]"]:
        """Run on to the next pause."""
        return Advance(self)

    def finish(self) -> InferenceTransformation["Sus[T]", T]:
        """Run on to the end."""
        return Finish(self)

    @overload
    def align(
        self: "Sus[Pop[S]]", step: InferenceTransformation[Pop[S], Pop[S]]
    ) -> InferenceTransformation["Sus[Pop[S]]", "Sus[Pop[S]]"]: ...

    @overload
    def align(
        self: "Sus[Trace[Pop[S]]]", step: InferenceTransformation[Trace[Pop[S]], Trace[Pop[S]]]
    ) -> InferenceTransformation["Sus[Trace[Pop[S]]]", "Sus[Trace[Pop[S]]]"]: ...

    def align(self, step: InferenceTransformation[Any, Any]) -> InferenceTransformation[Any, Any]:
        """Apply `step` to the particles at the earliest station, and advance only those."""
        return Align(self, step)

    def __repr__(self) -> str:
        return f"Sus({self.inner!r}{', aligned=True' if self.aligned else ''})"
