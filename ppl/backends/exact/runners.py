"""Advance a run to its next stop, and say where that is and which other runs it equals."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol, TypeAlias

from ppl.backends.exact.calls import Call, Calls, returns_at_once
from ppl.backends.exact.effects import Collector
from ppl.backends.exact.fingerprints import Fingerprints, Key, Opaque
from ppl.backends.exact.limits import Limits
from ppl.lang.addresses import Step
from ppl.lang.loops import Pulled
from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.lower import Lowered
from ppl.lang.lowering.syntax import is_hidden
from ppl.lang.machine import Frame, Machine
from ppl.lang.prepared import Prepared
from ppl.lang.replay import Replay

Place: TypeAlias = tuple[Any, ...]
"""Sorts in the order in which a run passes places. It starts with the run's `hops`."""

_FEW_HOPS = 3  # more tail calls than this count as recursion
_REPLAYS_PER_STATE = 16


class Runner(Protocol):
    backend: str

    def start(self) -> Any: ...

    def fork(self, run: Any, detached: bool) -> Any:
        """`detached` says that none of the values that the run is sent is an object of its own."""

    def advance(self, run: Any, collector: Collector, hops: int) -> tuple[int, Call | None]:
        """Go on to a draw, the end, zero weight, or a call that is handed back to be listed."""

    def locate(self, run: Any, hops: int, dist: Any) -> tuple[Place, Key]:
        """The run's place, and a key for its state together with `dist`."""

    def open_depth(self, run: Any, hops: int) -> int | None:
        """How far the run is into a loop or a recursion that may have no end, if it is in one."""

    def cost(self, hops: int) -> int: ...

    def widest(self, runs: Iterable[Any]) -> str:
        """What makes these runs differ."""


class Replays:
    """Runs that are never merged. `hops` counts draws."""

    backend = "replay"

    def __init__(self, prepared: Prepared, reason: str) -> None:
        self._prepared, self._reason = prepared, reason

    def start(self) -> Replay:
        return self._prepared.replay()

    def fork(self, run: Replay, detached: bool) -> Replay:
        return run.fork()

    def advance(self, run: Replay, collector: Collector, hops: int) -> tuple[int, None]:
        run.run(collector)
        return hops + 1, None

    def locate(self, run: Replay, hops: int, dist: Any) -> tuple[Place, Key]:
        return (hops,), run

    def open_depth(self, run: Replay, hops: int) -> int:
        return hops

    def cost(self, hops: int) -> int:
        return 1 + hops // _REPLAYS_PER_STATE

    def widest(self, runs: Iterable[Replay]) -> str:
        return f"replay merges no runs{self._reason}"


class _Stack(NamedTuple):
    """A summary of the frames that wait below the innermost."""

    key: object
    first_step: Step
    codes: frozenset[int]
    is_open: bool


