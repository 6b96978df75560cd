"""Pause between the steps of conditional SMC, in lockstep. See `ppl.backends.native.lattice`."""

import functools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import attrs

from ppl.backends.native.compiler import arithmetic, calls, distributions, effects, heap
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.choices import (
    comparisons,
    dimension_of,
    form_of,
    numbered,
    size_of,
)
from ppl.backends.native.compiler.emitter import Emitter, Unreachable
from ppl.backends.native.compiler.scans import ROW
from ppl.backends.native.compiler.shapes import flatten, shape_of, slots, varied
from ppl.backends.native.compiler.state import State
from ppl.backends.native.compiler.values import (
    NONE,
    Array,
    Const,
    Struct,
    Unsupported,
    Value,
    is_varying,
)
from ppl.backends.native.control import DONE, Field
from ppl.backends.native.lattice import fields
from ppl.backends.native.lattice.fields import GROW, REPLAY, WEIGH
from ppl.dist import choosing, forms
from ppl.lang.lowering import blocks as b

_UNLIKE_RUNS = "runs differ in the choices that they make."
_WAY, _ONE_BATCH = "$way", "$one_batch"
_NOTHING_CHOSEN, _CHOSEN, _SCORED = range(3)


def specialised(text: str, way: int, one_batch: bool) -> str:
    """All ways share one text, and so one layout, but each is optimised by itself."""
    return text.replace(_WAY, str(way)).replace(_ONE_BATCH, str(one_batch).lower())


