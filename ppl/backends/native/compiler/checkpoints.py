"""Pause before each `sample`, and on resuming make the choice in the way that the caller asks.

A lane's slot is its target row. It reads the saved state from its source row. The last variable
that is saved is (distribution, proposal, name).
"""

import functools
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import attrs

from ppl.backends.native.compiler import (
    arithmetic,
    calls,
    distributions,
    effects,
    elementary,
    heap,
)
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.choices import (
    comparisons,
    dimension_of,
    form_of,
    numbered,
    size_of,
)
from ppl.backends.native.compiler.emitter import Cell, Emitter, Unreachable
from ppl.backends.native.compiler.shapes import flatten, shape_of, slots
from ppl.backends.native.compiler.state import DIGESTS, State, Stop
from ppl.backends.native.compiler.values import (
    NONE,
    Array,
    Const,
    Struct,
    Text,
    Value,
    kind_of,
    transform,
)
from ppl.backends.native.control import DONE, Field
from ppl.backends.native.tables import rows
from ppl.dist import choosing, forms
from ppl.kernels.table import FRESH, PLACE, PRIOR, RECORDING, REUSE
from ppl.numerics.streams import INCREMENT
from ppl.numerics.weights import checked_log_weight


class Checkpoints(State):
    def __init__(self, e: Emitter) -> None:
        e.mark("apart")
        super().__init__(e)
        self._scores = e.code.variable("int", True)
        self._waiting_for: Cell | None = None
        self._identity: list[Scalar] = []
        self._coordinates = self._keyed_column(rows.COORDINATES)

    def _keyed_column(self, key: tuple[bool, bool, int]) -> int:
        return self.columns.setdefault(key, len(self.columns) + DIGESTS + 1)

    def _way(self) -> Scalar:
        return self.e.once(self.e.control, rows.WAY)

    def recording(self) -> AbstractContextManager[None]:
        return self.e.narrowed(self._way() >= RECORDING)

    def scored(self) -> None:
        self._scores.set(self._scores.get() + 1, self.e.mask)

    def held_cells(self) -> list[Cell]:
        assert self._waiting_for
        return [*super().held_cells(), self._waiting_for]

    def choose(self, dist: Value, proposal: Value, name: Value) -> tuple[Value, Value]:
        """The value, and the site's name as it is after the pause."""
        e = self.e
        waiting_for = self._waiting_for = Cell(e, e.key())
        with numbered(e, "describe"):
            described = e.split(functools.partial(_describe, e), dist, proposal)
        assert isinstance(described, Struct)
        kind, size, dimension = map(e.number, described.parts)
        with numbered(e, "name"):
            text = e.number(e.split(functools.partial(_name_digest, e), name))
        self._identity = [_digest(e, [kind, size, text]), dimension]
        waiting_for.set(Struct((dist, proposal, name)))
        with numbered(e, "pause"):
            self.pause()
        held = waiting_for.get()
        assert isinstance(held, Struct)
        with numbered(e, "choose"):
            chosen = e.split(functools.partial(self._choose, waiting_for.key), *held.parts[:2])
        assert isinstance(chosen, Struct)
        effects.weigh(e, e.number(chosen.parts[1]).equals(-math.inf).choose(-math.inf, 0.0))
        return chosen.parts[0], held.parts[2]

    def _choose(self, site: object, dist: Value, proposal: Value) -> Value:
        e, way, form = self.e, self._way() & (RECORDING - 1), form_of(self.e, dist)
        number = e.facts.number((site, getattr(dist, "cls", None), form))

        def call(function: Any, *args: Value) -> Value:
            with numbered(e, number, function):
                return calls.call(e, Const(function), [Const(form), dist, *args])

        def reused() -> Value:
            with numbered(e, number, "old"):
                coordinates, value = self._old_coordinates(form, dist), self._old_value(number)
            return call(choosing.reused, value, coordinates)

        guided = way.equals(FRESH) & (proposal != NONE)
        cases = [
            ((way <= PRIOR) & ~guided, lambda: call(choosing.drawn, distributions.RNG)),
            (guided, lambda: call(choosing.proposed, proposal, distributions.RNG)),
            (way.equals(REUSE), reused),
            (
                way.equals(PLACE) & (form != forms.OPAQUE),
                lambda: call(choosing.placed, self._given_coordinates(form, dist)),
            ),
        ]
        choice = e.cases(cases)
        assert isinstance(choice, Struct)
        value, coordinates = choice.parts
        value = arithmetic.like(value) if isinstance(value, Scalar) else value
        terms = call(choosing.densities, value, coordinates)
        assert isinstance(terms, Struct)
        log_prior, log_jacobian = (e.number(term).to("float") for term in terms.parts)
        e.check(~(log_prior < math.inf), checked_log_weight, log_prior)
        log_proposal = log_prior
        if proposal != NONE:
            log_proposal = e.number(call(choosing.log_proposed, proposal, value, coordinates))
        with numbered(e, number, "keep"):
            self._keep(number, value, coordinates)
        self._put(rows.LOG_PRIOR, log_prior)
        self._put(rows.LOG_PROPOSAL, log_proposal.to("float"))
        self._put(rows.LOG_JACOBIAN, log_jacobian)
        return Struct((value, log_prior))

    def _put(self, column: int, word: Scalar | int) -> None:
        self.write(self._column(column), self.e.code.operand(word))

    def _value_columns(self, shape: Value) -> Iterator[int]:
        used: Counter[bool] = Counter()
        for slot in slots(shape):
            yield self._keyed_column(
                rows.value_column(slot.kind == "ref", used[slot.kind == "ref"])
            )
            used[slot.kind == "ref"] += 1

    def _keep(self, number: int, value: Value, coordinates: Value) -> None:
        e = self.e
        value = heap.persist(e, value, snapshot=True)
        shape = e.widen(("choice", number), shape_of(value))
        block = e.code.literal(0)
        if isinstance(coordinates, Array):
            kept = heap.lasting_array(e, coordinates, heap.dims(e, coordinates), True)
            block = e.number(heap.copy_into(e, kept, coordinates).parts[0])
        elif coordinates != NONE:
            self._put(rows.COORDINATE, e.number(coordinates).to("float"))
        self._put(self._coordinates, block)
        self._put(rows.VALUE_SHAPE, number)
        for column, word in zip(self._value_columns(shape), flatten(e.code, value, shape)):
            self._put(column, word)

    def _of_donor(self, column: int, varying: bool = True) -> Scalar:
        e, donors = self.e, self.read(self._column(rows.DONOR))
        return e.code.load(
            self._column(column), donors if varying else donors.lane(e.mask.first_lane()), e.mask
        )

    def _old_value(self, number: int) -> Value:
        e = self.e
        if (shape := e.shape(("choice", number))) is None:
            raise Unreachable
        columns = self._value_columns(shape)
        value = e.build(
            shape, lambda slot: self._of_donor(next(columns), slot.varying).bits(slot.kind)
        )

        def copied(part: Value) -> Value | None:  # the run may go on to change it
            if not (isinstance(part, Array) and part.kind):
                return None
            copy = heap.new_array(e, part.kind, heap.dims(e, part), True, part.cls)
            return heap.copy_into(e, copy, part)

        return transform(value, copied)

    def _old_coordinates(self, form: int, dist: Value) -> Value:
        if form <= forms.NUMBER:
            return NONE if form == forms.OPAQUE else self._of_donor(rows.COORDINATE).bits("float")
        return self._array_at(
            self.e.setting(Field.HEAP), self._of_donor(self._coordinates) + 1, form, dist
        )

    def _given_coordinates(self, form: int, dist: Value) -> Value:
        e, first = self.e, self.read(self._column(rows.DONOR))
        given = e.once(e.control, rows.GIVEN)
        if form <= forms.NUMBER:
            return e.code.load(given, first, e.mask).bits("float")
        return self._array_at(given, first, form, dist)

    def _array_at(self, words: Scalar, first: Scalar, form: int, dist: Value) -> Value:
        e = self.e
        size = dimension_of(e, form, size_of(e, dist))
        array = heap.new_array(e, "float", [size], True)
        heap.each_index(
            e,
            [size],
            lambda at: heap.put(
                e, array, at, e.code.load(words, first + at[0], e.mask).bits("float")
            ),
        )
        return array

    def _save(self, label: int, summary: Value, variables: Value, rejoins: bool) -> None:
        super()._save(label, summary, variables, rejoins)
        self._put(rows.SCORES, self._scores.get())
        if label != DONE:
            self._put(rows.IDENTITY, self._identity[0])
            self._put(rows.DIMENSION, self._identity[1])
            stop = self.stops[label]
            self.stops[label] = attrs.evolve(stop, comparisons=self._comparisons(stop))

    def _comparisons(self, stop: Stop) -> list[tuple[int, int]]:
        return comparisons(self.e, stop)

    def _load(self, stop: Stop) -> Struct:
        targets = self.slots.get()
        self.slots.set(self.read(self._column(rows.SOURCE)))
        loaded = super()._load(stop)
        self.slots.set(targets)
        return loaded


def _describe(e: Emitter, dist: Value, proposal: Value) -> Value:
    form, size = form_of(e, dist), size_of(e, dist)
    if proposal != NONE:
        distributions.check_covers(e, dist, proposal)
    kind = Const(e.facts.number(("kind", getattr(dist, "cls", None), form)))
    return Struct((kind, size, Const(-1) if form == forms.COUNT else dimension_of(e, form, size)))


def _name_digest(e: Emitter, name: Value) -> Value:
    if not (isinstance(name, Struct) and name.cls is Text):
        return Const(e.facts.number(("name", name if isinstance(name, Const) else None)))
    parts = (part if kind_of(part) == "int" else _name_digest(e, part) for part in name.parts)
    return _digest(e, [e.code.literal(e.facts.number(name.keys)), *map(e.number, parts)])


def _digest(e: Emitter, words: list[Scalar]) -> Scalar:
    digest = e.code.opaque(0)
    for word in words:
        digest = elementary.mix(digest + word + INCREMENT)
    return digest
