"""What belongs to no particle: the arguments, the globals, and all that they hold."""

import datetime
import enum
import functools
import gc
import inspect
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from types import (
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from ppl.dist.base import Dist
from ppl.errors import PACKAGE, is_library
from ppl.lang.bytecode import global_names, nested_code
from ppl.lang.model import Model, body_of
from ppl.numerics.weights import LogFloat

ATOMS = {
    *(float, int, bool, str, bytes, complex, type(None), type(...), range, slice, object),
    *(Fraction, Decimal, LogFloat, np.float64, np.int64, np.bool_),
}
"""Types whose instances hold nothing that can change."""
ATOM_BASES = (
    *(np.number, np.dtype, np.ufunc, enum.Enum, type, ModuleType, CodeType),
    *(datetime.date, datetime.timedelta, np.datetime64),
)

_CONTAINERS = (list, tuple, dict, set, frozenset, deque, CellType, MethodType, functools.partial)
_OPEN = (*_CONTAINERS, SimpleNamespace, Model, Dist, staticmethod, classmethod, property)
_INSTALLED = tuple({sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")})


def is_installed(file: str) -> bool:
    """Whether the file is a library's. Our examples are installed, but count as a user's."""
    theirs = file.startswith((*_INSTALLED, "<frozen")) and not file.startswith(PACKAGE)
    return theirs or is_library(file)


def is_users_class(kind: type) -> bool:
    if kind.__module__ == "__main__":  # even in a worker, whose own main module is a library's
        return True
    module = sys.modules.get(kind.__module__)
    built_in = kind.__module__.partition(".")[0] in sys.stdlib_module_names
    return not built_in and not is_installed(getattr(module, "__file__", None) or "")


def is_users_function(value: object) -> bool:
    """Whether it is part of a model, rather than of a library that the model calls."""
    if not isinstance(value, FunctionType):
        return False
    file = value.__code__.co_filename
    return not is_installed(file) or (inspect.isgeneratorfunction(value) and not is_library(file))


def contents(value: Any) -> Iterable[Any]:
    """What a value holds. Other libraries' objects are opaque."""
    if isinstance(value, np.ndarray):
        return [value.base, *(value.flat if value.dtype == object else ())]
    if isinstance(value, FunctionType):
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return defaults if is_users_function(value) else [body_of(value)]
    if hasattr(type(value), "iloc"):  # a fork need not copy views of a pandas object's arrays
        columns = [value] if value.ndim == 1 else [column for _, column in value.items()]
        return [column.to_numpy() for column in columns if isinstance(column.dtype, np.dtype)]
    if isinstance(value, _OPEN) or (is_users_class(type(value)) and not isinstance(value, type)):
        return gc.get_referents(value)
    return ()


def _with_outer_names(value: Any) -> Iterable[Any]:
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if is_users_class(value) else ()
    if not isinstance(value, FunctionType):
        return contents(value)
    named: list[Any] = []
    if is_users_function(value):
        names = {name for code in nested_code(value.__code__) for name in code.co_names}
        named = list(map(value.__globals__.get, global_names(value.__code__)))
        modules = [vars(module) for module in named if isinstance(module, ModuleType)]
        named += [module[name] for module in modules for name in names if name in module]
    return [*contents(value), *(value.__closure__ or ()), *named]


def walk(roots: Iterable[Any], holds: Callable[[Any], Iterable[Any]] = contents) -> Iterator[Any]:
    """Each object reachable from the roots, once, leaving out plain numbers and text."""
    seen: dict[int, Any] = {}
    pending = list(roots)
    while pending:
        value = pending.pop()
        if type(value) not in ATOMS and id(value) not in seen:
            seen[id(value)] = value
            yield value
            inside = list(holds(value))
            if not ATOMS.issuperset(map(type, inside)):
                pending += inside


class Shared:
    """The objects that a fork must not copy."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.objects = {id(value): value for value in walk(roots, _with_outer_names)}
        self._listed: dict[tuple[int, type], tuple[Any, ...]] = {}

    def __contains__(self, value: object) -> bool:
        return id(value) in self.objects

    @functools.cached_property
    def uses_id(self) -> bool:
        """Whether the model calls `id`, which a copy would answer differently."""
        functions = filter(is_users_function, self.objects.values())
        return any(
            "id" in global_names(f.__code__) and "id" not in f.__globals__ for f in functions
        )

    def listed(self, owner: Any, items: Any) -> tuple[Any, ...]:
        """A shared collection's items, as one tuple for all particles to index."""
        key = id(owner), type(items)
        if key not in self._listed or len(self._listed[key]) != len(items):
            self._listed[key] = listing = tuple(items)
            self.objects[id(listing)] = listing
        return self._listed[key]

    def is_inert(self, value: Any) -> bool:
        """Whether particles can hold the very same object, because none of them can change it."""
        if type(value) in ATOMS or id(value) in self.objects or isinstance(value, ATOM_BASES):
            return True
        if isinstance(value, Inert):
            return True
        if isinstance(value, tuple) and not hasattr(value, "__dict__"):
            return ATOMS.issuperset(map(type, value)) or all(map(self.is_inert, value))
        if isinstance(value, np.ndarray):
            if value.base is None:
                return not (value.flags.writeable or value.dtype.hasobject)
            return self.is_inert(value.base)
        return False


class Inert:
    """Marks the library's own objects that never change."""

    __slots__ = ()
