"""Run lowered models. A paused run is a stack of frames, so forking copies only what is live."""

import gc
import inspect
from collections.abc import Hashable, Iterator, Sequence
from inspect import CO_GENERATOR
from types import FunctionType, MethodType
from typing import Any

from ppl.errors import Line, user_line
from ppl.lang.addresses import Address, Station, Step
from ppl.lang.effects import SCORES, Effect, Handler, unused
from ppl.lang.execution import STEPS_PER_CALL, Setting, check_result, generator_of, not_an_effect
from ppl.lang.forking import Copier, Uncopyable, snapshot
from ppl.lang.history import History
from ppl.lang.loops import IteratorFailed, too_many_steps
from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.source import NeedsReplay
from ppl.lang.model import Model, body_of
from ppl.lang.sealing import is_long, seal, settled
from ppl.lang.segments import Segments, segments_of
from ppl.lang.sharing import ATOMS, Inert

_MOST_INSTANCES = 1_000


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
        *("sent", "setting", "step", "unrun", "values"),
    )

    # Generated code cannot rely on the user's globals for these names.
    end = IndexError
    unbound = UnboundLocalError
    discard = staticmethod(check_result)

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
        self.unrun: Sequence[Effect[Any, Any]] = unused.take()

    def run(self, handler: Handler, pause_at_calls: bool = False) -> None:
        handler.stopped = False
        if self.unrun:
            unused.effects += self.unrun
            self.unrun = ()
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
                if not self.leave(values, step):
                    return
            elif self.callee is None:
                self.label, self.values, self.step = label, values, step
                if unused.effects:
                    self.unrun = unused.take()
                return
            else:
                self.call(label, values, step)
                if pause_at_calls and not unused.effects:
                    return

    def call(
        self, label: int, values: tuple[Any, ...], step: Step, address: Address | None = None
    ) -> Address:
        """Push the frame that waits for `callee`. `address` is a guess, to save making another."""
        assert self.callee
        above = self.caller.address if self.caller else None
        if address is None or address.step != step or address.caller is not above:
            address = Address(above, step)
        self.caller = Frame(self.segments, self.function, label, values, self.caller, address)
        if address.depth * STEPS_PER_CALL > self.setting.max_steps:
            raise too_many_steps(self.setting.max_steps, self.caller.line)
        (self.segments, self.function, self.values), self.label, self.callee = self.callee, 0, None
        return address

    def leave(self, result: Any, line: int) -> bool:
        """Resume the caller with the result, if there is a caller."""
        frame = self.caller
        if frame is None:
            unused.check()
            check_result(result, Line(self.segments.code.co_filename, line))
            self.done, self.result, self.values = True, result, ()
            return False
        if type(result) not in ATOMS and frame.label in frame.segments.discards:
            check_result(result, Line(self.segments.code.co_filename, line))
        self.segments, self.function, self.label = frame.segments, frame.function, frame.label
        self.values, self.caller, self.sent = frame.values, frame.caller, result
        return True

    def invoke(self, handler: Handler, callee: Any, args: tuple[Any, ...]) -> Any:
        """`yield from callee(*args)`. Entering a known sub-model needs no Model or generator."""
        if type(callee) is MethodType:
            callee, args = callee.__func__, (callee.__self__, *args)
        if type(callee) is FunctionType:
            instances = self.setting.instances
            known = instances.get(body_of(callee) or callee)
            if known and len(args) == known[0].plain_arity:
                self.callee = known[0], known[1], args
                return None
        return self.delegate(handler, callee(*args))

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
            unused.take()
            raise not_an_effect(item)
        return None

    def _enter(self, source: Any) -> tuple[Segments, FunctionType, tuple[Any, ...]]:
        if type(source) is Model:
            function: Any = source.function
            generates = type(function) is FunctionType and function.__code__.co_flags & CO_GENERATOR
            if generates and not source.kwargs:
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
            and len(self.setting.instances) < _MOST_INSTANCES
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
        caller = self.caller
        return (caller.address.digest, self.step) if caller and caller.address else self.step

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

    def fork(self, detached: bool = False) -> "Machine":
        """`detached` promises that no fork from here is sent one of the run's own objects."""
        twin = Machine.__new__(Machine)
        twin.setting, twin.loops, twin.seen = self.setting, self.loops, self.seen
        twin.done, twin.result, twin.sent, twin.callee = self.done, self.result, self.sent, None
        twin.segments, twin.function = self.segments, self.function
        twin.label, twin.step = self.label, self.step
        twin.values, twin.caller, twin.unrun = self.values, self.caller, ()
        try:
            caller = self.caller
            if caller and not caller.inert and (caller.caller is None or caller.caller.inert):
                caller.inert = self._is_inert(caller)  # as `_copy_into` would find, at more cost
            alone = not self.unrun and (caller is None or caller.inert)
            if not self.done and not (alone and self._is_inert(self, self.sent)):
                self._copy_into(twin, detached)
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
            if type(value) in ATOMS or id(value) in known or isinstance(value, Inert):
                continue
            # A long tuple is better settled once than searched at every fork.
            if (is_long(value) and type(value) is tuple) or not shared.is_inert(value):
                return False
        return id(frame.function) in known and (sent is None or shared.is_inert(sent))

    def _copy_into(self, twin: "Machine", detached: bool) -> None:
        frames: list[Frame] = []
        for frame in self.frames():
            if frame.inert:
                break
            frames.append(frame)
        while len(frames) > 1 and self._is_inert(frames[-1]):
            frames.pop().inert = True

        if self.setting.shared.uses_id:
            raise NeedsReplay(
                "the model calls id(), and the objects in use here would get new ids when copied. "
                "Number them yourself, or compare them with `is`.",
                self.line,
            )
        copier = Copier(self.setting.shared)
        twin.sent, twin.unrun = copier(self.sent), [copier(effect) for effect in self.unrun]
        functions = [copier(frame.function) for frame in frames]
        rows = [list(frame.values) for frame in frames]
        # What is only read, and histories, wait until it is known what else refers to them.
        # At a draw that is never known, since a later fork may be sent any of the run's objects.
        exit = self.segments.lowered.blocks[self.label - 1].exit
        at_draw = not detached and isinstance(exit, b.Perform) and exit.kind not in SCORES
        waiting: list[tuple[Frame, list[Any], int]] = []
        histories: list[tuple[list[Any], int]] = []
        for frame, row in zip(frames, rows):
            for index, (name, value) in enumerate(zip(frame.variables, row)):
                if type(value) is History:
                    histories.append((row, index))
                elif not at_draw and name in frame.segments.only_read and is_long(value):
                    waiting.append((frame, row, index))
                else:
                    row[index] = copier(value)
        uncopied = None if at_draw else [row[index] for _, row, index in waiting]
        seal([row[index] for row, index in histories], copier, uncopied)
        for row, index in histories:
            row[index] = row[index].fork(copier)
        for frame, row, index in waiting:
            value = settled(row[index], copier)
            frame.values = (*frame.values[:index], value, *frame.values[index + 1 :])
            row[index] = copier(value)

        caller = frames[-1].caller
        for frame, function, row in reversed(list(zip(frames, functions, rows))):
            caller = Frame(frame.segments, function, frame.label, tuple(row), caller, frame.address)
        assert caller
        self.values = frames[0].values
        twin.function, twin.values, twin.caller = caller.function, caller.values, caller.caller


def stand_together(runs: Sequence[Machine]) -> bool:
    """Whether all are paused at one place. It is quicker than comparing each run's `place`."""
    step, caller = runs[0].step, runs[0].caller
    if caller is None:
        return not [run for run in runs if run.step != step or run.caller or run.done]
    address = caller.address
    return not [
        run
        for run in runs
        if run.step != step
        or run.caller is None
        or (run.caller.address is not address and run.caller.address != address)
    ]
