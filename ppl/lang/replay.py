"""Run the generator itself, and fork by running it again on the same choices.

This needs no source, and is the specification for the other back ends. It takes quadratic time.
"""

import contextvars
import inspect
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from types import CodeType, FrameType
from typing import Any, NamedTuple

import attrs
import numpy as np

from ppl.dist import Choice
from ppl.dist.base import DiscreteDist
from ppl.errors import Line, ModelError, is_library
from ppl.lang.addresses import Address, Station, Step
from ppl.lang.bytecode import discards_result, loops
from ppl.lang.effects import SCORES, Effect, Handler, Request, observe, unused
from ppl.lang.execution import STEPS_PER_CALL, Setting, check_result, generator_of, not_an_effect
from ppl.lang.forking import snapshot
from ppl.lang.loops import too_many_steps
from ppl.lang.model import Enter, Model
from ppl.lang.sharing import Inert, Shared

_NUMBERS = (float, int, bool, np.float64, np.int64, np.bool_, Fraction)
_LONGEST_SEARCH = 100_000
_MOST_CLOSES = 100


class Reply(NamedTuple):
    """What one effect gave back, after those before it."""

    earlier: "Reply | None"
    value: Any
    fingerprint: int | None = None


@attrs.frozen
class _Member(Inert):
    """Stands for one of the run's own objects, which each re-run makes afresh."""

    index: int


def stored(dist: Any, value: Any, shared: Shared) -> Any:
    """A drawn value in a form that can be given to a re-run."""
    if shared.is_inert(value):
        return value
    if isinstance(dist, Choice) or (
        isinstance(dist, DiscreteDist) and not isinstance(value, np.ndarray)
    ):
        for index, member in enumerate(_members(dist)):
            if member is value:
                return _Member(index)
    return snapshot(value, shared)


def _members(dist: Any) -> Iterable[Any]:
    # A Choice's support would take two equal lists for one.
    return dist.values if isinstance(dist, Choice) else islice(dist.support(), _LONGEST_SEARCH)


def _restored(request: Request, value: Any, shared: Shared) -> Any:
    if isinstance(value, _Member):
        return next(islice(_members(request.args[0]), value.index, None))
    return snapshot(value, shared)


def _fingerprint(request: Request) -> int:
    """A digest of an effect's numbers, to notice a re-run that goes another way."""
    parts = list(request.args)
    if request.kind == "return" and isinstance(parts[0], tuple | list):
        parts += parts[0]
    elif attrs.has(type(parts[0])):
        parts += [getattr(parts[0], field.name, None) for field in attrs.fields(type(parts[0]))]
    return hash(
        (request.kind, *(part for part in parts if type(part) in _NUMBERS and part == part))
    )


def _offers_own_objects(request: Request | None, shared: Shared) -> bool:
    dist = request.args[0] if request and request.kind == "sample" else None
    return isinstance(dist, Choice) and not all(map(shared.is_inert, dist.values))


class _Position:
    """Infers one generator's loop iterations from the offsets at which it pauses."""

    def __init__(self, generator: Any, caller: Address | None, outside: int) -> None:
        self.generator, self.caller = generator, caller
        self.outside = outside  # how many loops its callers are in
        self.offset = -1
        self.counts: list[tuple[range, int, int]] = []

    def move(self, code: CodeType, offset: int, seen: int, scored: int) -> Step:
        """`scored` stands in for `seen` at the start of an outermost loop.

        The first of `loops` is the whole function, which does not count as one.
        """
        around = [loop for loop in loops(code) if offset in loop]
        kept = [count for count, loop in zip(self.counts, around) if count[0] == loop]
        if offset <= self.offset:
            loop, before, iteration = kept.pop()
            kept.append((loop, before, iteration + 1))
        for loop in around[len(kept) :]:
            kept.append((loop, seen or scored if len(kept) == 1 and not self.outside else seen, 0))
        self.counts = kept
        self.offset = offset
        return (
            *(part for loop, *rest in self.counts for part in (loop.start + 1, *rest)),
            offset + 1,
        )


class Replay:
    """An Execution. Its stations are its scores."""

    UNREPEATABLE = (
        "the model did something else here when it was run again on the same choices. "
        "Draw all randomness with sample(), and keep no state between runs."
    )

    def __init__(self, start: Any, setting: Setting, replies: Reply | None = None) -> None:
        self._start = start  # makes the Model afresh for each re-run
        self._setting = setting
        self._replies = replies
        self._live: _Generators | None = None
        self._request: Request | None = None  # the effect at which the run is paused
        self._owes_wait = False
        self.digest = 0  # of the numbers in the latest effect, or in the result
        self.done = False
        self.result: Any = None
        self.sent: Any = None
        self.address = Address(None, ())
        self.station: Station | None = None
        self.line = Line("", 0)

    @property
    def place(self) -> Address:
        return self.address

    def fork(self) -> "Replay":
        """The twin takes over the live generators, since it is the likelier to be run next."""
        twin = Replay.__new__(Replay)
        twin.__dict__.update(self.__dict__)
        twin._log_reply()
        if _offers_own_objects(self._request, self._setting.shared):
            twin._live = None  # it would change what this run's next twin is to choose from
        else:
            self._live = None
            if self._request and twin._replies:
                self.sent = twin._replies.value  # the twin may change the value itself
        return twin

    def _log_reply(self) -> None:
        if request := self._request:
            value = stored(request.args[0], self.sent, self._setting.shared)
            self._replies = Reply(self._replies, value, self.digest)
            self._request = None

    def run(self, handler: Handler) -> None:
        handler.stopped = False
        if handler.aligned and self._owes_wait:
            self._wait()
            return
        self._log_reply()
        if self._live is None:
            self._live, self.sent = self._rerun(handler.aligned)
        live = self._live
        while (request := live.resume(self.sent)) is not None:
            self._request, self.line, self.digest = request, live.line, _fingerprint(request)
            try:
                self.sent = getattr(handler, request.kind)(*request.args, **request.kwargs)
            except ModelError as error:
                error.line = self.line
                raise
            self.address, self.station = live.address, None
            self._owes_wait = request.kind in SCORES
            if handler.stopped:
                return
            if handler.aligned and self._owes_wait:
                self._wait()
                return
            self._log_reply()
        self.done, self.result, self.station, self._live = True, live.result, None, None
        self.digest = _fingerprint(Request("return", (self.result,), {}))

    def _wait(self) -> None:
        self.station, self._owes_wait = Station(self.address.caller, self.address.step), False

    def _rerun(self, aligned: bool) -> "tuple[_Generators, Any]":
        live, sent = _Generators(self._start(), self._setting, aligned), None
        replies, reply = [], self._replies
        while reply:
            replies.append(reply)
            reply = reply.earlier
        for reply in reversed(replies):
            request = live.resume(sent)
            if request is None or reply.fingerprint not in (None, _fingerprint(request)):
                raise ModelError(self.UNREPEATABLE, live.line)
            sent = _restored(request, reply.value, self._setting.shared)
        return live, sent


