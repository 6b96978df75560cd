"""A model made ready for inference: its arguments tidied, and its runs guarded."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ppl.dist.sites import as_dist
from ppl.errors import ModelError
from ppl.lang import guards
from ppl.lang.data import Cursor, Tape, is_one_shot, tidy
from ppl.lang.effects import unused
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
        return Setting(shared, self.max_steps, Loops(shared, self.max_steps))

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
        outer, unused.effects = unused.effects, []
        self._watches = guards.argument_watches([self.model])
        if repeatable:
            self._watches += guards.randomness_watches(self.setting.shared)
        try:
            yield
            unused.check()
        except Exception:
            # Either fault may have caused this exception, and explains it better.
            unused.check()
            self.check_unchanged()
            raise
        else:
            self.check_unchanged()
        finally:
            unused.effects = outer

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
            self._trial(self.replay(), Stream(seed))

    def check_repeatable(self) -> None:
        """Refuse a model that goes another way on the same choices, by re-running it."""
        for seed in range(_RUNS_TO_CHECK_REPEATS):
            first, second = (self._trial(self.replay(), Stream(seed)) for _ in range(2))
            for (line, one), (_, other) in zip(first, second):
                if one != other:
                    raise ModelError(Replay.UNREPEATABLE, line)

    def _trial(self, run: Replay, stream: Stream) -> list[tuple[Any, Any]]:
        """The start of one run from the prior, as the line and a digest of each effect."""
        messenger = Messenger(self.setting.shared)
        digests: list[tuple[Any, Any]] = []
        while len(digests) < _EFFECTS_IN_A_TRIAL:
            message = messenger.next(run)
            digests.append((run.line, run.digest))
            if run.done or (isinstance(message, Weigh) and not message.weight):
                break
            if isinstance(message, Sample):
                run.sent = as_dist(message.dist).sample(stream)
        return digests
