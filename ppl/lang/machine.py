"""Run lowered models. A paused run is a stack of frames, so forking copies only what is live."""

import gc
import inspect
from collections.abc import Hashable, Iterator
from types import FunctionType
from typing import Any

from ppl.errors import Line, user_line
from ppl.lang.addresses import Address, Station, Step
from ppl.lang.effects import Effect, Handler
from ppl.lang.execution import STEPS_PER_CALL, Setting, check_result, generator_of, not_an_effect
from ppl.lang.forking import Copier, Uncopyable, snapshot
from ppl.lang.history import History
from ppl.lang.loops import IteratorFailed, too_many_steps
from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.source import NeedsReplay
from ppl.lang.model import Model
from ppl.lang.segments import Segments, segments_of
from ppl.lang.sharing import ATOMS

_WORTH_SETTLING = 16


class Frame:
    """A call that is paused before `label`, with the values of its live variables."""

    __slots__ = ("address", "caller", "function", "inert", "label", "segments", "values")

    def __init__(
        self,
        segments: Segments,
        function: FunctionType,
        label: int,
        values: tuple[Any, ...],
        caller: "Frame | None",
        address: Address | None = None,
    ) -> None:
        self.segments = segments
        self.function = function
        self.label = label
        self.values = values
        self.caller = caller
        self.address = address
        self.inert = False  # whether a fork has found that this frame and its callers can be shared

    @property
    def variables(self) -> list[str]:
        return self.segments.saved[self.label]

    @property
    def line(self) -> Line:
        return self.segments.lowered.line(max(self.label - 1, 0))

    @property
    def has_cells(self) -> bool:
        return bool(self.segments.code.co_freevars)


