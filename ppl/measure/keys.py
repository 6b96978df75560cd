"""Hashable stand-ins for values, so that lists, dicts and arrays can index a table."""

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import attrs
import numpy as np

from ppl.numerics.weights import LogFloat

_UNHASHABLE = object()  # tags a stand-in, which then equals no value of a user's


class _ByEquality:
    """The last resort: found by comparing with every other value of the same type."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _ByEquality):
            return False
        if hasattr(self.value, "equals"):  # pandas, whose == works element by element
            return bool(self.value.equals(other.value))
        return self.value is other.value or bool(self.value == other.value)


def key_of(value: Any) -> Hashable:
    """Equal values have equal keys. Arrays are equal when shapes and elements are; NaN is NaN."""
    if isinstance(value, float) and value != value:
        return (_UNHASHABLE, "nan")
    try:
        hash(value)
    except TypeError:
        return _structural_key(value)
    hashable: Hashable = value
    return hashable


def _structural_key(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(key_of, value))
    if isinstance(value, list):
        return (_UNHASHABLE, list, *map(key_of, value))
    if isinstance(value, set):
        return frozenset(value)
    if isinstance(value, LogFloat):
        return (_UNHASHABLE, LogFloat, value.log)
    if isinstance(value, Mapping):
        return (_UNHASHABLE, dict, frozenset(map(key_of, value.items())))
    if isinstance(value, np.ndarray):
        return (_UNHASHABLE, np.ndarray, value.shape, key_of(value.ravel().tolist()))
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.compare]
    elif attrs.has(type(value)):
        names = [field.name for field in attrs.fields(type(value)) if field.eq]
    else:
        return _ByEquality(value)
    return key_of((_UNHASHABLE, type(value), *(getattr(value, name) for name in names)))
