"""Transformations of a traced computation."""

from collections.abc import Hashable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import attrs

from ppl.dist import choosing
from ppl.measure.mass import ONE
from ppl.numerics.streams import Rng
from ppl.numerics.weights import Weight
from ppl.stack.deferred import Pure, Rest, next_effect
from ppl.stack.kinds import K
from ppl.stack.pauses import Done, Yield
from ppl.stack.representation import InferenceRepresentation
from ppl.stack.traces import Chosen, Draw, Event, Extended, Opaque, Point, Traced, Weigh, Weighed
from ppl.stack.transformation import (
    Chain,
    Endomorphism,
    InferenceTransformation,
    Repeat,
    checked_count,
)
from ppl.stack.walk import REDRAW_CHANCE, stride

if TYPE_CHECKING:
    from ppl.stack.trace import Trace

A = TypeVar("A")
T = TypeVar("T", bound=InferenceRepresentation)


@attrs.frozen(repr=False)
class Marginal(InferenceTransformation["Trace[T]", T]):
    source: "Trace[T]"

    @property
    def target(self) -> T:
        return self.source.inner

    def apply(self, computation: "K[Trace[T], A]") -> K[T, A]:
        return self.target.map(self.source.traced(computation), lambda run: run.value)

    def __repr__(self) -> str:
        return "marginal()"


@attrs.frozen(repr=False)
class Move(Endomorphism["Trace[T]"]):
    """`steps` steps of single-site Metropolis-Hastings on each run.

    Under a `Sus`, a paused run must pause at the same station again, and one that is done stays
    as it is. The population decides how often the other runs are reached, so a flow between
    them would not balance.
    """

    source: "Trace[T]"
    steps: int
    window: int | None

    def __attrs_post_init__(self) -> None:
        checked_count(self.steps, "the number of moves", least=0)
        if self.window is not None:
            checked_count(self.window, "the window", least=1)

    def apply(self, computation: "K[Trace[T], A]") -> "K[Trace[T], A]":
        runs = self.source.traced(computation)
        for _ in range(self.steps):
            runs = self.source.inner.bind(runs, self._step)
        return self.source.from_traced(runs)

    def _step(self, run: Traced[A]) -> K[T, Traced[A]]:
        inner = self.source.inner
        choices = [] if isinstance(run.value, Done) else run.movable(self.window)
        if not choices:
            return inner.pure(run)
        index = inner.choose([Fraction(1, len(choices))] * len(choices))
        return inner.bind(index, lambda i: _Attempt(inner, self.window, run, choices[i]).result())

    def __repr__(self) -> str:
        window = "" if self.window is None else f", window={self.window}"
        return f"mh({self.steps}{window})"


def has_move(step: InferenceTransformation[Any, Any]) -> bool:
    if isinstance(step, Chain):
        return any(map(has_move, step.steps))
    return has_move(step.step) if isinstance(step, Repeat) else isinstance(step, Move)


class _Progress(NamedTuple):
    last: Event
    ratio: Weight
    extensions: int = 0
    unaddressed: int = 0


