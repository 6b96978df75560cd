"""Drive a model from outside: resume it to its next message, send it a value, or fork it."""

import copy
from typing import Any, Generic, Literal, TypeAlias, TypeVar, final

import attrs

from ppl.dist.base import Dist
from ppl.errors import Line, ModelError
from ppl.lang import guards
from ppl.lang import messages as inner
from ppl.lang.addresses import Address
from ppl.lang.effects import unused
from ppl.lang.execution import MAX_STEPS, Execution
from ppl.lang.forking import snapshot
from ppl.lang.lending import lent
from ppl.lang.lowering.source import NeedsReplay
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared, own_effects
from ppl.lang.records import Records, in_order
from ppl.lang.replay import Reply, stored
from ppl.numerics.streams import Stream
from ppl.numerics.weights import Weight, log_of

__all__ = ["Address", "Done", "Message", "Observe", "Run", "Sample", "Stream"]

A = TypeVar("A")


@final
@attrs.frozen
class Sample:
    """The run waits for a value of `dist`. Using the model's `proposal` is up to the controller."""

    address: Address
    dist: Dist[Any]
    name: str | None
    proposal: Dist[Any] | None


@final
@attrs.frozen
class Observe:
    """The run's weight is multiplied by `weight`, the density of `value` under `dist`.

    `score`, `factor` and `condition` are reported in the same way, with no `dist` or `value`.
    """

    address: Address
    dist: Dist[Any] | None
    value: Any
    name: str | None
    weight: Weight

    @property
    def log_weight(self) -> float:
        return log_of(self.weight)


@final
@attrs.frozen
class Done(Generic[A]):
    """The run has returned `value`."""

    value: A


Message: TypeAlias = Sample | Observe | Done[A]


@final
class Run(Generic[A]):
    """One run of a model, paused before its first effect.

    With "auto", a run that cannot be lowered or copied goes on by replay, with other addresses.
    """

    def __init__(
        self,
        m: Model[A, Any],
        *,
        backend: Literal["auto", "python", "replay"] = "auto",
        max_steps: int = MAX_STEPS,
    ) -> None:
        if backend not in ("auto", "python", "replay"):
            raise ValueError(f'a Run\'s backend is "auto", "python" or "replay", not {backend!r}.')
        self._prepared, self._backend = Prepared(m, max_steps), backend
        self._shared = self._prepared.setting.shared
        self._watches = guards.argument_watches([self._prepared.model])
        self._execution: Execution | None = None
        self._is_forked = False  # so the execution is another's too, and is copied before it moves
        self._message: Message[A] | None = None  # the last one, until it is answered
        self._sent: tuple[Any, Any] | None = None  # a distribution, and the answer to it
        self._replies: Reply | None = None
        self._records: Records = None

    @property
    def records(self) -> list[tuple[str, Any]]:
        """The name and value of each named site so far, in order."""
        return [(name, value) for name, value, _ in in_order(self._records)]

    def resume(self) -> Message[A]:
        """Run on to the next message. A run that is done repeats its `Done`."""
        match self._message:
            case Done():
                return self._message
            case Sample():
                raise ModelError("this run waits for a value. Call send(value) before resume().")
            case Observe(weight=weight) if not weight:
                raise ModelError(
                    f"this run ended at {self._line}, where its weight became zero. "
                    "Stop resuming a run when an Observe's log_weight is -inf."
                )
        with own_effects():
            while isinstance(found := self._advance(), inner.Record):
                self._reply(None, found.name, found.value)
        self._message = self._published(found)
        return self._message

    def send(self, value: Any) -> None:
        """Answer the `Sample` at which the run waits."""
        message = self._message
        if not isinstance(message, Sample):
            raise ModelError(
                "this run is not waiting for a value. Call send() once after resume() gives a "
                "Sample; an Observe needs no answer."
            )
        self._reply(stored(message.dist, value, self._shared), message.name, value)
        self._message, self._sent = None, (message.dist, lent(message.dist, value))

    def fork(self) -> "Run[A]":
        """An independent run that is paused at the same point."""
        self._is_forked = True
        return copy.copy(self)

    def _reply(self, reply: Any, name: str | None, value: Any) -> None:
        self._replies = Reply(self._replies, reply)
        if name is not None:
            self._records = name, snapshot(value, self._shared), self._records

    def _advance(self) -> inner.Message:
        messenger = inner.Messenger(self._shared)
        try:
            self._execution = self._own_execution()
            return messenger.next(self._execution)
        except NeedsReplay as error:
            if self._backend == "python":
                raise ModelError(f'{error.problem} Or use backend="replay".', error.line) from None
            unused.take()  # the re-run makes them again
            self._execution = self._prepared.replay(self._replies)
            return messenger.next(self._execution)

    def _own_execution(self) -> Execution:
        execution, is_forked, sent = self._execution, self._is_forked, self._sent
        self._is_forked, self._sent = False, None
        if execution is None:
            return (
                self._prepared.replay if self._backend == "replay" else self._prepared.machine
            )()
        execution.sent = sent and lent(*sent)  # a fork may have the same answer to give
        return execution.fork() if is_forked else execution

    def _published(self, found: inner.Message) -> Message[A]:
        assert self._execution
        address = self._execution.address
        match found:
            case inner.Sample(dist, name, proposal):
                return Sample(address, dist, name, proposal)
            case inner.Observe(weight, dist, value, name):
                self._reply(None, name, value)
                return Observe(address, dist, value, name, weight)
            case inner.Weigh(weight):
                self._reply(None, None, None)
                return Observe(address, None, None, None, weight)
        for watch in self._watches:
            if watch.changed():
                watch.restore()
                raise ModelError(watch.problem, self._prepared.model.line)
        return Done(self._execution.result)

    @property
    def _line(self) -> Line | None:
        return self._execution.line if self._execution else None