class Steps(State):
    """`log_weight` holds the step's potential alone."""

    def __init__(self, e: Emitter) -> None:
        super().__init__(e)
        code = e.code
        self._one_batch = Scalar(code, "bool", False, _ONE_BATCH)
        self._stage, self._cursor = code.variable("int", False), code.variable("int", False)
        self._past, self._log_drawn = code.variable("float", True), code.variable("float", True)
        self._scored = code.variable("bool", True)
        """By lane, whereas the stage counts only what all the lanes pass."""

    def _word(self, field: int) -> Scalar:
        return self.e.once(self.e.control, field)

    def _is(self, way: int) -> Scalar:
        return Scalar(self.e.code, "int", False, _WAY).equals(way)

    def open_batch(self) -> None:
        e, nothing = self.e, self.e.code.literal(-math.inf)
        with e.code.only_if(self._is(WEIGH)):
            self._past.set(self.read(self._word(fields.PAST_WEIGHTS)).bits("float"))
        e.mask = self._in_range() & (self._past.get() > -math.inf)
        # LLVM drops an addition to -0.0, and may not drop one to 0.0.
        self.log_weight.set(-0.0)
        self._log_drawn.set(-0.0)
        self.huge_weight.set(-0.0)
        self._cursor.set(self._word(fields.CURSOR))
        self.write(e.setting(Field.LOG_WEIGHTS), nothing)
        with e.code.only_if(self._is(WEIGH)):
            self.write(self._word(fields.BACKWARD_WEIGHTS), nothing)

    def close_batch(self) -> None:
        # For one batch, what LLVM hoists out of the loop would only add work.
        self.e.code.jump_if(self._one_batch, "leave")
        super().close_batch()

    def recording(self) -> AbstractContextManager[None]:
        return self.e.narrowed(self._is(REPLAY))

    def scored(self) -> None:
        self._scored.set(self._stage.get() > _NOTHING_CHOSEN, self.e.mask)
        if self.e.divergence:
            self.e.mark("scores apart")
        else:
            self._end_step()

    def meet(self, station: b.Meet) -> None:
        if self.e.is_marked("scores apart") and not self.e.divergence:
            self._end_step()

    def _end_step(self) -> None:
        self._stage.set((self._stage.get() > _NOTHING_CHOSEN).choose(_SCORED, _NOTHING_CHOSEN))

    def before_choice(self) -> None:
        e = self.e
        if e.divergence:
            raise Unsupported(_UNLIKE_RUNS)
        with (
            e.code.only_if(self._stage.get().equals(_SCORED) & ~self._is(REPLAY)),
            numbered(e, "pause"),
        ):
            self.pause()
        e.mask = self.pending.get()
        if e.is_marked("scores apart"):  # where no station marks the end of their step
            e.check(self._scored.get() & ~self._is(REPLAY), None)
        self._stage.set(_CHOSEN)

    def choose(self, dist: Value, proposal: Value, name: Value) -> tuple[Value, Value]:
        e = self.e
        if is_varying(name):
            raise Unsupported(_UNLIKE_RUNS)
        with numbered(e, "choose"):
            chosen = e.split(functools.partial(self._choose, e.key()), dist, proposal)
        assert isinstance(chosen, Struct)
        effects.weigh(e, e.number(chosen.parts[1]))
        return chosen.parts[0], name

    def _choose(self, site: int, dist: Value, proposal: Value) -> Value:
        """The value, and its part of the potential."""
        e, form = self.e, form_of(self.e, dist)
        number = e.facts.number((site, getattr(dist, "cls", None), form))

        def call(function: Any, *args: Value) -> Value:
            with numbered(e, number, function):
                return calls.call(e, Const(function), [Const(form), dist, *args])

        # These skip the care that a coordinate needs near a bound.
        is_plain = form == forms.NUMBER and issubclass(
            distributions.checked(dist).cls, forms.ON_THE_LINE
        )

        def draw() -> Value:
            if proposal == NONE and is_plain:
                return Struct((distributions.draw(e, dist),) * 2)
            if proposal == NONE:
                return call(choosing.drawn, distributions.RNG)
            distributions.check_covers(e, dist, proposal)
            return call(choosing.proposed, proposal, distributions.RNG)

        size = e.code.literal(1)
        if form > forms.NUMBER:
            with numbered(e, number, "size"):
                size = dimension_of(e, form, size_of(e, dist))
        if e.divergence or size.varying:
            raise Unsupported(_UNLIKE_RUNS)
        start = self._cursor.get()
        self._cursor.set(start + size)
        e.check((size < 1) | (start + size > self._word(fields.LENGTH)), None)
        held = e.code.load(self._word(fields.HELD), start).to("bool")
        coordinates: Value = NONE
        with numbered(e, number, "take"):
            if form == forms.OPAQUE:
                value = self._take_opaque(number, draw, start, held)
            else:
                coordinates = self._take_coordinates(form, draw, start, size, held)
                if _has_moving_bounds(e, form, dist):  # the same coordinate is then another value
                    e.check(held, None)
                value = _parts(call(choosing.placed, coordinates))[0]
        value = arithmetic.like(value) if isinstance(value, Scalar) else value

        potential, impossible = e.code.variable("float", True), e.code.variable("bool", True)
        potential.set(-0.0)
        impossible.set(False)
        with e.narrowed(held | self._is(WEIGH) | (proposal != NONE)):
            terms = _parts(
                Struct((distributions.log_density(e, dist, value), Const(-0.0)))
                if is_plain
                else call(choosing.densities, value, coordinates)
            )
            log_prior, log_jacobian = (e.number(term).to("float") for term in terms)
            e.check(~(log_prior < math.inf), None)
            impossible.set(log_prior.equals(-math.inf))
            log_drawn = log_prior
            if proposal != NONE:
                log_drawn = e.number(call(choosing.log_proposed, proposal, value, coordinates))
                potential.set(log_prior - log_drawn)
            e.code.either(
                held,
                lambda: potential.set(log_prior),
                lambda: self._log_drawn.set(self._log_drawn.get() + (log_drawn + log_jacobian)),
            )
        with e.code.only_if((e.mask & impossible.get()).any(), rare=True):
            potential.set(impossible.get().choose(-math.inf, potential.get()))
        return Struct((value, potential.get()))

    def _take_opaque(
        self, number: int, draw: Callable[[], Value], at: Scalar, held: Scalar
    ) -> Value:
        e, word = self.e, self.e.code.variable("int", True)
        with e.narrowed(self._is(GROW)):
            value = _parts(draw())[0]
            value = arithmetic.like(value) if isinstance(value, Scalar) else value
            shape = e.widen(("choice", number), shape_of(value), vary=True)
            if len(slots(shape)) > 1 or any(slot.kind == "ref" for slot in slots(shape)):
                raise Unsupported("a choice here has no coordinates, and takes several words.")
            word.set(self._keep(at, [*flatten(e.code, value, shape), e.code.literal(0)][0], held))
        if (known := e.shape(("choice", number))) is None:
            raise Unreachable
        given = self._given(at, word.get)
        return e.build(varied(known), lambda slot: given.bits(slot.kind))

    def _take_coordinates(
        self, form: int, draw: Callable[[], Value], start: Scalar, size: Scalar, held: Scalar
    ) -> Value:
        e = self.e
        if form <= forms.NUMBER:
            word = e.code.variable("int", True)
            with e.narrowed(self._is(GROW)):
                word.set(self._keep(start, e.number(_parts(draw())[1]).to("float"), held))
            return self._given(start, word.get).bits("float")
        array = heap.new_array(e, "float", [size], True)
        with e.narrowed(self._is(GROW)):
            drawn = _parts(draw())[1]
            assert isinstance(drawn, Array)
            e.repeat(
                size, lambda i: self._keep(start + i, e.number(heap.element(e, drawn, [i])), held)
            )

        def fill(index: Scalar) -> None:
            word = self._given(start + index, lambda: self.read(self._choices(start + index)))
            heap.put(e, array, [index], word.bits("float"))

        e.repeat(size, fill)
        return array

    def _choices(self, at: Scalar) -> Scalar:
        return self._word(fields.CHOICES) + self.e.setting(Field.STRIDE) * at * 8

    def _keep(self, at: Scalar, drawn: Scalar, held: Scalar) -> Scalar:
        """Store the new particles' words, of which some are the reference's."""
        code = self.e.code
        keeps = held | (self.position.get() + code.lane_numbers).equals(
            self._word(fields.KEPT_SLOT)
        )
        word = keeps.choose(code.load(self._word(fields.PATH), at), drawn.bits())
        self.write(self._choices(at), word)
        return word

    def _given(self, at: Scalar, grown: Callable[[], Scalar]) -> Scalar:
        code, path, word = self.e.code, self._word(fields.PATH), self.e.code.variable("int", True)
        with code.only_if(self._is(GROW)):
            word.set(grown())
        with code.only_if(self._is(WEIGH)):
            word.set(code.load(path, at))
        with code.only_if(self._is(REPLAY)):
            starts = (self.position.get() + code.lane_numbers) * self._word(fields.LENGTH)
            word.set(code.load(path, starts + at, self.e.mask))
        return word.get()

    def _saved(self, column: int) -> Scalar:
        e, word = self.e, self.e.code.variable("int", True)
        source = self._word(fields.SOURCES) + e.setting(Field.STRIDE) * (8 * column)
        word.set(self.read(source))
        with e.code.only_if(self._is(GROW)):
            parents, few = (
                self.read(self._word(fields.PARENTS)),
                self._one_batch & (e.code.lanes == ROW),
            )
            e.code.either(
                few,
                lambda: word.set(_picked([e.code.load(source, i) for i in range(ROW)], parents)),
                lambda: word.set(e.code.load(source, parents, e.mask)),
            )
        return word.get()

    def _save(self, label: int, summary: Value, variables: Value, rejoins: bool) -> None:
        e = self.e
        potential = self.log_weight.get() + self.huge_weight.get()
        self.log_weight.set(e.mask.choose(potential, -math.inf))
        self.any_huge.set(False)
        with e.code.only_if(self._is(WEIGH)):
            backward = (potential + self._past.get()) + self._log_drawn.get()
            self.write(self._word(fields.BACKWARD_WEIGHTS), e.mask.choose(backward, -math.inf))
        if label == DONE:
            e.check(self._cursor.get().differs(self._word(fields.LENGTH)), None)
        e.code.store(e.control, fields.NEXT_CURSOR, self._cursor.get())
        super()._save(label, summary, variables, rejoins)
        if label != DONE:
            stop = self.stops[label]
            self.stops[label] = attrs.evolve(stop, comparisons=comparisons(e, stop))


def _picked(options: list[Scalar], index: Scalar) -> Scalar:
    """Among so few, choosing by each bit of the index is quicker than a gather."""
    if (half := len(options) // 2) == 0:
        return options[0]
    return (
        (index & half)
        .to("bool")
        .choose(_picked(options[half:], index), _picked(options[:half], index))
    )


def _parts(pair: Value) -> tuple[Value, ...]:
    assert isinstance(pair, Struct)
    return pair.parts


def _has_moving_bounds(e: Emitter, form: int, dist: Value) -> bool:
    if form == forms.ELEMENTS:
        dist = calls.call(e, Const(forms.element), [dist, Const(0)])
    bounded = form in (forms.NUMBER, forms.ELEMENTS)
    return bounded and is_varying(distributions.method(e, dist, "bounds"))
