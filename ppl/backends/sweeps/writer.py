"""Generate a sweep: a lowered model's blocks, inside a loop over the runs that stand in it.

It is called as `f(machine, handler, rest, function, unused)`, where `rest` yields the pairs of a
machine and a handler that come next. It returns `(machine, handler, label, values, step)` for the
first run that needs more than this function's blocks:

- a call, with the label to come back to;
- a return, as `None, result, line`;
- a run that it has not begun, with the label ELSEWHERE. The machine is None after the last run.
"""

import ast
from collections import Counter
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from ppl.backends.sweeps.shortcuts import shortcut
from ppl.lang.bytecode import LOWERED as MACHINE
from ppl.lang.effects import SCORES, unused
from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.lower import Lowered
from ppl.lang.lowering.source import dotted_name, look_up
from ppl.lang.lowering.syntax import at, load
from ppl.lang.segments import (
    HANDLER,
    SegmentWriter,
    check_limit,
    fetch_items,
    request_of,
    template,
)

ELSEWHERE = -1
_REST, _FUNCTION, _UNUSED = ".rest", ".function", ".unused"
_SWEEP = """
while True:
    LABEL = MACHINE.label
    while True:
        BLOCKS
    if UNUSED:
        MACHINE.unrun = TAKE()
    for MACHINE, HANDLER in REST:
        HANDLER.log_weight = 0.0
        if MACHINE.function is not FUNCTION or MACHINE.done or MACHINE.unrun:
            return MACHINE, HANDLER, ELSEWHERE, None, None
        break
    else:
        return None, None, ELSEWHERE, None, None
"""


class Mode(NamedTuple):
    """What all the handlers have in common."""

    at_scores: bool
    aligned: bool
    weighted: bool


class Sweep(NamedTuple):
    code: CodeType
    objects: dict[str, Any]
    """The values of its free variables, other than the model's own."""


