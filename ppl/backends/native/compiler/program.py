"""Emit a whole model, pass after pass, until what is known of it has settled."""

import functools
from contextlib import suppress
from typing import Any

import attrs

from ppl.backends.native.compiler import calls, forms  # noqa: F401 (it defines stand-ins)
from ppl.backends.native.compiler.checkpoints import Checkpoints
from ppl.backends.native.compiler.emitter import Emitter, Facts, Fault, Unreachable
from ppl.backends.native.compiler.inputs import Inputs
from ppl.backends.native.compiler.shapes import slots
from ppl.backends.native.compiler.state import DIGESTS, State, Stop
from ppl.backends.native.compiler.steps import Steps
from ppl.backends.native.compiler.values import Value
from ppl.backends.native.compiler.waits import Waits
from ppl.backends.native.control import LANES, Field, Status
from ppl.backends.plan import Pauses
from ppl.errors import Line, NotNative, user_line
from ppl.lang.model import Model

_MOST_PASSES = 60
_MOST_INSTRUCTIONS = 200_000
WIDE = {64: 2_800, 32: 8_000}
"""Numbers of lanes above the usual, each with the most instructions that repay compiling them."""
_STATES: dict[Pauses, type[State]] = {
    Pauses.BEFORE_SAMPLES: Checkpoints,
    Pauses.BEFORE_SAMPLES_AND_AT_SCORES: Waits,
    Pauses.BEFORE_SAMPLES_AND_AT_STATIONS: Waits,
    Pauses.BETWEEN_STEPS: Steps,
}


@attrs.frozen(eq=False, slots=False)
class Program:
    """The text of `i64 advance(i64 control)`, and all that is needed to read what it leaves."""

    text: str
    inputs: Inputs
    lockstep: bool
    may_not_end: bool
    stops: dict[int, Stop]
    columns: dict[tuple[bool, bool, int], int]
    layouts: list[Any]
    """For each kind of heap block, its purpose and the shape that fills or repeats in it."""
    shapes: dict[Any, Value]
    faults: list[Fault]
    deaths: list[Line]

    @functools.cached_property
    def records(self) -> bool:
        return any(purpose == "record" for purpose, _ in self.layouts)

    @functools.cached_property
    def rejoins(self) -> bool:
        return any(stop.rejoins for stop in self.stops.values())

    @functools.cached_property
    def widths(self) -> tuple[int, int]:
        """How many words all particles share, and how many columns there are."""
        shared = sum(common for common, _, _ in self.columns)
        return shared, len(self.columns) - shared + (0 if self.lockstep else DIGESTS + 1)

    @functools.cached_property
    def most_operands(self) -> int:
        return max((len(slots(fault.operands)) for fault in self.faults), default=0)


def compile_model(
    m: Model[Any, Any], pauses: Pauses, weighted: bool, lanes: int = LANES
) -> Program:
    """Long code, or code out of lockstep, may get fewer lanes."""
    facts, inputs, line = Facts(), Inputs(), m.line or user_line()
    for _ in range(_MOST_PASSES):
        e = Emitter(facts, inputs, pauses, weighted, line, lanes)
        state = e.state = _STATES.get(pauses, State)(e)
        _emit(e, m)
        if len(e.code.lines) > _MOST_INSTRUCTIONS:
            raise NotNative(
                "the model is too long to compile. Write repeated parts as loops.", line
            )
        if lanes in WIDE and not (state.lockstep and len(e.code.lines) < WIDE[lanes]):
            fitting = (fewer for fewer, most in WIDE.items() if len(e.code.lines) < most)
            return compile_model(
                m, pauses, weighted, next(fitting, LANES) if state.lockstep else LANES
            )
        if e.settled:
            break
    else:
        raise NotNative(
            *e.refusal
            or ("a variable keeps changing its shape. Keep each to one type and length.", line)
        )
    if e.refusal:
        raise NotNative(*e.refusal)
    inputs.close()
    return Program(
        e.code.function("i64 @advance(i64 %control)"),
        inputs,
        state.lockstep,
        state.may_not_end,
        state.stops,
        state.columns,
        list(e.layouts),
        facts.shapes,
        e.faults,
        state.deaths,
    )


def _emit(e: Emitter, m: Model[Any, Any]) -> None:
    """A loop over batches of lanes, each of which runs from the given label to its next pauses."""
    code, state = e.code, e.state
    carried = {Field.TOP: state.top, Field.POSITION: state.position, Field.TICKS: e.ticks}
    for field, variable in carried.items():
        variable.set(e.setting(field))
    allowed = code.variable("int", False, reset=False)  # after a stop, the lanes left to do
    allowed.set(e.setting(Field.PENDING))

    code.start("batch")
    code.jump_if(state.position.get() >= e.setting(Field.STOP), "leave")
    code.line("RESETS")
    state.floor.set(e.setting(Field.CAPACITY))
    e.mask = allowed.get().as_lanes()
    allowed.set(-1)
    state.open_batch()
    state.pending.set(e.mask)
    code.jump_if(~e.mask.any(), "next")
    state.stream.set(state.read(e.setting(Field.STREAMS)))
    e.poll()
    code.jump("dispatch")

    code.start("start")
    state.begin()
    try:
        with suppress(Unreachable):
            result = calls.run_model(e, e.input(Inputs.MODEL, lambda: m))
            calls.check_discarded(result)
            code.jump_if(~e.mask.any(), "next")
            state.finish(result)
    except Exception as error:
        e.refuse(error)
    code.start("next")
    state.close_batch()

    code.start("dispatch")
    targets = " ".join(f"i64 {label}, label %{name}" for label, name in state.resumes.items())
    code.end(f"switch {e.setting(Field.LABEL).typed}, label %start [{targets}]")

    code.start("leave")
    for field, variable in carried.items():
        e.report(field, variable.get())
    e.report(
        Field.PENDING,
        e.status.get().differs(Status.OK.value).choose(state.pending.get().lane_bits(), -1),
    )
    code.end(f"ret {e.status.get().typed}")
    position = code.lines.index("RESETS")
    code.lines[position : position + 1] = code.resets
