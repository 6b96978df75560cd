"""Give a model its meaning in any representation."""

from typing import Any, Generic, NamedTuple, TypeVar

import attrs

from ppl.errors import Line, blaming
from ppl.lang.effects import unused
from ppl.lang.execution import Execution
from ppl.lang.forking import snapshot
from ppl.lang.lowering.source import NeedsReplay
from ppl.lang.messages import Done, Message, Messenger, Observe, Record, Sample, Wait, Weigh
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared, own_effects
from ppl.lang.records import Records
from ppl.lang.replay import Reply, stored
from ppl.numerics.weights import Weight
from ppl.stack.kinds import K
from ppl.stack.representation import InferenceRepresentation

A = TypeVar("A")
T = TypeVar("T", bound=InferenceRepresentation)


@attrs.frozen(eq=False)
class Outcome(Generic[A]):
    """A finished run. Those with the same `last_score` object were one particle at that score."""

    value: A
    records: Records
    last_score: object


class _State(NamedTuple):
    run: Execution
    replies: Reply | None = None
    records: Records = None
    last_score: object = None


def interpret(m: Model[A, Any], representation: T) -> K[T, A]:
    """The computation that performs the model's effects in `representation`."""
    outcomes: K[T, Outcome[A]] = Interpreter(Prepared(m), representation).outcomes()
    return representation.map(outcomes, lambda outcome: outcome.value)


@attrs.define
class Interpreter(Generic[T]):
    """Each continuation forks the paused run, since a representation may call it many times."""

    prepared: Prepared
    representation: T
    replay: bool = False
    fall_back: bool = True
    """Whether to go on by replay where the lowered model cannot."""
    extinction: Line | None = None

    def outcomes(self) -> K[T, Outcome[Any]]:
        self._check_repeatable()
        start = self.representation.pure(None)
        return self.representation.bind(start, lambda _: self._resume(None))

    def _check_repeatable(self) -> None:
        if self.representation.is_exact:
            with self.prepared.guarded(repeatable=True):
                self.prepared.check_repeatable()

    def _advance(self, state: _State | None, sent: Any) -> tuple[Execution, Message]:
        messenger = Messenger(self.prepared.setting.shared, _is_aligned(self.representation))
        try:
            if state is None:
                run: Execution = self.prepared.replay() if self.replay else self.prepared.machine()
            else:
                state.run.sent = sent
                run = state.run.fork()
            return run, messenger.next(run)
        except NeedsReplay:
            if not self.fall_back:
                raise
            unused.take()  # the re-run makes them again
            self.replay = True
            run = self.prepared.replay(state and state.replies)
            return run, messenger.next(run)

    def _resume(self, state: _State | None, sent: Any = None) -> K[T, Outcome[Any]]:
        representation = self.representation
        with own_effects():
            run, message = self._advance(state, sent)
        now = state._replace(run=run) if state else _State(run)
        match message:
            case Done(value):
                return representation.pure(Outcome(value, now.records, now.last_score))
            case Wait(station):
                return self._then(representation.meet(station), now)
            case Sample():
                with blaming(run.line):
                    draw = representation.draw_at(message.proposal or message.dist, run.address)
                return representation.bind(draw, lambda value: self._drawn(message, value, now))
        now = now._replace(replies=Reply(now.replies, None))
        if isinstance(message, Record | Observe) and message.name is not None:
            now = now._replace(records=(message.name, message.value, now.records))
        if not isinstance(message, Weigh):
            return self._then(representation.pure(None), now)
        with blaming(run.line):
            scored = representation.score(message.weight)
        return self._weighed(scored, message.weight, now)

    def _drawn(self, message: Sample, value: Any, state: _State) -> K[T, Outcome[Any]]:
        shared = self.prepared.setting.shared
        state = state._replace(replies=Reply(state.replies, stored(message.dist, value, shared)))
        if message.name is not None:
            state = state._replace(records=(message.name, snapshot(value, shared), state.records))
        if message.proposal is None:
            return self._resume(state, value)
        with blaming(state.run.line):
            weight = message.correction(value)
            weighed = self.representation.weigh(weight)
        return self._weighed(weighed, weight, state, value)

    def _weighed(
        self, effect: K[T, None], weight: Weight, state: _State, sent: Any = None
    ) -> K[T, Outcome[Any]]:
        if not weight:
            self.extinction = state.run.line
            return self.representation.fail()
        return self._then(effect, state._replace(last_score=object()), sent)

    def _then(self, effect: K[T, None], state: _State, sent: Any = None) -> K[T, Outcome[Any]]:
        return self.representation.bind(effect, lambda _: self._resume(state, sent))


def _is_aligned(representation: object) -> bool:
    """Whether any layer of the stack pauses at stations."""
    while hasattr(representation, "inner"):
        if getattr(representation, "aligned", False):
            return True
        representation = representation.inner
    return False
