"""Columns of the user's values, one value a particle, and the parts that they are made of."""

import copy
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Column: TypeAlias = Array | list[Any]


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def pack(column: Column) -> Column:
    """An array for plain numbers and numeric arrays of one shape; otherwise the objects, listed."""
    if isinstance(column, np.ndarray):
        return read_only(column) if column.dtype.kind in "biuf" else list(column)
    types = set(map(type, column))
    if types == {np.ndarray}:
        if len({each.shape for each in column}) > 1:
            return column
    elif not all(kind in (bool, int, float) or issubclass(kind, np.generic) for kind in types):
        return column
    array = np.array(column)
    rounded = array.dtype.kind == "f" and types == {int}
    return read_only(array) if array.dtype.kind in "biuf" and not rounded else column


def unpack(column: Column) -> list[Any]:
    """The values as the model made them: Python's numbers, not numpy's, which wrap around."""
    return column.tolist() if isinstance(column, np.ndarray) and column.ndim == 1 else list(column)


def as_objects(column: Column) -> Array:
    return np.fromiter(unpack(column), dtype=object, count=len(column))


def as_numbers(column: Column) -> Array | None:
    """The column as an array if it is numeric. Fractions and huge integers stay exact."""
    column = pack(column)
    if isinstance(column, np.ndarray):
        return column
    numeric = all(issubclass(kind, Real | Decimal | np.bool_) for kind in set(map(type, column)))
    return as_objects(column) if numeric else None


def _parts(value: Any) -> Mapping[Any, Any] | None:
    """A container's contents, by position, key or field."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim):
        return dict(zip(getattr(value, "_fields", range(len(value))), value))
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if attrs.has(type(value)):
        return {field.name: getattr(value, field.name) for field in attrs.fields(type(value))}
    return None


def _split(column: Column) -> dict[Any, Column] | None:
    """A column for each part, if every value is the same kind of container with the same parts."""
    first = column[0]
    parts = _parts(first)
    if parts is None or len(set(map(type, column))) > 1:
        return None
    if isinstance(first, Mapping):
        if any(value.keys() != parts.keys() for value in column):
            return None
        return {key: [value[key] for value in column] for key in parts}
    if isinstance(first, tuple | list | np.ndarray):
        if len(set(map(len, column))) > 1:
            return None
        if set(map(type, itertools.chain.from_iterable(column))) == {float}:
            return dict(zip(parts, np.array(column, float).T))
        return dict(zip(parts, map(list, zip(*column))))
    return {key: [getattr(value, key) for value in column] for key in parts}


def _rebuild(like: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(like, Mapping):
        return parts
    if isinstance(like, tuple):
        return getattr(like, "_make", tuple)(parts.values())
    if isinstance(like, list | np.ndarray):
        return list(parts.values())
    # Not through the constructor, whose checks and conversions need not suit a mean or an sd.
    rebuilt = copy.copy(like)
    for field, part in parts.items():
        object.__setattr__(rebuilt, field, part)
    return rebuilt


def _part_label(label: str, container: Any, key: Any) -> str:
    is_field = isinstance(key, str) and not isinstance(container, Mapping)
    return f"{label}.{key}" if is_field else f"{label}[{key!r}]"


def map_numbers(statistic: Callable[[Array], Any], column: Column, label: str) -> Any:
    """The statistic of each numeric part, in the structure that the values share."""
    numbers = as_numbers(column)
    if numbers is not None:
        return statistic(numbers)
    parts = _split(column)
    if parts is None:
        odd = next(value for value in column if as_numbers([value]) is None or np.ndim(value))
        fault = "is not always a number"
        if _parts(odd) is not None:
            fault = "differs in length, keys or type between runs"
        raise TypeError(
            f"{label} {fault} (one value is {odd!r:.60}), so it has no mean, sd or quantile. "
            "Use prob(value), or expect(f) with an f that gives a number."
        )
    like = column[0]
    return _rebuild(
        like,
        {
            key: map_numbers(statistic, part, _part_label(label, like, key))
            for key, part in parts.items()
        },
    )


def leaves(column: Column, label: str) -> Iterator[tuple[str, Column]]:
    """Each part that splits no further, with its label: a numeric array, or a list of objects."""
    numbers = as_numbers(column)
    if numbers is not None:
        yield label, numbers
    elif parts := _split(column):
        for key, part in parts.items():
            yield from leaves(part, _part_label(label, column[0], key))
    else:
        yield label, column


def scalars(column: Column, label: str) -> Iterator[tuple[str, Column]]:
    """The leaves, with arrays split into their components."""
    for name, leaf in leaves(column, label):
        if isinstance(leaf, np.ndarray) and leaf.ndim > 1:
            for index in np.ndindex(leaf.shape[1:]):
                yield f"{name}{list(index)}", leaf[:, *index]
        else:
            yield name, leaf


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    try:
        equal = first == second
        return not isinstance(equal, np.ndarray) and bool(equal)
    except ValueError:  # a container compared arrays inside it
        parts = _split([first, second])
        return parts is not None and all(_equal(*pair) for pair in parts.values())


def matches(column: Column, value: Any) -> NDArray[np.bool_]:
    """Which entries equal the value. Nothing is hashed."""
    if isinstance(column, list):
        return np.fromiter((_equal(each, value) for each in column), bool, len(column))
    try:
        target = np.asarray(value)
    except ValueError:  # ragged, so unlike any row
        return np.zeros(len(column), bool)
    if target.shape != column.shape[1:]:
        return np.zeros(len(column), bool)
    return np.asarray((column == target).all(axis=tuple(range(1, column.ndim))))


def distinct(column: Column) -> tuple[list[Any], Array]:
    """The different values of a column of scalars or objects, and each entry's index in them."""
    if isinstance(column, np.ndarray):
        values, indices = np.unique(column, return_inverse=True)
        return values.tolist(), indices
    seen: dict[Any, tuple[int, Any]] = {}

    def index(value: Any) -> int:
        try:
            return seen.setdefault(value, (len(seen), value))[0]
        except TypeError:  # unhashable
            return seen.setdefault((type(value), repr(value)), (len(seen), value))[0]

    indices = np.fromiter(map(index, column), np.intp, len(column))
    return [value for _, value in seen.values()], indices


def tally(column: Column, weights: Array) -> tuple[list[Any], Array]:
    """The different values, and the total weight of each."""
    values, indices = distinct(column)
    return values, np.bincount(indices, weights.astype(float))
