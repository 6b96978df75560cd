"""A particle's state between pauses: what is saved at each, and how it is loaded again.

Each saved scalar has a column, with a word for every particle. While all particles are sure to
pause at the same point ("lockstep"), what they have in common is stored once instead.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

import attrs

from ppl.backends.native.compiler import elementary, heap
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.emitter import Cell, Emitter
from ppl.backends.native.compiler.recursion import DIGEST, frame_word
from ppl.backends.native.compiler.shapes import flatten, shape_of, slots
from ppl.backends.native.compiler.values import NONE, Const, Slot, Struct, Value
from ppl.backends.native.control import DONE, Field
from ppl.backends.plan import Pauses
from ppl.errors import Line
from ppl.lang.lowering import blocks as b
from ppl.numerics.streams import INCREMENT

if TYPE_CHECKING:
    from ppl.backends.native.compiler.activation import Activation

LABELS, DIGESTS = 0, 1
"""The columns that hold each particle's label and address, when not in lockstep."""


class Place(NamedTuple):
    common: bool
    number: int


@attrs.frozen
class Stop:
    """What is saved at a label: (records, address or result, the live variables)."""

    shape: Struct
    places: list[Place]
    rejoins: bool
    comparisons: Sequence[tuple[int, int]] = ()
    """At a checkpoint: the columns that matter to the run's future, and how to compare each."""


