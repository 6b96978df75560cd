"""Emit one inlined call: its blocks in source order, each for the lanes that reach it."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from types import FunctionType

import attrs

from ppl.backends.native.compiler import calls, effects, operators, sequences
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.emitter import Cell, Emitter, Unreachable
from ppl.backends.native.compiler.expressions import arguments, evaluate
from ppl.backends.native.compiler.plans import Plan
from ppl.backends.native.compiler.recursion import Recursion
from ppl.backends.native.compiler.scope import Closure, Scope
from ppl.backends.native.compiler.values import (
    NONE,
    UNBOUND,
    Array,
    Const,
    Struct,
    Unsupported,
    Value,
    transform,
    within,
)
from ppl.backends.native.control import Field
from ppl.backends.plan import Pauses
from ppl.lang.loops import too_many_steps
from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.graph import SEEN

_DEEPEST_INLINING = 40


class Activation:
    def __init__(self, e: Emitter, function: FunctionType, plan: Plan, outer: Scope | None) -> None:
        if len(e.stack) > _DEEPEST_INLINING:
            raise Unsupported("calls are nested too deeply here to compile. Use a loop.")
        self.e, self.plan, self.blocks, self.key = e, plan, plan.lowered.blocks, e.key()
        self.scope = Scope(e, function, plan, self.key, outer)
        self.result = Cell(e, (self.key, "return"))
        self.end = len(self.blocks)
        self.label = 0
        self.recursion = Recursion(self) if e.is_marked(self.key, "recursive") else None
        self.in_cycle = e.is_marked(self.key, "in a cycle")
        """Whether its lanes may be at different depths of a recursion."""
        self._partings = [
            label
            for label in range(self.end)
            if self._may_part(label) and e.is_marked(self.key, "parts", label)
        ]
        self._masks = [e.code.variable("bool", True) for _ in range(self.end + 1)]
        self._guards = [e.code.name() for _ in self._masks]
        self._bodies = [e.code.name() for _ in self._masks]
        self._reached = {0}
        self._operands: set[str] = set()
        """What the open block's exit has yet to read, during a pause that comes before it."""
        self._parted: list[int] = []
        self.skip = self._guards[-1]

    def _may_part(self, label: int) -> bool:
        return isinstance(self.blocks[label].exit, b.Branch | b.Next)

    def _partings_around(self, label: int) -> list[int]:
        return [branch for branch in self._partings if label in self.plan.region(branch)]

    def bind(self, arguments: dict[str, Value]) -> None:
        lowered = self.plan.lowered
        for name in sorted(lowered.live[0] | lowered.captured):
            if self.scope.is_users:
                sequences.check_reusable(arguments.get(name, NONE))
            if name in self.plan.fixed:
                self.scope.fixed[name] = arguments[name]
                continue
            self.scope.cells[name].set(arguments.get(name, UNBOUND))

    def run(self, arguments: dict[str, Value]) -> Value:
        """Emit the call. Afterwards the mask holds the lanes that returned, which may be none."""
        e, outer = self.e, self.e.divergence
        e.stack.append(self)
        try:
            e.divergence += (self.key,) * self.in_cycle
            self.bind(arguments)
            for mask in self._masks:
                mask.set(False)
            if self.recursion:
                self.recursion.begin()
            self.enter(e.mask)
            with e.aliases.loop(*[self.key] * self.in_cycle):
                for label in range(self.end):
                    self._emit(label)
            e.code.start(self._guards[self.end])
            e.code.start(self._bodies[self.end])
            e.mask = self._masks[self.end].get()
            self._masks[self.end].set(False)
            if self.recursion:
                self.recursion.finish()
        finally:
            e.stack.pop()
            e.divergence = outer
        if self.end not in self._reached:
            return UNBOUND
        return self.result.get()

    def enter(self, lanes: Scalar) -> None:
        self._masks[0].set(lanes)
        self.e.code.jump(self._bodies[0])

    def _emit(self, label: int) -> None:
        e, code, block = self.e, self.e.code, self.blocks[label]
        self.label, self._parted = label, self._partings_around(label)
        # With no lanes here, others can be waiting only if they have parted.
        self.skip = self._guards[label + 1 if self._parted else self.end]
        code.start(self._guards[label])
        if label not in self._reached:
            return code.jump(self.skip)
        code.jump_if(~self._masks[label].get().any(), self.skip)
        code.start(self._bodies[label])
        e.mask = self._masks[label].get()
        self._masks[label].set(False)
        self.scope.pending = {}
        with self._inside(label):
            try:
                self._fetch_items(label)
                for statement in block.statements:
                    self.scope.run(statement)
                with self.scope.at(block.place):
                    self._exit(block.exit)
            except Unreachable:
                pass
            except Exception as error:
                # A later pass may know more, such as that this block is never reached.
                e.refuse(error)
        return code.jump(self.skip)

    @contextmanager
    def _inside(self, label: int) -> Iterator[None]:
        e, outer = self.e, (self.e.divergence, self.e.line)
        e.divergence += ((self.key, label),) * bool(self._parted)
        try:
            with e.aliases.loop(
                *((self.key, loop.start) for loop in self.plan.loops if label in loop)
            ):
                yield
        finally:
            e.divergence, e.line = outer

    def _flush(self, *targets: int) -> None:
        """Store what the block assigned and its successors need."""
        live = set().union(*(self.plan.lowered.live[target] for target in targets))
        live |= b.step_reads(self.blocks[self.label].exit) | self._operands
        awaited = set().union(*(self.plan.awaited(branch, self.label) for branch in self._parted))
        for name, value in self.scope.pending.items():
            if name in live:
                self.scope.cells[name].set(value, vary=self.in_cycle or name in awaited)
        self.scope.pending = {}

    def _carry_round(self, head: int) -> None:
        """What survives an iteration is not made anew by the next, so its copies still count."""
        e, lowered = self.e, self.plan.lowered

        def aged(part: Value) -> Value | None:
            if isinstance(part, Array) and any(e.is_marked(s, "in a history") for s in part.sites):
                return attrs.evolve(part, aged=True)
            return None

        for name in sorted(lowered.live[head] | lowered.captured):
            key = self.scope.cells[name].key
            if name in self.plan.histories | self.plan.tables:
                e.aliases.survives(e.facts.number(key))
            elif shape := e.shape(key):
                e.widen(key, transform(shape, aged))

    def _send(self, target: int, lanes: Scalar) -> None:
        self._reached.add(target)
        self._masks[target].set(
            self._masks[target].get() | lanes if self._parted or self.in_cycle else lanes
        )

    def go(self, target: int) -> None:
        """Send the running lanes, of which there must be some, to a block."""
        self._send(target, self.e.mask)
        if target <= self.label or not self._parted or target in self.plan.doomed:
            self.e.code.jump(self._bodies[target])
        else:
            self.e.code.jump(self.skip)

    def _exit(self, exit: b.Exit) -> None:
        e, scope = self.e, self.scope
        match exit:
            case b.Goto(target, counter):
                if counter and scope.is_users:
                    e.state.may_not_end = True
                    limit = e.setting(Field.MAX_STEPS)
                    e.check(e.number(scope.get(counter)) > limit, give_up, limit)
                self._flush(target)
                if target <= self.label:
                    e.poll()
                    self._carry_round(target)
                self.go(target)
            case b.Branch(test, then, otherwise):
                holds = operators.truth(e, evaluate(e, scope, test))
                self._flush(then, otherwise)
                self._branch(holds, then, otherwise)
            case b.Next():
                self._next(exit)
            case b.Return(value):
                result = evaluate(e, scope, value)
                if any(
                    isinstance(part, Const)
                    and getattr(part.value, "owner", None) == self.key
                    and isinstance(part.value, Closure)
                    for part in within(result)
                ):
                    raise Unsupported(
                        "returning a function that is defined here is not compiled. "
                        "Pass its values as arguments."
                    )
                if e.stack[0] is self:
                    effects.check_readable(e, result)
                self.result.set(result)
                self.go(self.end)
            case b.Raise(ast.Raise(ast.Call(cls, args))):
                scope.raise_(evaluate(e, scope, cls), args)
            case b.Raise(ast.Raise(cls)):
                scope.raise_(evaluate(e, scope, cls) if cls else Const(RuntimeError), [])
            case b.Meet():
                self._flush(exit.then)
                e.state.meet(exit)
                self.go(exit.then)
            case b.Perform():
                self._perform(exit)

    def _branch(self, holds: Scalar, then: int, otherwise: int) -> None:
        e, lanes = self.e, self.e.mask
        ways = [(holds, then), (~holds, otherwise)]
        if holds.literal is not None:
            return self.go(then if holds.literal else otherwise)
        if holds.varying and not {then, otherwise} & self.plan.doomed:
            e.mark(self.key, "parts", self.label)
            self._parted = self._parted or [self.label]
            for way, target in ways:
                self._send(target, lanes & way)
            return e.code.jump(self._guards[self.label + 1])
        # Lanes that are going to raise need not wait for the others.
        (way, target), (_, other) = ways if otherwise not in self.plan.doomed else ways[::-1]
        with e.narrowed(way):
            self.go(target)
        return self.go(other)

    def _next(self, exit: b.Next) -> None:
        e, scope = self.e, self.scope
        index, sources = (
            e.number(scope.get(exit.index)),
            [scope.get(name) for name in exit.sequences],
        )
        index = e.code.opaque(index)  # or each loop would hide what follows it for a whole pass
        sizes = [sequences.length(e, source) for source in sources]
        more = e.code.literal(True)
        for size in sizes:
            more = more & (index < size)
        if exit.strict:
            for size in sizes:
                e.check(~more & (index < size), _unequal_lengths)
        self._branch(more, exit.body, exit.done)

    def _fetch_items(self, label: int) -> None:
        """A loop's body fetches the items, since only its lanes are sure to have any."""
        head, scope = self.blocks[label - 1], self.scope
        if isinstance(head.exit, b.Next):
            with scope.at(head.place):
                index = self.e.number(scope.get(head.exit.index))
                for name, source in zip(head.exit.items, head.exit.sequences):
                    scope.set(name, sequences.item(self.e, scope.get(source), index))

    def _perform(self, exit: b.Perform) -> None:
        e, scope = self.e, self.scope
        if exit.kind:
            assert isinstance(exit.call, ast.Call)
            if exit.kind == "sample" and e.pauses is Pauses.BETWEEN_STEPS:
                self._operands = b.exit_reads(exit) & self.plan.lowered.variables
                self._flush(exit.then)
                e.state.before_choice()
                self._operands = set()
            args, kwargs = arguments(e, scope, exit.call)
            self._flush(exit.then)
            result = effects.perform(e, exit.kind, args, kwargs)
        else:
            source = evaluate(e, scope, exit.call)
            self._flush(exit.then)
            result = calls.run_model(e, source)
        lowered = self.plan.lowered
        if (
            exit.target not in lowered.live[exit.then] | lowered.captured
            and exit.target in lowered.variables
        ):
            calls.check_discarded(result)
        scope.set(exit.target, result, exit.target in self.plan.walruses)
        self._flush(exit.then)
        self.go(exit.then)

    def stop_unless_any(self) -> None:
        """Lanes may have died or paused."""
        self.e.code.jump_if(~self.e.mask.any(), self.skip)

    def live_cells(self) -> list[Cell]:
        """What must be kept while the open block's exit is under way."""
        exit, lowered = self.blocks[self.label].exit, self.plan.lowered
        assert isinstance(exit, b.Perform | b.Meet)
        names = (lowered.live[exit.then] - b.exit_writes(exit, exit.then)) | lowered.captured
        names |= self._operands
        frame = [self.recursion.frame] if self.recursion else []
        return [*(self.scope.cells[name] for name in sorted(names)), *frame]

    def place(self) -> Value:
        """This call's part of the address: the frames of its recursion, if any, and its step."""
        exit = self.blocks[self.label].exit
        assert isinstance(exit, b.Perform | b.Meet)
        step = (
            Const(p)
            if isinstance(p, int)
            else self.e.state.seen()
            if p == SEEN
            else self.scope.get(p)
            for p in exit.step
        )
        return Struct((self.recursion.frame.get() if self.recursion else NONE, Struct(tuple(step))))


def give_up(limit: int) -> None:
    raise too_many_steps(limit)


def _unequal_lengths() -> None:
    raise ValueError("zip() arguments have different lengths")
