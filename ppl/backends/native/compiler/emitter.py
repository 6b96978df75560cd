"""The state of one pass over a model, and control flow under masks."""

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NoReturn

import attrs

from ppl.backends.native.compiler.aliases import Aliases
from ppl.backends.native.compiler.assembly import Code, Operand, Scalar, Variable
from ppl.backends.native.compiler.inputs import Inputs
from ppl.backends.native.compiler.shapes import fill, flatten, join, number, shape_of, slots, varied
from ppl.backends.native.compiler.values import (
    NONE,
    Slot,
    Struct,
    Union,
    Unsupported,
    Value,
    kind_of,
)
from ppl.backends.native.control import Field, Status
from ppl.backends.plan import Pauses
from ppl.errors import Line

if TYPE_CHECKING:
    from ppl.backends.native.compiler.activation import Activation
    from ppl.backends.native.compiler.state import State

_TICKS_BETWEEN_POLLS = 1 << 16


class Unreachable(Exception):
    """No lane gets past this point, as far as this pass knows."""


@attrs.define
class Facts:
    """What passes have learnt. It only grows, and a pass that adds to it is thrown away."""

    shapes: dict[Hashable, Value] = attrs.Factory(dict)
    marks: set[Hashable] = attrs.Factory(set)
    keys: dict[Hashable, int] = attrs.Factory(dict)

    def number(self, key: Hashable) -> int:
        return self.keys.setdefault(key, len(self.keys) + 1)


@attrs.frozen
class Fault:
    """Python's own operation, to run on the failing lane's operands and so get Python's error."""

    line: Line
    operation: Callable[..., Any] | None
    operands: Value