class Machine:
    """An Execution. Its own fields are the innermost frame, which changes at every stop."""

    __slots__ = (
        *("callee", "caller", "done", "function", "label", "loops", "result", "seen", "segments"),
        *("sent", "setting", "step", "values"),
    )

    # Generated code cannot rely on the user's globals for these names.
    end = IndexError
    unbound = UnboundLocalError

    def __init__(self, m: Model[Any, Any], setting: Setting) -> None:
        self.setting, self.loops = setting, setting.loops
        self.done, self.seen = False, 0
        self.result: Any = None
        self.sent: Any = None
        self.step: Step = ()
        self.caller: Frame | None = None
        self.callee: tuple[Segments, FunctionType, tuple[Any, ...]] | None = None
        self.segments, self.function, self.values = self._enter(m)
        self.label = 0

    def run(self, handler: Handler) -> None:
        handler.stopped = False
        while True:
            try:
                label, values, step = self.function(
                    self, handler, self.label, self.values, self.sent
                )
            except IteratorFailed as failure:
                raise failure.__cause__ or failure from None
            except StopIteration as error:
                raise RuntimeError("generator raised StopIteration") from error
            self.sent = None
            if label is None:
                if not self._return(values):
                    return
            elif self.callee is None:
                self.label, self.values, self.step = label, values, step
                return
            else:
                self._call(label, values, step)

    def _call(self, label: int, values: tuple[Any, ...], step: Step) -> None:
        assert self.callee
        address = Address(self.caller.address if self.caller else None, step)
        self.caller = Frame(self.segments, self.function, label, values, self.caller, address)
        if address.depth * STEPS_PER_CALL > self.setting.max_steps:
            raise too_many_steps(self.setting.max_steps, self.caller.line)
        (self.segments, self.function, self.values), self.label, self.callee = self.callee, 0, None

    def _return(self, result: Any) -> bool:
        """Resume the caller with the result, if there is a caller."""
        frame = self.caller
        if frame is None:
            check_result(result, self.segments.lowered.line(-1))
            self.done, self.result, self.values = True, result, ()
            return False
        if type(result) not in ATOMS:
            lowered = frame.segments.lowered
            target = lowered.blocks[frame.label - 1].exit.target  # type: ignore[union-attr]
            if (
                target not in lowered.live[frame.label]
                and target in lowered.variables - lowered.captured
            ):
                check_result(result, self.segments.lowered.line(-1))
        self.segments, self.function, self.label = frame.segments, frame.function, frame.label
        self.values, self.caller, self.sent = frame.values, frame.caller, result
        return True

    def delegate(self, handler: Handler, source: Any) -> Any:
        """`yield from source`, where the lowering could not tell what the source would be."""
        if type(source) is Effect:
            kind, args, kwargs = source.take()
            return getattr(handler, kind)(*args, **kwargs)
        if type(source) is Model or inspect.isgenerator(source):
            self.callee = self._enter(source)
            return None
        if not isinstance(source, list):
            items = iter(source)
            if inspect.isgenerator(items):
                return self.delegate(handler, items)
        for item in source:
            raise not_an_effect(item)
        return None

    def _enter(self, source: Any) -> tuple[Segments, FunctionType, tuple[Any, ...]]:
        if type(source) is Model:
            function = source.function
            if (
                not source.kwargs
                and inspect.isgeneratorfunction(function)
                and type(function) is FunctionType
            ):
                segments, instance = self._instance(function)
                if len(source.args) == segments.plain_arity:
                    return segments, instance, source.args
            source = generator_of(source)
        # Python has bound the arguments; take them from the generator before it starts.
        if inspect.getgeneratorstate(source) != inspect.GEN_CREATED:
            raise NeedsReplay(
                "this generator has already started. Run it whole with `yield from`.", user_line()
            )
        function = next(
            held
            for held in gc.get_referents(source)
            if getattr(held, "__code__", None) is source.gi_code
        )
        segments, instance = self._instance(function)
        arguments = source.gi_frame.f_locals
        values = tuple(arguments[name] for name in segments.lowered.parameters)
        source.close()
        return segments, instance, values

    def _instance(self, function: FunctionType) -> tuple[Segments, FunctionType]:
        if known := self.setting.instances.get(function):
            return known  # type: ignore[no-any-return]
        segments = segments_of(function)
        instance = segments, segments.instance(function)
        if (
            not segments.lowered.captured
            and (function in self.setting.shared or not function.__closure__)
            and len(self.setting.instances) < 1000
        ):
            self.setting.instances[function] = instance
            self.setting.shared.objects[id(instance[1])] = instance[1]
        return instance

    def history(self, items: list[Any]) -> History:
        shared = self.setting.shared
        return History(items, lambda sealed: snapshot(sealed, shared))

    @property
    def address(self) -> Address:
        return Address(self.caller.address if self.caller else None, self.step)

    @property
    def place(self) -> Hashable:
        return (self.caller.address, self.step) if self.caller else self.step

    @property
    def station(self) -> Station | None:
        exit = self.segments.lowered.blocks[self.label - 1].exit
        if self.done or not isinstance(exit, b.Meet):
            return None
        return Station(self.caller.address if self.caller else None, self.step, exit.rejoins)

    @property
    def line(self) -> Line:
        return self.segments.lowered.line(max(self.label - 1, 0))

    def frames(self) -> Iterator[Frame]:
        """The stack, innermost first. The first frame is a copy of the machine's own fields."""
        frame: Frame | None = Frame(
            self.segments, self.function, self.label, self.values, self.caller
        )
        while frame:
            yield frame
            frame = frame.caller

    def fork(self) -> "Machine":
        twin = Machine.__new__(Machine)
        twin.setting, twin.loops, twin.seen = self.setting, self.loops, self.seen
        twin.done, twin.result, twin.sent, twin.callee = self.done, self.result, self.sent, None
        twin.segments, twin.function, twin.label, twin.step = (
            self.segments,
            self.function,
            self.label,
            self.step,
        )
        twin.values, twin.caller = self.values, self.caller
        if self.done or (
            (self.caller is None or self.caller.inert) and self._is_inert(self, self.sent)
        ):
            return twin
        try:
            self._copy_into(twin)
        except (Uncopyable, RecursionError) as error:
            what = error if isinstance(error, Uncopyable) else "a very deeply nested object"
            raise NeedsReplay(
                f"{what} is in use here, and cannot be copied. "
                "Finish with it first, or hold a list of its items instead.",
                self.line,
            ) from None
        return twin

    def _is_inert(self, frame: "Frame | Machine", sent: Any = None) -> bool:
        shared = self.setting.shared
        known = shared.objects
        for value in frame.values:
            if type(value) not in ATOMS and id(value) not in known and not shared.is_inert(value):
                return False
        return id(frame.function) in known and shared.is_inert(sent)

    def _copy_into(self, twin: "Machine") -> None:
        frames: list[Frame] = []
        for frame in self.frames():
            if frame.inert:
                break
            frames.append(frame)
        while len(frames) > 1 and self._is_inert(frames[-1]):
            frames.pop().inert = True

        copier = Copier(self.setting.shared)
        twin.sent = copier(self.sent)
        functions = [copier(frame.function) for frame in frames]
        rows = [list(frame.values) for frame in frames]
        # What is only read, and histories, wait until it is known what else refers to them.
        waiting: list[tuple[Frame, list[Any], int]] = []
        histories: list[tuple[list[Any], int]] = []
        for frame, row in zip(frames, rows):
            for index, (name, value) in enumerate(zip(frame.variables, row)):
                if type(value) is History:
                    histories.append((row, index))
                elif name in frame.segments.only_read and _is_long(value):
                    waiting.append((frame, row, index))
                else:
                    row[index] = copier(value)
        for (row, index), history in zip(
            histories,
            copier.histories([row[i] for row, i in histories], [row[i] for _, row, i in waiting]),
        ):
            row[index] = history
        for frame, row, index in waiting:
            settled = copier.settle(row[index])
            frame.values = (*frame.values[:index], settled, *frame.values[index + 1 :])
            row[index] = copier(settled)

        caller = frames[-1].caller
        for frame, function, row in reversed(list(zip(frames, functions, rows))):
            caller = Frame(frame.segments, function, frame.label, tuple(row), caller, frame.address)
        assert caller
        self.values = frames[0].values
        twin.function, twin.values, twin.caller = caller.function, caller.values, caller.caller


def _is_long(value: Any) -> bool:
    return (
        getattr(value, "size", 0) > _WORTH_SETTLING
        if hasattr(value, "ndim")
        else type(value) is list and len(value) > _WORTH_SETTLING
    )