class _Attempt(Generic[T]):
    """Change one choice, and run on, reusing each later choice whose site is reached again.

    The ratio is (new scores / old scores) * (new / old density of each value that was reused or
    that walked) * (old / new number of movable choices). Fresh draws cancel.
    """

    def __init__(self, inner: T, window: int | None, run: Traced[Any], picked: Chosen) -> None:
        self._inner, self._window, self._run, self._picked = inner, window, run, picked
        later = list(takewhile(lambda event: event is not picked, run.backwards()))[::-1]
        self._extensions = [event.rest for event in later if isinstance(event, Extended)]
        self._donors = dict(_by_site(event for event in later if isinstance(event, Chosen)))
        self._old_scores: Weight = ONE
        for event in later:
            if isinstance(event, Weighed):
                self._old_scores = self._old_scores * event.effect.weight

    def result(self) -> K[T, Traced[Any]]:
        inner, draw = self._inner, self._picked.draw
        if draw.is_continuous:
            return inner.bind(inner.simulate(self._walk), lambda walked: self._start(*walked))
        return inner.bind(draw.fresh(inner), partial(self._start, ONE))

    def _walk(self, rng: Rng) -> tuple[Weight, Point]:
        draw, old = self._picked.draw, self._picked.point
        first, second = (Point(*choosing.drawn(draw.form, draw.dist, rng)) for _ in range(2))
        if rng.uniform() < REDRAW_CHANCE:
            return ONE, first
        at = old.coordinates + stride(rng.uniform()) * (first.coordinates - second.coordinates)
        new = Point(*choosing.placed(draw.form, draw.dist, at))
        return draw.density(new, of_coordinates=True) / draw.density(old, of_coordinates=True), new

    def _start(self, ratio: Weight, point: Point) -> K[T, Traced[Any]]:
        picked = self._picked
        so_far = _Progress(attrs.evolve(picked, point=point), ratio / self._old_scores)
        return self._go_on(picked.draw.reply(point), picked.rest, so_far)

    def _go_on(self, reply: Any, rest: Rest, so_far: _Progress) -> K[T, Traced[Any]]:
        last, ratio, extensions, unaddressed = so_far
        while ratio:
            node, rest = next_effect(Pure(reply), rest)
            if type(node) is Opaque:
                break  # that run could not move back
            if type(node) is Weigh:
                reply, last, ratio = None, Weighed(last, node), ratio * node.weight
            elif type(node) is Draw:
                donor = self._donors.get(_site(node, unaddressed))
                unaddressed += node.address is None
                if donor is None:
                    return self._draw(node, rest, _Progress(last, ratio, extensions, unaddressed))
                point = Point(*choosing.reused(node.form, node.dist, *donor.point))
                ratio = ratio * node.density(point) / donor.draw.density(donor.point)
                reply, last = node.reply(point) if ratio else None, Chosen(last, node, point, rest)
            elif extensions < len(self._extensions):
                reply, rest = node.value, self._extensions[extensions]
                last, extensions = Extended(last, rest), extensions + 1
            else:
                return self._decide(Traced(node.value, last), ratio)
        return self._inner.pure(self._run)

    def _draw(self, draw: Draw, rest: Rest, so_far: _Progress) -> K[T, Traced[Any]]:
        def drawn(point: Point) -> K[T, Traced[Any]]:
            chosen = Chosen(so_far.last, draw, point, rest)
            return self._go_on(draw.reply(point), rest, so_far._replace(last=chosen))

        return self._inner.bind(draw.fresh(self._inner), drawn)

    def _decide(self, new: Traced[Any], ratio: Weight) -> K[T, Traced[Any]]:
        inner, old, choices = self._inner, self._run, new.movable(self._window)
        can_return = any(choice.earlier is self._picked.earlier for choice in choices)
        if not can_return or _stop(new.value) != _stop(old.value):
            return inner.pure(old)
        ratio = ratio * Fraction(len(old.movable(self._window)), len(choices))
        if ratio >= 1:
            return inner.pure(new)
        chance = ratio if isinstance(ratio, Fraction) else float(ratio)
        return inner.map(inner.choose([1 - chance, chance]), (old, new).__getitem__)


def _stop(value: Any) -> tuple[Any, ...]:
    return (value.station,) if isinstance(value, Yield) else ()


def _site(draw: Draw, unaddressed: int) -> Hashable:
    """Draws with no address are matched in their order."""
    return unaddressed if draw.address is None else draw.address, draw.kind


def _by_site(choices: Iterable[Chosen]) -> Iterator[tuple[Hashable, Chosen]]:
    unaddressed = count()
    for choice in choices:
        yield _site(choice.draw, next(unaddressed) if choice.draw.address is None else 0), choice
