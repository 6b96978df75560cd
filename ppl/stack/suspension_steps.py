"""Transformations of a suspended computation."""

from collections.abc import Sequence
from functools import partial
from itertools import compress, islice
from typing import TYPE_CHECKING, Any, TypeVar, cast

import attrs

from ppl.numerics.weights import Weight
from ppl.stack.kinds import K
from ppl.stack.pauses import Done, Yield
from ppl.stack.population import Pop
from ppl.stack.representation import NO_VALUE, InferenceRepresentation
from ppl.stack.selection import Weighted
from ppl.stack.trace import Trace
from ppl.stack.trace_steps import has_move
from ppl.stack.transformation import Endomorphism, InferenceTransformation, require_step

if TYPE_CHECKING:
    from ppl.stack.suspension import Sus

A = TypeVar("A")
T = TypeVar("T", bound=InferenceRepresentation)


def _resumed(sus: "Sus[T]", state: Done[A] | Yield[A]) -> K[T, Done[A] | Yield[A]]:
    return sus.segment(state.rest) if isinstance(state, Yield) else sus.inner.pure(state)


@attrs.frozen(repr=False)
class Advance(Endomorphism["Sus[T]"]):
    source: "Sus[T]"

    def apply(self, computation: "K[Sus[T], A]") -> "K[Sus[T], A]":
        sus = self.source
        return sus.from_segment(sus.inner.bind(sus.segment(computation), partial(_resumed, sus)))

    def __repr__(self) -> str:
        return "advance()"


@attrs.frozen(repr=False)
class Finish(InferenceTransformation["Sus[T]", T]):
    source: "Sus[T]"

    @property
    def target(self) -> T:
        return self.source.inner

    def apply(self, computation: "K[Sus[T], A]") -> K[T, A]:
        def carry_on(state: Done[A] | Yield[A]) -> K[T, A]:
            if isinstance(state, Done):
                return self.target.pure(state.value)
            return self.apply(state.rest)

        return self.target.bind(self.source.segment(computation), carry_on)

    def __repr__(self) -> str:
        return "finish()"


@attrs.frozen(repr=False)
class TmapFirst(Endomorphism["Sus[T]"]):
    source: "Sus[T]"
    inner: InferenceTransformation[T, T]

    def __attrs_post_init__(self) -> None:
        below = self.source.inner
        require_step(self.inner, below, below, f"{self.source!r}.tmap_first")
        if self.source.aligned and has_move(self.inner):
            raise ValueError(
                "tmap_first would move particles at stations that others have yet to reach, which "
                "changes the meaning. In an aligned Sus, put the move inside sus.align()."
            )

    def apply(self, computation: "K[Sus[T], A]") -> "K[Sus[T], A]":
        return self.source.from_segment(self.inner.apply(self.source.segment(computation)))

    def __repr__(self) -> str:
        return f"tmap_first({self.inner!r})"


@attrs.frozen(repr=False)
class Align(Endomorphism["Sus[T]"]):
    """One step of aligned SMC, on a `Sus` of a `Pop` or of a `Trace` of one.

    The group is the live particles at the earliest station, and the dead ones, whose slots they
    can take. `inner` acts on the group alone, which so keeps its total weight.
    """

    source: "Sus[T]"
    inner: InferenceTransformation[T, T]

    def __attrs_post_init__(self) -> None:
        below = self.source.inner
        if not isinstance(self._pop, Pop):
            raise TypeError(
                f"align needs a Sus(Pop(...)) or a Sus(Trace(Pop(...))), but this is "
                f"{self.source!r}."
            )
        require_step(self.inner, below, below, f"{self.source!r}.align")

    def apply(self, computation: "K[Sus[T], A]") -> "K[Sus[T], A]":
        particles = self._opened(self.source.segment(computation))
        return self.source.from_segment(
            self._closed(self._pop.with_particles(particles, self._step))
        )

    def _step(self, particles: Sequence[Weighted[Any]]) -> K[Pop[Any], Any]:
        pop = self._pop
        states = [(x.value if self._trace else x) if weight else None for weight, x in particles]
        paused = [state for state in states if isinstance(state, Yield)]
        if not paused:
            return pop.from_particles(particles)
        station = min((state.station for state in paused if state.station), default=None)
        in_group = [
            state is None or (isinstance(state, Yield) and state.station == station)
            for state in states
        ]
        members = list(compress(particles, in_group))
        group = pop.from_particles(members)
        is_idle = station and station.rejoins and all(w == members[0].weight for w, _ in members)
        # Whether a particle is moved must not depend on the weights.
        if not is_idle or has_move(self.inner):
            group = self._opened(self.inner.apply(self._closed(group)))

        def put_back(results: Sequence[Weighted[Any]]) -> K[Pop[Any], Any]:
            """Each slot gets the computation that it is to run next."""
            moving = ((w, self._advanced(particle) if w else NO_VALUE) for w, particle in results)
            slots: list[tuple[Weight, Any]] = []
            for member, (weight, particle) in zip(in_group, particles):
                slots += islice(moving, 1) if member else [(weight, pop.pure(particle))]
            return pop.bind(pop.from_particles([*slots, *moving]), lambda following: following)

        return pop.with_particles(group, put_back)

    def _advanced(self, particle: Any) -> K[Pop[Any], Any]:
        sus, alone = self.source, self._closed(self._pop.pure(particle))
        return self._opened(sus.inner.bind(alone, partial(_resumed, sus)))

    @property
    def _trace(self) -> Trace[Any] | None:
        return self.source.inner if isinstance(self.source.inner, Trace) else None

    @property
    def _pop(self) -> Pop[Any]:
        return cast("Pop[Any]", self._trace.inner if self._trace else self.source.inner)

    def _opened(self, computation: K[Any, Any]) -> K[Pop[Any], Any]:
        return self._trace.traced(computation) if self._trace else computation

    def _closed(self, particles: K[Any, Any]) -> K[Any, Any]:
        return self._trace.from_traced(particles) if self._trace else particles

    def __repr__(self) -> str:
        return f"align({self.inner!r})"
