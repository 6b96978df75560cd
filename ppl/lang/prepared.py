"""A model made ready for inference: its arguments tidied, and its runs guarded."""

import functools
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from ppl.errors import Line, ModelError
from ppl.lang import guards
from ppl.lang.data import Cursor, Tape, is_one_shot, tidy
from ppl.lang.effects import Effect, unused
from ppl.lang.execution import MAX_STEPS, Setting
from ppl.lang.loops import Loops
from ppl.lang.machine import Machine
from ppl.lang.messages import Messenger, Sample, Weigh
from ppl.lang.model import Model, checked_model
from ppl.lang.replay import Replay, Reply
from ppl.lang.sharing import Shared
from ppl.numerics.streams import Stream

_RUNS_TO_FIND_A_LINE = 200
_RUNS_TO_CHECK_REPEATS = 8
_EFFECTS_IN_A_TRIAL = 2_000
_EFFECTS_IN_ALL_TRIALS = _RUNS_TO_CHECK_REPEATS * _EFFECTS_IN_A_TRIAL


class Prepared:
    def __init__(self, m: Model[Any, Any], max_steps: int = MAX_STEPS) -> None:
        m = checked_model(m)
        if isinstance(max_steps, bool) or not isinstance(max_steps, int) or max_steps < 1:
            raise ModelError(f"max_steps must be a whole number, 1 or more, not {max_steps!r}.")
        # The tapes replace the iterators in the user's own Model, which must stay reusable.
        tapes = {id(a): Tape(a) for a in (*m.args, *m.kwargs.values()) if is_one_shot(a)}
        m.args = tuple(tapes.get(id(argument), argument) for argument in m.args)
        m.kwargs = {name: tapes.get(id(argument), argument) for name, argument in m.kwargs.items()}
        self.model: Model[Any, Any] = tidy(m)
        self.max_steps = max_steps
        self._arguments = (*self.model.args, *self.model.kwargs.values())
        self._has_tapes = any(type(argument) is Tape for argument in self._arguments)
        self._watches: list[guards.Watch] = []

    @functools.cached_property
    def setting(self) -> Setting:
        shared = Shared([self.model])
        guards.check_sharing(shared, self.model.line)
        return Setting(shared, self.max_steps, Loops(shared, self.max_steps, self._arguments))

    def _fresh(self) -> Model[Any, Any]:
        m = self.model
        if not self._has_tapes:
            return m
        cursors = {id(tape): Cursor(tape) for tape in self._arguments if type(tape) is Tape}
        args = tuple(cursors.get(id(argument), argument) for argument in m.args)
        return Model(m.function, args, {k: cursors.get(id(v), v) for k, v in m.kwargs.items()})

    def machine(self) -> Machine:
        """A new run of the lowered model. This, running it and forking it may raise NeedsReplay."""
        return Machine(self._fresh(), self.setting)

    def replay(self, replies: Reply | None = None) -> Replay:
        return Replay(self._fresh, self.setting, replies)

    @contextmanager
    def guarded(self, repeatable: bool) -> Iterator[None]:
        """Check the runs made inside. If they must be `repeatable`, refuse hidden randomness."""
        shared = self.setting.shared
        outside = guards.outer_watches(shared, [self.model])
        self._watches = guards.argument_watches([self.model])
        if repeatable:
            self._watches += guards.randomness_watches(shared)
        try:
            with own_effects():
                yield
        except Exception:
            self.check_unchanged()  # a change may have caused this exception
            raise
        self.check_unchanged()
        if changed := [watch for watch in outside if watch.changed()]:
            with own_effects():
                self._check_isolated(changed)

    def _check_isolated(self, changed: list[guards.Watch]) -> None:
        """Allow a counter or a cache outside the model, but not state that runs depend on."""
        shared = self.setting.shared
        after = guards.outer_watches(shared, [self.model])
        randomness = guards.randomness_watches(shared)
        try:
            for watch in changed:
                watch.restore()
            if self._first_difference(interleaved=True) and not any(
                w.changed() for w in randomness
            ):
                line = guards.first_line_that_changes(changed[0], self._try_runs)
                raise ModelError(changed[0].problem, line or self.model.line)
        finally:
            for watch in after:
                if watch.changed():
                    watch.restore()

    def check_unchanged(self) -> None:
        changed = [watch for watch in self._watches if watch.changed()]
        if changed:
            for watch in changed:
                watch.restore()
            line = guards.first_line_that_changes(changed[0], self._try_runs)
            for watch in self._watches:
                if watch.changed():
                    watch.restore()
            raise ModelError(changed[0].problem, line or self.model.line) from None

    def _try_runs(self) -> None:
        for seed in range(_RUNS_TO_FIND_A_LINE):
            deque(self._trial(seed), maxlen=0)

    def check_repeatable(self, effects: int = _EFFECTS_IN_ALL_TRIALS) -> None:
        """Refuse a model that goes another way on the same choices, by re-running it."""
        if line := self._first_difference(interleaved=False, effects=effects):
            raise ModelError(Replay.UNREPEATABLE, line)

    def _first_difference(
        self, interleaved: bool, effects: int = _EFFECTS_IN_ALL_TRIALS
    ) -> Line | None:
        """Where a run differs from its repeat. If `interleaved`, another runs at its scores."""
        for seed in range(_RUNS_TO_CHECK_REPEATS):
            first, repeat = list(islice(self._trial(seed), effects)), self._trial(seed)
            effects -= len(first)
            other = self._trial(seed + 1) if interleaved else iter(())
            for (line, digest, scored), (_, again, _) in zip(first, repeat):
                if digest != again:
                    return line
                if scored:
                    next((step for step in other if step[2]), None)
        return None

    def _trial(self, seed: int) -> Iterator[tuple[Line, int, bool]]:
        """The start of a run from the prior: each effect's line and digest, and if it scores."""
        run, stream, messenger = self.replay(), Stream(seed), Messenger(self.setting.shared)
        for _ in range(_EFFECTS_IN_A_TRIAL):
            message = messenger.next(run)
            yield run.line, run.digest, isinstance(message, Weigh)
            if run.done or (isinstance(message, Weigh) and not message.weight):
                return
            if isinstance(message, Sample):
                run.sent = (message.proposal or message.dist).sample(stream)


@contextmanager
def own_effects() -> Iterator[None]:
    """Keep the unused effects of the runs made inside apart from any made before."""
    outer = unused.take()
    try:
        yield
    except Exception as error:
        if isinstance(error, TypeError) or Effect.__name__ in str(error):
            unused.check()  # an effect used as if it were its result explains the error better
        raise
    finally:
        unused.effects[:] = outer
