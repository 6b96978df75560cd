"""A model that calls itself, directly or through others. Its stack is a chain in the heap.

A lane that makes the call saves a frame and waits. When the others have run to the end of the
function, the waiting lanes start it again; lanes that return go back to where their frame says.
"""

from typing import TYPE_CHECKING, NamedTuple

from ppl.backends.native.compiler import heap
from ppl.backends.native.compiler.aliases import changed_through_alias
from ppl.backends.native.compiler.assembly import Scalar, Variable
from ppl.backends.native.compiler.emitter import Cell, Emitter
from ppl.backends.native.compiler.values import Slot, Struct, Value
from ppl.backends.native.control import Field
from ppl.lang.execution import STEPS_PER_CALL
from ppl.lang.loops import too_many_steps

if TYPE_CHECKING:
    from ppl.backends.native.compiler.activation import Activation

CALLER, SITE, DEPTH, DIGEST, PLACES, SAVED = range(6)
"""The parts of a frame. The first four are one word each, after the block's header."""


def frame_word(e: Emitter, frame: Value, part: int) -> Scalar:
    """A null frame reads as zeros."""
    return e.number(
        heap.load(e, e.number(frame) + (part + 1), Slot("ref" if part == CALLER else "int"))
    )


class _Site(NamedTuple):
    label: str
    lanes: Variable


class Recursion:
    def __init__(self, activation: "Activation") -> None:
        e = self.e = activation.e
        self.activation = activation
        self.frame = Cell(e, (activation.key, "frame"))
        self.callers, self.returned = (e.code.variable("bool", True) for _ in range(2))
        self.sites: list[_Site] = []

    def begin(self) -> None:
        self.frame.set(self.e.code.literal(0, "ref").spread())

    def call(self, arguments: dict[str, Value]) -> Value:
        """Emit the call, and then the point to which it returns."""
        e, code, callee = self.e, self.e.code, self.activation
        cycle = e.stack[e.stack.index(callee) :]
        cells = [cell for activation in cycle for cell in activation.live_cells()]
        values = [cell.get() for cell in cells]
        passed = {
            site
            for value in arguments.values()
            for array in heap.arrays_in(value)
            for site in array.sites
        }
        for array in (array for value in values for array in heap.arrays_in(value)):
            made_inside = all(
                callee.key in e.state.made_under.get(site, ()) for site in array.sites
            )
            changes = any(e.is_marked(site, "changed in a cycle") for site in array.sites)
            shared = passed & array.sites or not made_inside
            if shared and (changes or heap.is_carried(e, array)):
                raise changed_through_alias()
        heap.check_unaliased(e, values)

        caller, limit = self.frame.get(), e.setting(Field.MAX_STEPS)
        depth = frame_word(e, caller, DEPTH) + 1
        e.check(depth * STEPS_PER_CALL > limit, _give_up, limit)
        e.state.may_not_end = True
        places = e.state.places(cycle)
        number = code.opaque(len(self.sites))
        frame = Struct(
            (
                caller,
                number,
                depth,
                e.state.digest(places),
                places,
                heap.persist(e, Struct(tuple(values))),
            )
        )
        shape = heap.stored_shape(frame)
        self.frame.set(heap.new_block(e, "frame", frame, shape, True))
        callee.bind(arguments)
        self.callers.set(self.callers.get() | e.mask)
        code.jump(cycle[-1].skip)

        self.sites.append(site := _Site(code.name(), code.variable("bool", True)))
        code.start(site.label)
        e.mask = site.lanes.get()
        restored = heap.load(e, e.number(self.frame.get()) + 1, shape)
        assert isinstance(restored, Struct)
        result = callee.result.get()
        saved = heap.revive(e, restored.parts[SAVED])
        assert isinstance(saved, Struct)
        for cell, value in zip(cells, saved.parts):
            cell.set(value)
        return result

    def finish(self) -> None:
        """At the function's end, run whichever lanes are waiting; go on only when none is."""
        e, code = self.e, self.e.code
        self.returned.set(self.returned.get() | e.mask)
        e.poll()
        with code.only_if((callers := self.callers.get()).any()):
            self.callers.set(False)
            self.activation.enter(callers)
        e.mask = self.returned.get()
        frame = self.frame.get()
        inner, going_to = e.mask & e.number(frame).differs(0), frame_word(e, frame, SITE)
        for number, site in enumerate(self.sites):
            with code.only_if((lanes := inner & going_to.equals(number)).any()):
                self.returned.set(e.mask & ~lanes)
                site.lanes.set(lanes)
                code.jump(site.label)
        self.returned.set(False)


def _give_up(limit: int) -> None:
    raise too_many_steps(limit)