class _Generators:
    """The generators of a model and of the sub-models that it is waiting for."""

    def __init__(self, m: Model[Any, Any], setting: Setting, aligned: bool) -> None:
        self.stack: list[Generator[Any, Any, Any]] = []
        self.context = contextvars.copy_context()  # so that a `with` affects only its own run
        self.stack.append(generator_of(m))
        self.unrun: list[Effect[Any, Any]] = unused.take()
        self.positions: list[list[_Position]] = [[]]
        self.callers: list[tuple[Address | None, int]] = [(None, 0)]
        self.setting = setting
        self.steps = self.seen = self.loops = 0
        # With no `observe`, the scores directly in outermost loops are taken to be the data's.
        # Only for stations: a kernel could reuse fewer choices if their sites held this count.
        self.scored, self.scores_data = 0, aligned and observe not in setting.shared
        self.result: Any = None
        self.address = Address(None, ())
        self.line = m.line or Line("", 0)

    def __del__(self) -> None:
        # An abandoned run's `finally` clauses are no part of the model, and may even yield.
        outer = unused.take()
        for generator in reversed(self.stack):
            for _ in range(_MOST_CLOSES):
                with suppress(Exception):
                    self.context.run(generator.close)
                    break
        unused.effects[:] = outer

    def resume(self, sent: Any) -> Request | None:
        """The next effect, or None if the model has returned."""
        unused.effects += self.unrun
        request = self.context.run(self._resume, sent)
        if request is None:
            unused.check()
        self.unrun = unused.take()
        return request

    def _resume(self, sent: Any) -> Request | None:
        error: Exception | None = None
        while self.stack:
            generator = self.stack[-1]
            try:
                request = generator.throw(error) if error else generator.send(sent)
            except StopIteration as stop:
                sent, error = stop.value, None
                self._pop()
                if not self.stack or discards_result(self._frames()[-1]):
                    code = generator.gi_code  # type: ignore[attr-defined]
                    check_result(sent, Line(code.co_filename, code.co_firstlineno))
                continue
            except Exception as raised:
                self._pop()
                if not self.stack or isinstance(raised, ModelError):
                    raise
                error = raised  # a caller may catch it
                continue
            sent = error = None
            self._locate()
            if type(request) is Request:
                self.steps += 1
                self.seen += request.kind == "observe"
                self.scored += self.scores_data and self.loops == 1 and request.kind in SCORES
            elif type(request) is not Enter:
                unused.take()
                raise not_an_effect(request, self.line)
            if max(self.steps, len(self.stack) * STEPS_PER_CALL) > self.setting.max_steps:
                raise too_many_steps(self.setting.max_steps, self.line)
            if type(request) is Request:
                return request
            try:
                self.stack.append(generator_of(request.model))
            except Exception as raised:
                error = raised
                continue
            self.positions.append([])
            self.callers.append((self.address, self.loops))
        self.result = sent
        return None

    def _pop(self) -> None:
        del self.stack[-1], self.positions[-1], self.callers[-1]

    def _chain(self) -> Iterator[Any]:
        """The innermost model's generator, and the plain generators that it delegates to."""
        generator: Any = self.stack[-1]
        while inspect.isgenerator(generator):
            if generator is self.stack[-1] or not is_library(generator.gi_code.co_filename):
                yield generator
            generator = generator.gi_yieldfrom

    def _frames(self) -> list[FrameType]:
        return [generator.gi_frame for generator in self._chain()]

    def _locate(self) -> None:
        chain, positions = list(self._chain()), self.positions[-1]
        # The deepest generator that was already running has moved on; those below it are new.
        known = sum(
            position.generator is generator for position, generator in zip(positions, chain)
        )
        del positions[known:]
        address, self.loops = self.callers[-1]
        for level in range(max(known - 1, 0), len(chain)):
            if level == len(positions):
                positions.append(_Position(chain[level], address, self.loops))
            frame = chain[level].gi_frame
            step = positions[level].move(frame.f_code, frame.f_lasti, self.seen, self.scored)
            self.loops = positions[level].outside + len(positions[level].counts) - 1
            address = Address(positions[level].caller, step)
        assert address
        self.address = address
        if not is_library(frame.f_code.co_filename):
            self.line = Line(frame.f_code.co_filename, frame.f_lineno)
