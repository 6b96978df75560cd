"""Copy what a particle owns, keeping every alias, and share the rest."""

import copyreg
import gc
import warnings
from collections.abc import Iterator
from types import CellType, FunctionType
from typing import Any

import numpy as np

from ppl.lang.data import Tape
from ppl.lang.history import KEPT_OPEN, History
from ppl.lang.sharing import ATOMS, Inert, Shared, walk

_DICT_ITERATORS = {
    type(way(getattr({}, view)()))
    for view in ("keys", "values", "items")
    for way in (iter, reversed)
}


class Uncopyable(Exception):
    def __init__(self, value: object) -> None:
        super().__init__(f"a {type(value).__name__} object")


class Settled(list[Any], Inert):
    """A list that nothing can change any more."""

    __slots__ = ()


class Copier:
    """One fork's copy. `copy.deepcopy` would share closures' cells and part views from arrays."""

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.copies: dict[int, Any] = {}
        self._originals: list[Any] = []  # an id is unique only while its object lives

    def _remember(self, value: Any, copy: Any) -> Any:
        self.copies[id(value)] = copy
        self._originals.append(value)
        return copy

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if kind in ATOMS:
            return value
        if id(value) in self.copies:
            return self.copies[id(value)]
        if self.shared.is_inert(value) or kind is Tape:
            return value
        if kind is list:
            copy = self._remember(value, [])
            copy += value if ATOMS.issuperset(map(type, value)) else map(self, value)
            return copy
        if kind is dict:
            copy = self._remember(value, {})
            copy.update(zip(map(self, value), map(self, value.values())))
            return copy
        if kind is tuple:
            items = tuple(map(self, value))
            return self.copies.get(id(value)) or self._remember(value, items)
        if kind is np.ndarray:
            return self._array(value)
        if kind is FunctionType:
            return self._function(value)
        if kind is CellType:
            copy = self._remember(value, CellType())
            for contents in gc.get_referents(value):  # none if the variable has no value yet
                copy.cell_contents = self(contents)
            return copy
        return self._object(value)

    def _array(self, array: np.ndarray[Any, Any]) -> Any:
        base = array.base
        if not isinstance(base, np.ndarray):
            copy = self._remember(array, array.copy(order="K"))
            if array.dtype == object:
                for index in np.ndindex(array.shape):
                    copy[index] = self(array[index])
            return copy
        if (owner := self(base)) is base:
            return array
        if array.dtype.hasobject or type(owner) is not np.ndarray or owner.strides != base.strides:
            raise Uncopyable(array)
        offset = array.ctypes.data - base.ctypes.data
        view = np.ndarray(array.shape, array.dtype, owner.ravel(order="K"), offset, array.strides)
        view.flags.writeable = array.flags.writeable
        return self._remember(array, view)

    def _function(self, function: FunctionType) -> Any:
        if "<locals>" not in function.__qualname__ and "<lambda>" not in function.__qualname__:
            return function
        cells = function.__closure__ or ()
        # A closure may hold itself, so its cells exist before it does and are filled after.
        fresh = [c for c in cells if id(c) not in self.copies and c not in self.shared]
        for cell in fresh:
            self._remember(cell, CellType())
        closure = tuple(map(self, cells))
        copy = FunctionType(
            function.__code__, function.__globals__, function.__name__, None, closure
        )
        self._remember(function, copy)
        for cell in fresh:
            for contents in gc.get_referents(cell):
                self(cell).cell_contents = self(contents)
        copy.__qualname__ = function.__qualname__
        copy.__defaults__ = self(function.__defaults__)
        copy.__kwdefaults__ = self(function.__kwdefaults__)
        copy.__dict__.update({name: self(item) for name, item in function.__dict__.items()})
        return copy

    def _object(self, value: Any) -> Any:
        """By the pickle protocol, as `copy.deepcopy` does."""
        # Their recipes are snapshots, which would miss later changes to the particle's own dict.
        if type(value) in _DICT_ITERATORS and any(
            type(held) is dict and held not in self.shared for held in gc.get_referents(value)
        ):
            raise Uncopyable(value)
        recipe = _recipe(value)
        if isinstance(recipe, str):
            if "<locals>" in getattr(value, "__qualname__", ""):
                raise Uncopyable(value)
            return value
        padded: list[Any] = [*recipe, None, None, None]
        make, args, state, items, entries = padded[:5]
        args = [self(argument) for argument in args]
        if id(value) in self.copies:
            return self.copies[id(value)]
        copy = self._remember(value, make(*args))
        if state is not None:
            _set_state(copy, self(state))
        for item in items or ():
            copy.append(self(item))
        for key, item in entries or ():
            copy[self(key)] = self(item)
        return copy

    def settle(self, value: Any) -> Any:
        """For a value that is only read, and that nothing else refers to: a version to share."""
        if id(value) in self.copies or self.shared.is_inert(value):
            return value
        if type(value) is list and all(map(self.shared.is_inert, value)):
            return Settled(value)
        if (
            type(value) is np.ndarray
            and value.ndim == 1
            and value.dtype != object
            and id(value.base) not in self.copies
        ):
            value = value.copy()
            value.flags.writeable = False
        return value

    def histories(self, histories: list[History], uncopied: list[Any]) -> Iterator[History]:
        """Copy these last: what nothing else in the particle refers to is sealed and shared."""
        is_inert = self.shared.is_inert
        for history in histories:
            old = [] if history.escaped else history.tail[:-KEPT_OPEN]
            inert = ATOMS.issuperset(map(type, old)) or all(map(is_inert, old))
            if not inert:
                others = [h.tail for h in histories if h is not history] + uncopied
                reached = {*self.copies, *map(id, walk([*others, history.tail[-KEPT_OPEN:]]))}
                if not all(self._is_private(part, reached) for part in walk(old)):
                    old = []
            if old:
                history.seal(len(old), inert)
            copy = History(self(history.tail), history.copier, history.sealed)
            copy.escaped = history.escaped
            yield copy

    def _is_private(self, part: Any, reached: set[int]) -> bool:
        # A sealed closure would be cut off from the particle's cells.
        return self.shared.is_inert(part) or not (id(part) in reached or callable(part))


def _recipe(value: Any) -> Any:
    reducer = copyreg.dispatch_table.get(type(value))
    try:
        if type(value).__module__ == "itertools":
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                return value.__reduce__()
        return reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        raise Uncopyable(value) from error


def _set_state(target: Any, state: Any) -> None:
    if hasattr(target, "__setstate__"):
        return target.__setstate__(state)  # type: ignore[no-any-return]
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    for name, item in {**(attributes or {}), **(slots or {})}.items():
        object.__setattr__(target, name, item)
    return None


def snapshot(value: Any, shared: Shared) -> Any:
    """The value as it is now, whatever the run goes on to do to it."""
    if type(value) in ATOMS:
        return value
    if type(value) is np.ndarray and value.dtype != object:
        return value if shared.is_inert(value) else value.copy()
    try:
        return Copier(shared)(value)
    except Uncopyable:
        return value
