"""Copy what a particle owns, keeping every alias, and share the rest."""

import copyreg
import gc
import itertools
import sys
import warnings
from collections import OrderedDict
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from ppl.lang.data import Tape
from ppl.lang.sharing import ATOMS, Shared

_VIEWS = {type(getattr({}, view)()): view for view in ("keys", "values", "items")}
_WAYS: tuple[Callable[[Any], Any], ...] = (iter, reversed)
_DICT_ITERATORS = {
    type(way(getattr({}, view)())): (way, view) for view in _VIEWS.values() for way in _WAYS
}
_ORDERED_ITERATOR = type(iter(OrderedDict[Any, Any]()))


class Uncopyable(Exception):
    def __init__(self, value: object) -> None:
        super().__init__(f"a {type(value).__name__} object")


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
        if kind is MethodType:
            return MethodType(self(value.__func__), self(value.__self__))
        if kind in _VIEWS or kind in _DICT_ITERATORS:
            return self._remember(value, self._over_dict(value))
        if kind is CellType:
            copy = self._remember(value, CellType())
            for contents in gc.get_referents(value):  # none if the variable has no value yet
                copy.cell_contents = self(contents)
            return copy
        return quietly(self._object, value)

    def _array(self, array: np.ndarray[Any, Any]) -> Any:
        base = array.base
        if isinstance(hidden := getattr(base, "base", None), np.ndarray):  # as in `as_strided`
            if not isinstance(base, np.ndarray) and self.shared.is_inert(hidden):
                return array
            raise Uncopyable(array)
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
        # Not `__qualname__`, which `functools.wraps` takes from a function that may be global.
        made_in = function.__code__.co_qualname
        if ("<locals>" not in made_in and "<lambda>" not in made_in) or _is_global(function):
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

    def _over_dict(self, value: Any) -> Any:
        """A view or iterator. Pickling's snapshot would miss later changes to the dict."""
        owner = next((held for held in gc.get_referents(value) if isinstance(held, dict)), {})
        if type(value) in _VIEWS:
            return getattr(dict, _VIEWS[type(value)])(self(owner))
        way, view = _DICT_ITERATORS[type(value)]
        iterator = way(getattr(dict, view)(self(owner)))
        passed = len(owner) - value.__length_hint__()
        next(itertools.islice(iterator, passed, passed), None)
        return iterator

    def _object(self, value: Any) -> Any:
        """By the pickle protocol, as `copy.deepcopy` does."""
        is_view = type(value) is np.void and not self.shared.is_inert(value.base)
        if is_view or type(value) is _ORDERED_ITERATOR:
            raise Uncopyable(value)
        recipe = recipe_of(value)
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


def _is_global(function: FunctionType) -> bool:
    return getattr(sys.modules.get(function.__module__), function.__name__, None) is function


def quietly(use_recipe: Callable[[Any], Any], value: Any) -> Any:
    """Python 3.12 warns of copying an itertools object. From 3.14, these are Uncopyable."""
    if type(value).__module__ != "itertools":
        return use_recipe(value)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return use_recipe(value)


def recipe_of(value: Any) -> Any:
    """How the pickle protocol would rebuild the value."""
    reducer = copyreg.dispatch_table.get(type(value))
    try:
        return reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception as error:
        raise Uncopyable(value) from error


def _set_state(target: Any, state: Any) -> None:
    if hasattr(target, "__setstate__"):
        return target.__setstate__(state)  # type: ignore[no-any-return]
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    if attributes:
        vars(target).update(attributes)
    for name, item in (slots or {}).items():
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
    except (Uncopyable, RecursionError):
        return value