class SweepWriter(SegmentWriter):
    """A block with one way in is written out there. The others, and resumes, are found by label."""

    def __init__(self, lowered: Lowered, function: FunctionType, mode: Mode) -> None:
        super().__init__(lowered)
        self._function, self._mode = function, mode
        exits = [lowered.blocks[label].exit for label in lowered.bound]
        pauses = [exit for exit in exits if isinstance(exit, b.Perform | b.Meet)]
        self._entries = [0, *(exit.then for exit in pauses if self._may_pause(exit))]
        ways = Counter(self._entries)
        for exit in exits:
            ways.update(() if self._always_pauses(exit) else b.successors(exit))
            ways.update([exit.done] if isinstance(exit, b.Next) else ())  # leave the `except` first
        self._joins = {label for label, count in ways.items() if count > 1}

    def _always_pauses(self, exit: b.Exit) -> bool:
        return isinstance(exit, b.Meet) and self._mode.aligned

    def _may_pause(self, exit: b.Perform | b.Meet) -> bool:
        """A run also stops when it loses its weight, but then it is never resumed."""
        if isinstance(exit, b.Meet):
            return self._mode.aligned
        return exit.kind is None or (exit.kind in SCORES and self._mode.at_scores)

    def sweep(self) -> Sweep:
        lowered = self.lowered
        bodies = {self._key(label): self._from(label) for label in self._joins}
        rests = {label: self._go(label) for label in self._entries}
        # The last run's value must not stand in for a variable that this one has yet to assign.
        for name in sorted(lowered.live[0].difference(lowered.parameters)):
            self.resumes[0] += template("X = None\ndel X", X=name)
        for label, rest in rests.items():
            text = "VALUES = MACHINE.values"
            if label and isinstance(lowered.blocks[label - 1].exit, b.Perform):
                text += "\nSENT, MACHINE.sent = MACHINE.sent, None"
            bodies[label] = template(text) + self.resumes[label] + rest
        body = template(
            _SWEEP,
            BLOCKS=_search(sorted(bodies.items())),
            REST=_REST,
            FUNCTION=_FUNCTION,
            UNUSED=_UNUSED,
            TAKE=unused.take,
            ELSEWHERE=ELSEWHERE,
        )
        naming = _NameObjects()
        body = naming.visit(ast.Module(body, [])).body
        parameters = [MACHINE, HANDLER, _REST, _FUNCTION, _UNUSED]
        return Sweep(self._compile(parameters, body, naming.objects), naming.objects)

    def _key(self, label: int) -> int:
        """A jump's label, which differs from that of a resume at the same block."""
        return len(self.lowered.blocks) + label

    def _jump(self, label: int) -> list[ast.stmt]:
        return template("LABEL = T\ncontinue", T=self._key(label))

    def _go(self, label: int) -> list[ast.stmt]:
        return self._jump(label) if label in self._joins else self._from(label)

    def _from(self, label: int) -> list[ast.stmt]:
        """The block and those that only it leads to. Every path through them ends in a jump."""
        output: list[ast.stmt] = []
        while True:
            block = self._rewritten(label)
            ending, following = self._leave(label, block.exit)
            output += [at(block.place, statement) for statement in block.statements + ending]
            if following is None:
                return output
            if following in self._joins:
                return output + [at(block.place, jump) for jump in self._jump(following)]
            label = following

    def _leave(self, label: int, exit: b.Exit) -> tuple[list[ast.stmt], int | None]:
        """The exit's statements, and the block to run if they fall through."""
        match exit:
            case b.Goto(target, counter):
                return check_limit(counter), target
            case b.Branch(test, then, otherwise):
                return [ast.If(test, self._go(then), [])], otherwise
            case b.Next():
                return fetch_items(exit, [], self._jump(exit.done)), exit.body
            case b.Return() | b.Raise():
                return self._exit(label, exit), None
            case b.Meet():
                if not self._mode.aligned:
                    return [], exit.then
                count = template("MACHINE.seen += 1" if exit.observed else "")
                return count + self._stop(label, exit), None
        output = self._perform(exit)
        if exit.kind is None:
            before, values, step = self._pack(label, exit)
            text = "if MACHINE.callee:\n BEFORE\n return MACHINE, HANDLER, T, SAVED, STEP"
            output += template(text, BEFORE=before, T=exit.then, SAVED=values, STEP=step)
        text = "if HANDLER.stopped:\n HANDLER.stopped = False\n STOP\nTARGET = SENT"
        return output + template(text, STOP=self._stop(label, exit), TARGET=exit.target), exit.then

    def _perform(self, exit: b.Perform) -> list[ast.stmt]:
        quick = None
        scores = exit.kind in SCORES
        if exit.kind and isinstance(exit.call, ast.Call) and (self._mode.weighted or not scores):
            quick = shortcut(exit.kind, exit.call, self._resolve, self._mode.at_scores)
        return quick or template("SENT = REQUEST", REQUEST=request_of(exit))

    def _resolve(self, node: ast.expr) -> Any:
        return look_up(self._function, dotted_name(node))

    def _stop(self, label: int, exit: b.Perform | b.Meet) -> list[ast.stmt]:
        before, values, step = self._pack(label, exit)
        text = "MACHINE.label = T\nMACHINE.values = SAVED\nMACHINE.step = STEP\nbreak"
        return before + template(text, T=exit.then, SAVED=values, STEP=step)

    def _returning(self, value: ast.expr) -> ast.stmt:
        text = "return MACHINE, HANDLER, None, VALUE, LINE"
        return template(text, VALUE=value, LINE=value.lineno)[0]


def _search(bodies: list[tuple[int, list[ast.stmt]]]) -> list[ast.stmt]:
    """Run the body for the label, which is one of these. None of them falls through."""
    if len(bodies) == 1:
        return bodies[0][1]
    first, rest = bodies[: len(bodies) // 2], bodies[len(bodies) // 2 :]
    return template("if LABEL < N:\n BODY", N=rest[0][0], BODY=_search(first)) + _search(rest)


class _NameObjects(ast.NodeTransformer):
    """Make free variables of the functions and classes that stand as constants."""

    def __init__(self) -> None:
        self.objects: dict[str, Any] = {}
        self._names: dict[Any, str] = {}

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if not callable(node.value):
            return node
        name = self._names.setdefault(node.value, f".k{len(self._names)}")
        self.objects[name] = node.value
        return ast.copy_location(load(name), node)
