"""Reuse the answers of `infer.exact` inside a model, until the outermost inference call ends."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple, TypeVar

from ppl.backends.exact.fingerprints import Fingerprints, Key, Opaque
from ppl.backends.exact.limits import Limits
from ppl.backends.exact.search import Answer
from ppl.backends.exact.solve import solve
from ppl.backends.sweeps.sweeper import Sweeper
from ppl.lang import guards
from ppl.lang.execution import Setting
from ppl.lang.forking import snapshot
from ppl.lang.machine import Machine
from ppl.lang.model import Model, checked_model
from ppl.lang.prepared import Prepared
from ppl.lang.replay import Replay
from ppl.lang.sharing import Shared, walk

R = TypeVar("R")
_MOST_ANSWERS = 100_000


def solve_once(
    m: Model[Any, Any], limits: Limits, backend: str, present: Callable[[Answer], R]
) -> R:
    """The model's answer, as `present` gives it."""
    setting = _outermost_setting()
    if setting is None:
        return present(solve(Prepared(m), limits, backend))
    if _Memo not in setting.memos:
        setting.memos[_Memo] = _Memo(setting.shared)
    memo: _Memo = setting.memos[_Memo]
    return memo.result(checked_model(m), limits, backend, present)


def _outermost_setting() -> Setting | None:
    """Read from the call stack, so that code that no model is running never sees a memo."""
    setting = None
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_code is Machine.run.__code__ or frame.f_code is Sweeper.advance.__code__:
            setting = frame.f_locals["self"].setting
        elif frame.f_code is Replay.run.__code__:
            setting = frame.f_locals["self"]._setting
        frame = frame.f_back
    return setting


class _Entry(NamedTuple):
    result: Callable[[], Any]
    inputs: list[guards.Watch]
    """On the globals that the model reads, which the outer model might change."""


class _Memo:
    def __init__(self, shared: Shared) -> None:
        self._shared, self._prints = shared, Fingerprints(shared)
        self._entries: dict[Key, _Entry] = {}
        self._checked: set[object] = set()

    def result(
        self, m: Model[Any, Any], limits: Limits, backend: str, present: Callable[[Answer], R]
    ) -> R:
        try:
            key = self._prints.of([m.function, m.args, m.kwargs]), limits, backend
        except Opaque:
            return present(solve(Prepared(m), limits, backend))
        own = self._prints.owned
        entry = self._entries.get(key)
        if entry and not any(watch.changed() for watch in entry.inputs):
            known: R = entry.result()
            return known
        prepared = Prepared(m)
        watches = guards.outer_watches(prepared.setting.shared, [v for _, v in own.values()])
        code = getattr(m.function, "__code__", None)
        is_new = code not in self._checked
        self._checked.add(code)
        answer = solve(prepared, limits, backend, check_repeats=is_new)
        values = [branch.value for branch in answer.table.branches]
        # An answer that holds the caller's own objects would be the wrong ones for the next.
        if any(id(part) in own for part in walk(values)):
            return present(answer)

        def afresh() -> R:
            """With copies of the values, which the caller may draw and then change."""
            copies = snapshot(values, self._shared)
            branches = [b._replace(value=v) for b, v in zip(answer.table.branches, copies)]
            return present(answer._replace(table=answer.table._replace(branches=branches)))

        first = afresh()
        constant = all(map(self._shared.is_inert, values))
        if len(self._entries) > _MOST_ANSWERS:
            self._entries.clear()
        # What the model itself changes, such as a log of its calls, is not an input.
        inputs = [watch for watch in watches if not watch.changed()]
        self._entries[key] = _Entry((lambda: first) if constant else afresh, inputs)
        return first