class Machines:
    """Runs of the lowered model. `hops` counts tail calls, which replace the outermost frame."""

    backend = "python"

    def __init__(self, prepared: Prepared, prints: Fingerprints, limits: Limits) -> None:
        self.calls = Calls(prepared.setting, prints)
        self._prepared, self._prints, self._limits = prepared, prints, limits
        self._in_while: dict[tuple[Lowered, int], bool] = {}
        self._tail_calls: dict[tuple[Lowered, int], bool] = {}
        self._stacks: dict[Frame, _Stack] = {}
        self._stack_keys: dict[Key, object] = {}

    def start(self) -> Machine:
        self._stacks, self._stack_keys = {}, {}
        return self._prepared.machine()

    def fork(self, run: Machine, detached: bool) -> Machine:
        return run.fork(detached)

    def advance(self, run: Machine, collector: Collector, hops: int) -> tuple[int, Call | None]:
        while True:
            run.run(collector, pause_at_calls=True)
            if collector.stopped or run.done:
                return hops, None
            caller = run.caller
            assert caller
            if _waits(caller.caller) or not self._is_tail_call(caller):
                if call := self.calls.detach(run):
                    return hops, call
            else:
                run.caller, hops = caller.caller, hops + 1
            if hops + (caller.address.depth if caller.address else 0) > self._limits.max_depth:
                raise self._limits.too_deep(caller.line)

    def _is_tail_call(self, frame: Frame) -> bool:
        site = frame.segments.lowered, frame.label
        if site not in self._tail_calls:
            self._tail_calls[site] = returns_at_once(*site)
        return self._tail_calls[site]

    def locate(self, run: Machine, hops: int, dist: Any) -> tuple[Place, Key]:
        values = (run.function, run.label, dist, *run.values, *run.unrun)
        place: Place = hops, run.step
        below = None
        if frame := run.caller:
            if frame.address:
                place = hops, self._stack(frame).first_step, run.address
            while frame and not frame.inert:
                values += (frame.function, frame.label, *frame.values)
                frame = frame.caller
            below = frame and self._stack(frame).key
        try:
            return place, (below, self._prints.of(values))
        except Opaque:
            return place, run

    def _stack(self, frame: Frame) -> _Stack:
        """Frames that cannot change are read once, so that depth costs nothing."""
        unread: list[Frame] = []
        below: Frame | None = frame
        while below and below not in self._stacks:
            unread.append(below)
            below = below.caller
        stack = self._stacks[below] if below else _Stack(None, (), frozenset(), False)
        if len(self._stacks) > self._limits.max_depth + self._limits.max_width:
            self._stacks, self._stack_keys = {}, {}
        for above in reversed(unread):
            key, code = None, id(above.segments)
            if above.inert:
                own = self._prints.of([above.function, above.label, *above.values])
                key = self._stack_keys.setdefault((stack.key, own), object())
            stack = _Stack(
                key,
                stack.first_step or (above.address.step if above.address else ()),
                stack.codes | {code},
                stack.is_open or code in stack.codes or self._is_in_open_loop(above),
            )
            if above.inert:
                self._stacks[above] = stack
        return stack

    def open_depth(self, run: Machine, hops: int) -> int | None:
        if (
            hops > _FEW_HOPS
            or self._is_in_open_loop(run)
            or (run.caller and _waits(run.caller) and self._stack(run.caller).is_open)
        ):
            return max(run.step)
        return None

    def _is_in_open_loop(self, frame: Frame | Machine) -> bool:
        site = frame.segments.lowered, frame.label
        in_while = self._in_while.get(site)
        if in_while is None:
            in_while = self._in_while[site] = any(
                isinstance(exit := block.exit, b.Goto)
                and exit.counter is not None
                and exit.target < frame.label <= end
                for end, block in enumerate(site[0].blocks)
            )
        return in_while or Pulled in map(type, frame.values)

    def cost(self, hops: int) -> int:
        return 1

    def widest(self, runs: Iterable[Machine]) -> str:
        values: defaultdict[tuple[int, str], set[Key]] = defaultdict(set)
        for run in runs:
            for frame in filter(lambda f: f.caller is run.caller or f.address, run.frames()):
                cells = zip(frame.segments.code.co_freevars, frame.function.__closure__ or ())
                for name, value in [*zip(frame.variables, frame.values), *cells]:
                    try:
                        key: Key = self._prints.of([value])
                    except Opaque:
                        key = run
                    values[id(frame.segments), name].add(key)
        counts = sorted(((len(keys), name) for (_, name), keys in values.items()), reverse=True)
        names = list(dict.fromkeys(name for count, name in counts if count > 1))
        written = [name for name in names if not is_hidden(name)]
        other = "the parts of an unfinished expression" if names else "what they draw from"
        return f"its runs differ in {', '.join(written) or other}"


def _waits(frame: Frame | None) -> bool:
    """Whether it is a model's own frame, and not the one that holds what a call was lent."""
    return frame is not None and frame.address is not None
