"""Spare a fork the long values that nothing can change: old history, and data that is only read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ppl.lang.forking import Copier
from ppl.lang.history import History
from ppl.lang.sharing import ATOMS, Inert, Shared

_WORTH_SETTLING = 16


class Settled(list[Any], Inert):
    """A list that nothing can change any more."""

    __slots__ = ()


class SettledTuple(tuple[Any, ...], Inert):
    """A tuple that is known to hold nothing that can change."""

    __slots__ = ()


def is_long(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.size > _WORTH_SETTLING
    return type(value) in (list, tuple) and len(value) > _WORTH_SETTLING


def settled(value: Any, copier: Copier) -> Any:
    """For a value that is only read: a version to share, if the fork has not met it elsewhere."""
    is_inert = copier.shared.is_inert
    if id(value) in copier.copies or value in copier.shared:
        return value
    if type(value) is not np.ndarray:
        kind = Settled if type(value) is list else SettledTuple
        return kind(value) if all(map(is_inert, value)) else value
    # The rows of a matrix are views, through which it could be changed.
    flat = value.ndim == 1 and value.dtype.kind in "biufc"
    if flat and not is_inert(value) and id(value.base) not in copier.copies:
        value = value.copy()
        value.flags.writeable = False
    return value


def seal(histories: Sequence[History], copier: Copier, uncopied: Sequence[Any] | None) -> None:
    """Seal the old items that nothing else in the particle refers to.

    That is what `copier` has met, and `uncopied`. If that is None, anything may be referred to.
    """
    shared, mutable = copier.shared, {}
    for history in histories:
        if old := [] if history.escaped else history.tail[: -history.kept_open]:
            if ATOMS.issuperset(map(type, old)) or all(map(shared.is_inert, old)):
                history.seal(len(old), inert=True)
            elif uncopied is not None:
                mutable[history] = _reached(old, shared)
    if not mutable:
        return
    for history in histories:
        copier(history.tail[-history.kept_open :] if history in mutable else history.tail)
    parts = [copier, _reached(uncopied or (), shared), *mutable.values()]
    holders = Counter(key for part in parts for key in part.copies)
    for history, old_part in mutable.items():
        if all(holders[key] == 1 for key in old_part.copies):
            history.seal(len(history.tail) - history.kept_open, inert=False)


def _reached(values: Iterable[Any], shared: Shared) -> Copier:
    probe = Copier(shared)
    for value in values:
        probe(value)
    return probe