class Emitter:
    state: "State"

    def __init__(
        self, facts: Facts, inputs: Inputs, pauses: Pauses, weighted: bool, line: Line, lanes: int
    ) -> None:
        self.facts, self.inputs, self.pauses, self.weighted = facts, inputs, pauses, weighted
        self.code = Code(lanes)
        self.settled = True
        self.refusal: tuple[str, Line] | None = None
        self.line = line
        """The user's own innermost line."""
        self.node: ast.AST | None = None
        self.stack: list[Activation] = []
        self.mask = self.code.literal(True).spread()
        """The lanes that are running. Code runs only when there is at least one."""
        self.divergence: tuple[Hashable, ...] = ()
        """The varying conditions that have narrowed the mask."""
        self.checked = True
        """False while numpy's rules apply, under which arithmetic on floats never raises."""
        self.faults: list[Fault] = []
        self.aliases = Aliases()
        self.layouts: dict[Hashable, int] = {}
        """The number of each kind of heap block, by its (purpose, prefix, repeated shape)."""
        self.builders: dict[int, dict[str, Cell]] = {}
        self._ordinals: Counter[Hashable] = Counter()
        self._asked: set[Hashable] = set()
        self._handler: str | None = None
        self._once: dict[Hashable, Scalar] = {}
        self.control = Scalar(self.code, "int", False, "%control")
        self.status = self.code.variable("int", False, reset=False)
        self.ticks = self.code.variable("int", False, reset=False)

    def key(self, purpose: Hashable = None) -> int:
        """A number for this point of the inlined program, the same in every pass.

        Each purpose counts by itself, since a later pass may need more keys for one of them.
        """
        place = self.stack[-1].key if self.stack else 0, id(self.node), purpose
        self._ordinals[place] += 1
        return self.facts.number((place, self._ordinals[place]))

    def is_marked(self, *mark: Hashable) -> bool:
        self._asked.add(mark)
        return mark in self.facts.marks

    def mark(self, *mark: Hashable) -> None:
        self.settled &= mark in self.facts.marks or mark not in self._asked
        self.facts.marks.add(mark)

    def shape(self, key: Hashable) -> Value | None:
        self._asked.add(key)
        return self.facts.shapes.get(key)

    def widen(self, key: Hashable, shape: Value, vary: bool = False) -> Value:
        old = self.facts.shapes.get(key)
        new = varied(join(old, shape)) if vary else join(old, shape)
        if {kind_of(old), kind_of(shape)} == {"bool", "int"} and self.stack[-1].scope.is_users:
            self.mark("booleans held as ints")
        self.settled &= new == old or key not in self._asked
        self._asked.add(key)
        self.facts.shapes[key] = new
        return new

    def refuse(self, error: Exception) -> None:
        """Any other exception also means that this code is beyond us, and Python can run it."""
        problem = f"this could not be compiled ({error!r}). Write it in simpler steps."
        self.refusal = self.refusal or (
            str(error) if isinstance(error, Unsupported) else problem,
            self.line,
        )

    def once(self, array: Scalar, index: int) -> Scalar:
        """A word that does not change while the code runs."""
        if (array.text, index) not in self._once:
            with self.code.at_entry():
                self._once[array.text, index] = self.code.load(array, index)
        return self._once[array.text, index]

    def setting(self, field: Field) -> Scalar:
        return self.once(self.control, field.value)

    def report(self, field: Field, value: Operand) -> None:
        self.code.store(self.control, field.value, value)

    def number(self, value: Value) -> Scalar:
        return number(self.code, value)

    def build(self, shape: Value, stored: Callable[[Slot], Scalar]) -> Value:
        def scalar_for(slot: Slot) -> Scalar:
            if slot.origin is None:
                return stored(slot)
            word = self.once(self.setting(Field.HEAP), slot.origin)
            with self.code.at_entry():
                return word.bits(slot.kind)

        return fill(shape, scalar_for)

    def input(self, key: Hashable, get: Callable[[], Any]) -> Value:
        """A Python object that is read afresh before every run, and so is never stale."""
        return self.build(self.inputs.shape(key, get), lambda _: self.code.literal(0))

    @contextmanager
    def narrowed(self, holds: Scalar) -> Iterator[None]:
        """Run the body for the lanes in which the condition holds, if there are any."""
        outer = self.mask, self.divergence
        if holds.varying:
            self.mask, self.divergence = self.mask & holds, (*self.divergence, object())
        try:
            with self.code.only_if(self.mask.any() if holds.varying else holds):
                yield
        finally:
            self.mask, self.divergence = outer

    def cases(
        self, cases: Sequence[tuple[Scalar, Callable[[], Value]]], operation: object = None
    ) -> Value:
        """The value of whichever case holds in each lane. Exactly one must."""
        possible = [case for case in cases if case[0].literal is None or case[0].literal]
        if len(possible) == 1:
            return possible[0][1]()
        purpose = getattr(getattr(operation, "func", operation), "__code__", None)
        result, reached = Cell(self, self.key(purpose)), False
        for holds, compute in possible:
            with suppress(Unreachable), self.narrowed(holds):
                result.set(compute())
                reached = True
        if not reached:
            raise Unreachable
        return result.get()

    def branch(
        self, holds: Scalar, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        return self.cases([(holds, then), (~holds, otherwise)], then)

    def split(self, operation: Callable[..., Value], *operands: Value) -> Value:
        """Apply the operation to each option of any operand that is a union."""
        for position, operand in enumerate(operands):
            if isinstance(operand, Union):
                tag = self.number(operand.parts[0])
                return self.cases(
                    [
                        (tag.equals(index), self._for_option(operation, operands, position, option))
                        for index, option in enumerate(operand.options)
                    ],
                    operation,
                )
        return operation(*operands)

    def _for_option(
        self,
        operation: Callable[..., Value],
        operands: Sequence[Value],
        position: int,
        option: Value,
    ) -> Callable[[], Value]:
        def compute() -> Value:
            try:
                return self.split(
                    operation, *operands[:position], option, *operands[position + 1 :]
                )
            except Unsupported:
                if option != NONE:
                    raise
                self.fail(None)  # a test for None has most likely ruled this out

        return compute

    def repeat(self, count: Scalar, body: Callable[[Scalar], object]) -> None:
        code = self.code
        most = self.mask.choose(count, 0).reduce("smax") if count.varying else count
        index, head, done = code.variable("int", False), code.name(), code.name()
        index.set(0)
        self.ticks.set(self.ticks.get() + most)
        code.start(head)
        position = index.get()
        code.jump_if(position >= most, done)
        with suppress(Unreachable), self.aliases.loop(object()), self.narrowed(position < count):
            body(position)
        index.set(position + 1)
        code.jump(head)
        code.start(done)

    def check(self, bad: Scalar, operation: Callable[..., Any] | None, *operands: Value) -> None:
        """Stop if `bad` holds in any running lane, and let Python's operation say why."""
        if bad.literal is not None and not bad.literal:
            return
        lanes = self.mask & bad
        with self.code.only_if(lanes.any() if bad.varying else bad, rare=True):
            self.report(Field.LANE, lanes.first_lane())
            if self._handler:
                self.code.jump(self._handler)
            else:
                self._report_fault(operation, operands)
        if bad.literal:
            raise Unreachable

    def fail(self, operation: Callable[..., Any] | None, *operands: Value) -> NoReturn:
        self.check(self.code.literal(True), operation, *operands)
        raise Unreachable

    @contextmanager
    def explained_by(self, operation: Callable[..., Any], *operands: Value) -> Iterator[None]:
        """Let one Python operation stand for every check made while compiling its equivalent."""
        if self._handler:
            yield
            return
        self._handler, after = self.code.name(), self.code.name()
        self.code.jump(after)
        self.code.start(self._handler)
        self._report_fault(operation, operands)
        self.code.start(after)
        try:
            yield
        finally:
            self._handler = None

    @contextmanager
    def in_users_code(self) -> Iterator[None]:
        """Checks here speak for themselves, even within a library call."""
        outer, self._handler, self.checked = (self._handler, self.checked), None, True
        try:
            yield
        finally:
            self._handler, self.checked = outer

    @contextmanager
    def unchecked(self, unchecked: bool = True) -> Iterator[None]:
        outer, self.checked = self.checked, not unchecked
        try:
            yield
        finally:
            self.checked = outer

    def _report_fault(
        self, operation: Callable[..., Any] | None, operands: Sequence[Value]
    ) -> None:
        together = Struct(tuple(operands))
        shape, lane = shape_of(together), self.code.load(self.control, Field.LANE.value)
        for index, scalar in enumerate(flatten(self.code, together, shape)):
            self.code.store(self.setting(Field.OPERANDS), index, scalar.lane(lane))
        self.report(Field.FAULT, len(self.faults))
        self.faults.append(Fault(self.line, operation, shape))
        self.leave(Status.FAULT)

    def leave(self, status: Status) -> None:
        self.status.set(status.value)
        self.code.jump("leave")

    def poll(self) -> None:
        """Now and then, let Python handle signals such as Ctrl-C."""
        code = self.code
        self.ticks.set(self.ticks.get() + 1)
        with code.only_if(self.ticks.get() > _TICKS_BETWEEN_POLLS, rare=True):
            self.ticks.set(0)
            lock = code.call("PyGILState_Ensure", "int", False)
            raised = (code.call("PyErr_CheckSignals", "int", False) & 1).to("bool")
            with code.only_if(raised):
                places = [code.pointer(self.control, Field.EXCEPTION + i) for i in range(3)]
                code.call("PyErr_Fetch", None, False, *places)
            code.call("PyGILState_Release", None, False, lock.typed)
            with code.only_if(raised | code.load(self.control, Field.CANCEL.value).to("bool")):
                self.leave(Status.INTERRUPTED)


class Cell:
    """A variable of any shape. Lanes that are switched off when it is set keep their value."""

    def __init__(
        self,
        e: Emitter,
        key: Hashable,
        divergence: tuple[Hashable, ...] | None = None,
        lasting: bool = False,
    ) -> None:
        """A `lasting` cell keeps its value from one batch of lanes to the next."""
        self.e, self.key, self._reset = e, key, not lasting
        self.divergence = e.divergence if divergence is None else divergence
        self._storage: tuple[Value | None, list[Variable]] = None, []

    def _variables(self, shape: Value) -> list[Variable]:
        if self._storage[0] != shape:
            self._storage = (
                shape,
                [self.e.code.variable(s.kind, s.varying, self._reset) for s in slots(shape)],
            )
        return self._storage[1]

    def set(self, value: Value, vary: bool = True) -> None:
        """`vary=False` promises that no lane that is switched off will read the cell."""
        e = self.e
        partial = e.divergence != self.divergence
        shape = e.widen(self.key, shape_of(value), partial and vary)
        for variable, scalar in zip(self._variables(shape), flatten(e.code, value, shape)):
            variable.set(scalar, e.mask if partial and vary else None)

    def get(self) -> Value:
        shape = self.e.shape(self.key)
        if shape is None:
            raise Unreachable
        variables = iter(self._variables(shape))
        return self.e.build(shape, lambda _: next(variables).get())
