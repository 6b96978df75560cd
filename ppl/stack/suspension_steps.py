"""Transformations of a suspended computation."""

from collections.abc import Sequence
from functools import partial
from itertools import compress, islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import attrs

from ppl.lang.addresses import Station
from ppl.numerics.weights import Weight
from ppl.stack.kinds import K
from ppl.stack.population import Pop
from ppl.stack.representation import NO_VALUE, InferenceRepresentation
from ppl.stack.selection import Weighted
from ppl.stack.transformation import Endomorphism, InferenceTransformation, require_step

if TYPE_CHECKING:
    from ppl.stack.suspension import Sus

A = TypeVar("A")
T = TypeVar("T", bound=InferenceRepresentation)


@attrs.define
class Done(Generic[A]):
    """A run that has returned."""

    value: A


@attrs.define(eq=False)
class Yield(Generic[A]):
    """A run that has paused, at a station if its `Sus` is aligned."""

    rest: K[Any, A] = attrs.field(repr=False)
    station: Station | None = None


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

    def apply(self, computation: "K[Sus[T], A]") -> "K[Sus[T], A]":
        return self.source.from_segment(self.inner.apply(self.source.segment(computation)))

    def __repr__(self) -> str:
        return f"tmap_first({self.inner!r})"


@attrs.frozen(repr=False)
class Align(Endomorphism["Sus[Pop[T]]"]):
    """One step of aligned SMC.

    The group is the live particles at the earliest station, and the dead ones, whose slots they
    can take. `inner` acts on the group alone, which so keeps its total weight.
    """

    source: "Sus[Pop[T]]"
    inner: InferenceTransformation[Pop[T], Pop[T]]

    def __attrs_post_init__(self) -> None:
        pop: object = self.source.inner
        if not isinstance(pop, Pop):
            raise TypeError(f"align needs a Sus(Pop(...)), but this is {self.source!r}.")
        require_step(self.inner, pop, pop, f"{self.source!r}.align")

    def apply(self, computation: "K[Sus[Pop[T]], A]") -> "K[Sus[Pop[T]], A]":
        sus = self.source
        return sus.from_segment(sus.inner.with_particles(sus.segment(computation), self._step))

    def _step(self, particles: Sequence[Weighted[Any]]) -> K[Pop[T], Any]:
        sus, pop = self.source, self.source.inner
        paused = [state for weight, state in particles if weight and isinstance(state, Yield)]
        if not paused:
            return pop.from_particles(particles)
        station = min((state.station for state in paused if state.station), default=None)
        in_group = [
            not weight or (isinstance(state, Yield) and state.station == station)
            for weight, state in particles
        ]
        members = list(compress(particles, in_group))
        group = pop.from_particles(members)
        if not (station and station.rejoins and all(w == members[0].weight for w, _ in members)):
            group = self.inner.apply(group)

        def put_back(results: Sequence[Weighted[Any]]) -> K[Pop[T], Any]:
            """Each slot gets the computation that it is to run next."""
            moving = ((w, _resumed(sus, state) if w else NO_VALUE) for w, state in results)
            slots: list[tuple[Weight, Any]] = []
            for member, (weight, state) in zip(in_group, particles):
                slots += islice(moving, 1) if member else [(weight, pop.pure(state))]
            return pop.bind(pop.from_particles([*slots, *moving]), lambda following: following)

        return pop.with_particles(group, put_back)

    def __repr__(self) -> str:
        return f"align({self.inner!r})"
