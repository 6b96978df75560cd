"""What a traced run remembers: its choices and weights, and how to go on from each choice."""

from collections.abc import Hashable, Iterator
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import attrs

from ppl.dist import Choice, choosing
from ppl.dist.base import DiscreteDist, Dist
from ppl.dist.forms import COUNT, form_of, size_of
from ppl.lang.lending import lent
from ppl.numerics.weights import LogFloat, Weight, as_weight
from ppl.stack.deferred import Rest
from ppl.stack.kinds import K
from ppl.stack.representation import InferenceRepresentation

A = TypeVar("A")


class Point(NamedTuple):
    """A value, with its unconstrained coordinates if it is continuous."""

    value: Any
    coordinates: Any


class Draw:
    """An effect: one choice. A `Choice` is held by position, as each fork has its own options."""

    def __init__(self, dist: Dist[Any], address: Hashable = None) -> None:
        self._options = dist.values if type(dist) is Choice else None
        self.dist = Choice(range(len(dist.values)), dist.weights) if type(dist) is Choice else dist
        self.address, self.form = address, form_of(self.dist)

    @property
    def is_continuous(self) -> bool:
        return self.form > COUNT

    @property
    def kind(self) -> tuple[type, int, int]:
        """A value is reused only by a draw of the same kind."""
        return type(self.dist), self.form, size_of(self.dist)

    def fresh(self, inner: InferenceRepresentation) -> K[Any, Point]:
        if self.is_continuous and not inner.is_exact:
            return inner.simulate(lambda rng: Point(*choosing.drawn(self.form, self.dist, rng)))
        return inner.map(inner.draw(self.dist), lambda value: Point(value, None))

    def reply(self, point: Point) -> Any:
        options = self._options
        return lent(self.dist, point.value) if options is None else options[point.value]

    def density(self, point: Point, of_coordinates: bool = False) -> Weight:
        if isinstance(self.dist, DiscreteDist):
            return as_weight(self.dist.mass(point.value))
        log_density, log_jacobian = choosing.densities(self.form, self.dist, *point)
        return LogFloat(log_density + log_jacobian if of_coordinates else log_density)


@attrs.define(eq=False, repr=False)
class Weigh:
    """An effect: `perform` multiplies the weight of the layer below by `weight`."""

    perform: K[Any, None]
    weight: Weight
    is_score: bool = False


@attrs.define(eq=False, repr=False)
class Opaque:
    """An effect that cannot be run again, so the choices before it are frozen."""

    traced: "K[Any, Traced[Any]]"


@attrs.define(eq=False, repr=False)
class Chosen:
    earlier: "Event | None"
    draw: Draw
    point: Point
    rest: Rest
    """What follows, up to the next `Extended`."""


@attrs.define(eq=False, repr=False)
class Weighed:
    earlier: "Event | None"
    effect: Weigh


@attrs.define(eq=False, repr=False)
class Extended:
    """The run had ended here, and was bound to `rest` afterwards."""

    earlier: "Event | None"
    rest: Rest


Event: TypeAlias = Chosen | Weighed | Extended


@attrs.frozen(eq=False)
class Traced(Generic[A]):
    """A result, with the events since the last freeze."""

    value: A
    last: Event | None = attrs.field(default=None, repr=False)

    def backwards(self) -> Iterator[Event]:
        event = self.last
        while event:
            yield event
            event = event.earlier

    def movable(self, window: int | None = None) -> list[Chosen]:
        """The choices that are not frozen and have at most `window` scores after them."""
        choices, scores = [], 0
        for event in self.backwards():
            if isinstance(event, Chosen):
                choices.append(event)
            scores += isinstance(event, Weighed) and event.effect.is_score
            if window is not None and scores > window:
                break
        return choices
