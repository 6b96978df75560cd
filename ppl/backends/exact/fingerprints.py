"""Keys that are equal only for values that no model can tell apart.

So 1, 1.0 and True differ, as do 0.0 and -0.0, dicts in different orders, and one list held twice
against two equal lists. Shared data is known by its identity, and costs nothing to compare.
"""

import gc
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from types import CellType, FunctionType
from typing import Any, TypeAlias

import numpy as np

from ppl.dist.base import Family
from ppl.lang.data import Tape
from ppl.lang.forking import Uncopyable, quietly, recipe_of
from ppl.lang.history import History
from ppl.lang.lowering.source import original_code
from ppl.lang.sharing import ATOM_BASES, Inert, Shared

Key: TypeAlias = object

_LONG = 16
_MOST_REMEMBERED = 4096


class Opaque(Exception):
    """A value cannot be compared, so whatever holds it equals nothing else."""


class _Digest:
    """A large key, hashed once."""

    __slots__ = ("digest", "key")

    def __init__(self, key: Key) -> None:
        self.key, self.digest = key, hash(key)

    def __hash__(self) -> int:
        return self.digest

    def __eq__(self, other: object) -> bool:
        return type(other) is _Digest and self.digest == other.digest and self.key == other.key


class Fingerprints:
    """Makes keys. `owned` lists the changeable objects met since the last `of`, in order."""

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.owned: dict[int, tuple[int, Any]] = {}
        self.unique = False
        """Whether one of the values was made by a run, and is known only by its identity."""
        # Both tables keep their objects alive, since an id is unique only for so long.
        self._identities: dict[int, Any] = {}
        self._constants: list[Any] = []
        self._known: dict[int, Key] = {}

    def of(self, values: Iterable[Any]) -> tuple[Key, ...]:
        """One key for each value, which also tells what the values share. May raise Opaque."""
        self.owned, self.unique = {}, False
        try:
            return self._each(values)
        except (Uncopyable, RecursionError):
            raise Opaque from None

    def _each(self, values: Iterable[Any]) -> tuple[Key, ...]:
        known = self._known.get
        return tuple([v if type(v) is int else known(id(v)) or self._key(v) for v in values])

    def _key(self, value: Any) -> Key:
        kind = type(value)
        if kind is str:
            return value
        if kind is float:
            return kind, value or repr(value)
        if kind is Fraction:
            return kind, value.numerator, value.denominator
        if kind is tuple and len(value) <= _LONG:
            return kind, self._each(value)
        if kind is bytes:
            return kind, value
        if kind is range or kind is slice:
            return kind, self._each((value.start, value.stop, value.step))
        if kind is complex or kind is Decimal:
            return kind, repr(value)
        if isinstance(value, np.generic) and not isinstance(value, np.void):
            return value.dtype, value.tobytes()
        if value is None or kind is bool or kind is Tape or value in self.shared:
            return self._remember(value, self._identity(value))
        if kind is object or isinstance(value, ATOM_BASES):
            self.unique |= kind is object or "<locals>" in getattr(value, "__qualname__", "")
            return self._identity(value)
        if id(value) in self.owned:
            return "alias", self.owned[id(value)][0]
        if isinstance(value, tuple | Inert) or _is_long_array(value):
            return self._maybe_constant(value)
        self.owned[id(value)] = len(self.owned), value
        return kind, self._contents(value)

    def _identity(self, value: Any) -> Key:
        self._identities[id(value)] = value
        return "identity", id(value)

    def _remember(self, value: Any, key: Key) -> Key:
        if len(self._constants) > _MOST_REMEMBERED:
            self._constants.clear()
            self._known.clear()
        self._constants.append(value)
        self._known[id(value)] = key
        return key

    def _maybe_constant(self, value: Any) -> Key:
        """What cannot change is read once, however many states hold it."""
        if not self.shared.is_inert(value):
            if type(value) is not tuple:
                self.owned[id(value)] = len(self.owned), value
            return type(value), self._contents(value)
        outer = self.owned, self.unique
        self.owned, self.unique = {}, False
        key = type(value), self._contents(value)
        unique = self.unique
        self.owned, self.unique = outer[0], outer[1] or unique
        if unique:
            return key
        return self._remember(value, _Digest(key) if hasattr(value, "__len__") else key)

    def _contents(self, value: Any) -> Key:
        kind = type(value)
        if kind is list or kind is tuple:
            return self._each(value)
        if kind is dict:
            return self._each(value), self._each(value.values())
        if kind is History:
            return self._history(value)
        if kind is np.ndarray:
            return self._array(value)
        if kind is CellType:
            return self._each(gc.get_referents(value))
        if kind is FunctionType:
            parts = value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value) or None
            code = original_code(value.__code__)
            return self._identity(code), id(value.__globals__), self._each(parts)
        if isinstance(value, Family) and kind.__module__.startswith("ppl.dist."):
            parameters = value.parameters()
            return tuple(parameters), self._each(parameters.values())
        return self._object(value)

    def _history(self, history: History) -> Key:
        if history.escaped:
            return "escaped", self._each([history.unsealed()])
        chunks, chunk = [history.tail], history.sealed
        while chunk:
            chunks.append(chunk.items)
            chunk = chunk.earlier
        return "private", self._each(item for part in reversed(chunks) for item in part)

    def _array(self, array: np.ndarray[Any, Any]) -> Key:
        layout = array.dtype, array.shape, array.strides, array.flags.writeable
        if isinstance(base := array.base, np.ndarray):
            return layout, array.ctypes.data - base.ctypes.data, self._each([base])
        return layout, self._each(array.ravel().tolist()) if array.dtype.hasobject else (
            array.tobytes()
        )

    def _object(self, value: Any) -> Key:
        """By the recipe that a fork copies it with."""
        recipe = quietly(recipe_of, value)
        if isinstance(recipe, str):
            return self._identity(value)
        padded: list[Any] = [*recipe, None, None, None]
        make, args, state, items, entries = padded[:5]
        return (
            self._identity(make) if type(make) is FunctionType else self._each([make]),
            self._each([*args, state]),
            self._each(items or ()),
            self._each(entries or ()),
        )


def _is_long_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.size > _LONG
