"""Take a sub-model's call off the stack, so that its outcomes can be listed once and reused.

That is sound only if the call leaves alone all that it can reach. So it runs above a frame that
holds those objects, and each outcome shows whether they changed or escaped into the result.
"""

import ast
from collections.abc import Generator
from types import CodeType
from typing import Any, NamedTuple

from ppl.backends.exact.fingerprints import Fingerprints, Key, Opaque
from ppl.lang.effects import unused
from ppl.lang.execution import Setting
from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.lower import Lowered
from ppl.lang.machine import Frame, Machine
from ppl.lang.model import Model


class NotReusable(Exception):
    """Calls of this code must run on their caller's stack."""

    def __init__(self, code: CodeType) -> None:
        self.code = code


class Call(NamedTuple):
    key: Key
    start: Machine
    """Fork it to run it: its arguments are still the caller's."""
    lent: tuple[Key, ...]
    """The fingerprints of the changeable objects that it can reach."""


def _lending(call: Any, lent: Any) -> Generator[Any, Any, Any]:
    result = yield from call
    return result, lent, unused.take()


class Calls:
    def __init__(self, setting: Setting, prints: Fingerprints) -> None:
        self.inlined: set[CodeType] = set()
        self._setting, self._prints = setting, prints
        self._lender: Machine | None = None

    def detach(self, run: Machine) -> Call | None:
        """Split a run that has just entered a sub-model into the call, and itself waiting."""
        if self.inlined and run.segments.lowered.code in self.inlined:
            return None
        try:
            key = self._prints.of([run.function, *run.values])
            lent = self._lent(run)
            before = self._prints.of(lent)
        except Opaque:
            return None
        caller = run.caller
        assert caller
        assert caller.address
        start = Machine.__new__(Machine)
        for field in Machine.__slots__:
            setattr(start, field, getattr(run, field))
        start.caller = self._holding(lent)
        run.segments, run.function, run.label = caller.segments, caller.function, caller.label
        run.values, run.caller, run.step = caller.values, caller.caller, caller.address.step
        return Call(key, start, before)

    def _lent(self, run: Machine) -> tuple[Any, ...]:
        """What the call can change, leaving out the cells of its own variables."""
        own = {id(run.function)}
        for name, cell in zip(run.segments.code.co_freevars, run.function.__closure__ or ()):
            if name in run.segments.lowered.captured:
                own.add(id(cell))
        return tuple(value for key, (_, value) in self._prints.owned.items() if key not in own)

    def _holding(self, lent: tuple[Any, ...]) -> Frame:
        if self._lender is None:
            self._lender = Machine(Model(_lending, (None, None), {}), self._setting)
        segments = self._lender.segments
        frame = Frame(segments, self._lender.function, max(segments.saved), (lent,), None)
        frame.inert = not lent and frame.function in self._setting.shared
        return frame

    def outcome(self, call: Call, returned: Any) -> tuple[Key, Any]:
        """The key and the value of a detached call's result."""
        result, lent, unrun = returned
        try:
            (key,) = self._prints.of([result])
            fresh = self._prints.owned
            sound = not (self._prints.unique or unrun or type(result) is Model)
            if lent and sound:
                sound = self._prints.of(lent) == call.lent
                sound = sound and fresh.keys().isdisjoint(self._prints.owned)
        except Opaque:
            sound = False
        if not sound:
            raise NotReusable(call.start.segments.lowered.code)
        return key, result


def returns_at_once(lowered: Lowered, label: int) -> bool:
    """Whether the frame that resumes at `label` only hands on the result that it waits for."""
    call, block = lowered.blocks[label - 1].exit, lowered.blocks[label]
    assert isinstance(call, b.Perform)
    name = call.target
    while name in lowered.variables - lowered.captured:
        for statement in block.statements:
            match statement:
                case ast.Assign([ast.Name(copy)], ast.Name(source)) if (
                    source == name and copy in lowered.variables - lowered.captured
                ):
                    name = copy
                case _:
                    return False
        match block.exit:
            case b.Return(ast.Name(returned)):
                return returned == name
            case b.Goto(target, None) if target > label:
                label, block = target, lowered.blocks[target]
            case _:
                break
    return False
