"""Whether two paused machines agree on all that matters to their future. In doubt, they do not."""

import functools
import math
import operator
from collections.abc import Iterator
from fractions import Fraction
from types import CellType, FunctionType
from typing import Any

import attrs
import numpy as np

from ppl.dist.base import Family
from ppl.errors import Line
from ppl.lang.history import History
from ppl.lang.loops import Window
from ppl.lang.lowering.relevance import UNREAD, look_back, result_of_call
from ppl.lang.machine import Frame, Machine
from ppl.lang.sharing import Shared, is_users_class

_BY_EQUALITY = {int, bool, str, Fraction, range, np.int64, np.bool_}
_DEEPEST_CALL = 200  # beyond it, looking for a match costs more than it saves


def same_future(first: Machine, second: Machine, pending: Any, other_pending: Any) -> bool:
    """For machines at one address, each with the distributions that it waits for."""
    same = _Comparison(first.setting.shared)
    try:
        if first.caller is None:
            return same.items(pending, other_pending) and same.frames(first, second, UNREAD)
        assert first.caller.address
        if first.caller.address.depth > _DEEPEST_CALL or not same.items(pending, other_pending):
            return False
        result = UNREAD
        for mine, theirs in reversed(list(zip(first.frames(), second.frames()))):
            if not same.frames(mine, theirs, result):
                return False
            result = result_of_call(mine.segments.lowered, result, mine.label - 1)
    except RecursionError:
        return False
    return True


def differing_variables(first: Machine, second: Machine) -> Iterator[tuple[str, Line]]:
    """Those that `same_future` stumbles on, each with the line at which its function stands."""
    same, result = _Comparison(first.setting.shared), UNREAD
    for mine, theirs in reversed(list(zip(first.frames(), second.frames()))):
        lowered = mine.segments.lowered
        if mine.segments is theirs.segments:
            for name in same.differences(mine, theirs, result):
                yield name, lowered.line(mine.label - 1)
        result = result_of_call(lowered, result, mine.label - 1)


class _Comparison:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._partners: dict[int, Any] = {}
        """Aliases must match too, so each object that can change has one counterpart."""

    def frames(self, first: Frame | Machine, second: Frame | Machine, result: int) -> bool:
        segments = first.segments
        if segments is not second.segments or not self(first.function, second.function):
            return False
        return next(self.differences(first, second, result), None) is None

    def differences(
        self, first: Frame | Machine, second: Frame | Machine, result: int
    ) -> Iterator[str]:
        segments = first.segments
        depths = look_back(segments.lowered, result)
        for name, mine, theirs in zip(segments.saved[first.label], first.values, second.values):
            depth = depths.get(name)
            if depth == 0 or mine is theirs:
                continue
            if depth and type(mine) is History is type(theirs):
                mine, theirs = _end(mine, depth), _end(theirs, depth)
            if not self(mine, theirs):
                yield name

    def items(self, first: Any, second: Any) -> bool:
        for mine, theirs in zip(first, second):
            if mine is not theirs and not self(mine, theirs):
                return False
        return len(first) == len(second)

    def __call__(self, first: Any, second: Any) -> bool:
        if first is second:  # a fork shares only what cannot change
            return True
        kind = type(first)
        if kind is not type(second):
            return False
        if kind is float or kind is np.float64:
            return bool(first == second and (first or math.copysign(1, first * second) > 0))
        if kind in _BY_EQUALITY:
            return bool(first == second)
        if kind is tuple:
            return self.items(first, second)
        if isinstance(first, Family):
            family: Any = kind
            fields = _fields_of(family)
            return self(fields(first), fields(second))
        if kind is Window:
            return bool(first.data is second.data and first.positions == second.positions)
        if first in self._shared or second in self._shared:
            return False
        partners = self._partners
        if id(first) in partners or id(second) in partners:
            return partners.get(id(first)) is second
        partners[id(first)], partners[id(second)] = second, first
        return self._same_contents(first, second)

    def _same_contents(self, first: Any, second: Any) -> bool:
        kind = type(first)
        if kind is list or (issubclass(kind, tuple) and not hasattr(first, "__dict__")):
            return self.items(first, second)
        if kind is dict:
            return self.items(tuple(first.items()), tuple(second.items()))
        if kind is np.ndarray:
            return self._same_arrays(first, second)
        if kind is History:
            return first.sealed is second.sealed and self.items(first.tail, second.tail)
        if kind is FunctionType:
            return first.__code__ is second.__code__ and self(_held(first), _held(second))
        if kind is CellType:
            return self(_contents(first), _contents(second))
        if kind.__base__ is not object or not is_users_class(kind):
            return False
        if attrs.has(kind) and not hasattr(first, "__dict__"):
            return self(attrs.astuple(first, recurse=False), attrs.astuple(second, recurse=False))
        return not hasattr(kind, "__slots__") and self(vars(first), vars(second))

    def _same_arrays(self, first: Any, second: Any) -> bool:
        if (first.shape, first.dtype) != (second.shape, second.dtype) or first.dtype.hasobject:
            return False
        if first.base is not None or second.base is not None:
            if not self(first.base, second.base) or first.strides != second.strides:
                return False
            starts = (
                view.ctypes.data - np.asarray(view.base).ctypes.data for view in (first, second)
            )
            return len(set(starts)) == 1
        return bool(first.tobytes() == second.tobytes())


@functools.cache
def _fields_of(family: Any) -> Any:
    """Only the parameters, since they decide the other fields."""
    return operator.attrgetter(*(field.name for field in attrs.fields(family) if field.init))


def _end(history: History, depth: int) -> tuple[Any, ...]:
    return len(history), *(history[-back] for back in range(1, min(depth, len(history)) + 1))


def _held(function: FunctionType) -> tuple[Any, ...]:
    return function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function)


def _contents(cell: CellType) -> tuple[Any, ...]:
    try:
        return (cell.cell_contents,)
    except ValueError:
        return ()