class State:
    def __init__(self, e: Emitter) -> None:
        self.e, code = e, e.code
        self.lockstep = not e.is_marked("apart")
        self.top = code.variable("int", False, reset=False)
        self.floor = code.variable("int", False)
        self.position = code.variable("int", False, reset=False)
        self.slots = code.variable("int", True)
        self.pending = code.variable("bool", True)
        """The lanes whose state has not been saved, and which would have to start again."""
        self.stream = code.variable("int", True)
        self.log_weight, self.huge_weight = (
            code.variable("float", True),
            code.variable("float", True),
        )
        self.any_huge = code.variable("bool", False)
        self.records, self._seen = Cell(e, "records"), Cell(e, "seen")
        self.stops: dict[int, Stop] = {}
        self.resumes: dict[int, str] = {}
        self.columns: dict[tuple[bool, bool, int], int] = {}
        """The index for each (is it common, is it a reference, how many such came before it)."""
        self.deaths: list[Line] = []
        self.made_under: dict[int, tuple[object, ...]] = {}
        self.may_not_end = False

    def read(self, array: Scalar) -> Scalar:
        """The running lanes' entries of an array over particles."""
        if self.lockstep:
            return self.e.code.load(array, self.position.get(), row=True)
        return self.e.code.load(array, self.slots.get(), self.e.mask)

    def write(self, array: Scalar, value: Scalar, keep_others: bool = False) -> None:
        """In lockstep the other lanes are dead, and may be overwritten unless `keep_others`."""
        e = self.e
        if self.lockstep:
            e.code.store(
                array, self.position.get(), value.spread(), e.mask if keep_others else None
            )
        else:
            e.code.store(array, self.slots.get(), value, e.mask)

    def _column(self, index: int) -> Scalar:
        return self.e.setting(Field.COLUMNS) + self.e.setting(Field.STRIDE) * (8 * index)

    def _in_range(self) -> Scalar:
        return self.position.get() + self.e.code.lane_numbers < self.e.setting(Field.STOP)

    def open_batch(self) -> None:
        """Load the lanes' log weights, and narrow the mask to the living."""
        e = self.e
        if not self.lockstep:
            e.mask = e.mask & self._in_range()
            self.slots.set(e.code.load(e.setting(Field.SLOTS), self.position.get(), row=True))
        self.log_weight.set(self.read(e.setting(Field.LOG_WEIGHTS)).bits("float"))
        e.mask = e.mask & (self.log_weight.get() > -math.inf)

    def close_batch(self) -> None:
        self.position.set(self.position.get() + self.e.code.lanes)
        self.e.code.jump("batch")

    def before_choice(self) -> None:
        """Called before the arguments of a `sample` are evaluated."""

    def choose(self, dist: Value, proposal: Value, name: Value) -> tuple[Value, Value] | None:
        """The value and the site's name, unless the choice is simply to be drawn."""
        return None

    def begin(self) -> None:
        self.records.set(self.e.code.literal(0, "ref"))
        self._seen.set(Const(0))

    def uniform(self) -> Scalar:
        self.stream.set(moved := self.stream.get() + INCREMENT, self.e.mask)
        return elementary.to_unit(elementary.mix(moved))

    def seen(self) -> Value:
        return self._seen.get()

    def meet(self, station: b.Meet) -> None:
        e = self.e
        filtered = e.pauses is Pauses.AT_OBSERVATIONS and station.by_observe
        if not filtered and e.pauses not in (Pauses.AT_STATIONS, Pauses.AT_NEEDED_STATIONS):
            return
        if station.observed and not self.lockstep:
            self._seen.set(e.number(self.seen()) + 1)
        # In lockstep, only a proposal can have changed the weights since the station before.
        idle = station.rejoins and self.lockstep and not e.is_marked("proposes")
        if not (idle and e.pauses is Pauses.AT_NEEDED_STATIONS):
            self.pause(station.rejoins)

    def places(self, activations: Sequence["Activation"]) -> Struct:
        return Struct(
            () if self.lockstep else tuple(activation.place() for activation in activations)
        )

    def digest(self, places: Struct) -> Scalar:
        """Equal for equal addresses, and otherwise all but surely not."""
        e = self.e
        digest = e.code.opaque(0)
        for place in places.parts:
            assert isinstance(place, Struct) and isinstance(place.parts[1], Struct)
            frame, step = place.parts[0], place.parts[1].parts
            for word in [
                *([] if frame == NONE else [frame_word(e, frame, DIGEST)]),
                *map(e.number, step),
            ]:
                digest = elementary.mix(digest + word + INCREMENT)
        return digest

    def held_cells(self) -> list[Cell]:
        return [self._seen, *(cell for call in self.e.stack for cell in call.live_cells())]

    def scored(self) -> None:
        if self.e.pauses is Pauses.AT_SCORES:
            self.pause()

    def recording(self) -> AbstractContextManager[None]:
        """The context in which to keep a named site."""
        return nullcontext()

    def pause(self, rejoins: bool = False) -> None:
        """Save the running lanes, and then emit the point at which they will go on."""
        e = self.e
        if e.divergence:
            e.mark("apart")
        cells = self.held_cells()
        values = [cell.get() for cell in cells]
        heap.check_unaliased(e, values)
        label, places = len(self.resumes) + DONE + 1, self.places(e.stack)
        self._save(label, places, Struct(tuple(values)), rejoins)
        if not self.lockstep:
            self.write(self._column(DIGESTS), self.digest(places) + label)
        e.code.jump("next" if self.lockstep else e.stack[-1].skip)

        e.code.start(self.resumes.setdefault(label, e.code.name()))
        e.mask = self.pending.get()
        records, _, saved = self._load(self.stops[label]).parts
        saved = heap.revive(e, saved)
        assert isinstance(saved, Struct)
        for cell, value in zip([self.records, *cells], [records, *saved.parts]):
            cell.set(value, vary=False)

    def finish(self, result: Value) -> None:
        self._save(DONE, result, Struct(()), False)

    def _save(self, label: int, summary: Value, variables: Value, rejoins: bool) -> None:
        e = self.e
        state = heap.persist(e, Struct((self.records.get(), summary, variables)))
        shape = shape_of(state)
        assert isinstance(shape, Struct)
        stop = self.stops[label] = Stop(shape, self._allocate(slots(shape)), rejoins)
        for place, scalar in zip(stop.places, flatten(e.code, state, shape)):
            if place.common:
                e.code.store(e.setting(Field.NEXT_COMMON), place.number, scalar)
            else:
                # The collector follows every reference in a column, even a dead particle's.
                self.write(
                    self._column(place.number),
                    e.mask.choose(scalar, 0) if scalar.kind == "ref" else scalar,
                )
        if self.lockstep:
            e.report(Field.NEXT_LABEL, label)
        else:
            self.write(self._column(LABELS), e.code.literal(label))
        self.write(e.setting(Field.STREAMS), self.stream.get())
        self.write(e.setting(Field.LOG_WEIGHTS), self.log_weight.get())
        with (
            e.code.only_if(self.any_huge.get(), rare=True),
            e.narrowed(self.huge_weight.get().differs(0.0)),
        ):
            total = self.read(e.setting(Field.HUGE_WEIGHTS)).bits("float") + self.huge_weight.get()
            self.write(e.setting(Field.HUGE_WEIGHTS), total, keep_others=True)
            e.report(Field.HAS_HUGE, 1)
        self.pending.set(self.pending.get() & ~e.mask)

    def _allocate(self, needed: Sequence[Slot]) -> list[Place]:
        used: Counter[tuple[bool, bool]] = Counter()
        places = []
        for slot in needed:
            kind = self.lockstep and not slot.varying, slot.kind == "ref"
            used[kind] += 1
            following = sum(key[0] == kind[0] for key in self.columns) + (
                0 if self.lockstep else DIGESTS + 1
            )
            places.append(Place(kind[0], self.columns.setdefault((*kind, used[kind]), following)))
        return places

    def _saved(self, column: int) -> Scalar:
        return self.read(self._column(column))

    def _load(self, stop: Stop) -> Struct:
        e, places = self.e, iter(stop.places)

        def stored(slot: Slot) -> Scalar:
            common, index = next(places)
            if common:
                return e.once(e.setting(Field.COMMON), index).bits(slot.kind)
            if slot.varying:
                return self._saved(index).bits(slot.kind)
            # These particles are at one address, so they agree on it.
            return e.code.load(
                self._column(index), self.slots.get().lane(e.mask.first_lane())
            ).bits(slot.kind)

        loaded = e.build(stop.shape, stored)
        assert isinstance(loaded, Struct)
        return loaded

    def kill(self, dead: Scalar) -> None:
        """End these lanes' runs. The caller takes them out of the mask."""
        e = self.e
        with e.narrowed(dead.spread()):
            self.log_weight.set(-math.inf, e.mask)
            self.write(e.setting(Field.LOG_WEIGHTS), self.log_weight.get(), keep_others=True)
            self.write(e.setting(Field.STREAMS), self.stream.get(), keep_others=True)
            self.pending.set(self.pending.get() & ~e.mask)
            self.deaths.append(e.line)
            e.report(Field.DEATH, len(self.deaths))
