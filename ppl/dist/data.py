"""Observed data in any container, as arrays with their missing entries marked."""

import reprlib
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ppl.dist.base import Bools
from ppl.errors import ModelError


def is_missing(value: Any) -> bool:
    """Whether this is None, NaN, a masked entry, or pandas' NA or NaT."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType")


def is_container(value: Any) -> bool:
    if isinstance(value, Sequence):
        return not isinstance(value, str | bytes)
    return hasattr(value, "__array__") and np.ndim(value) > 0


def plain(value: Any) -> Any:
    """A numpy scalar as a Python one, so that narrow dtypes neither wrap nor round."""
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        if np.ma.is_masked(value):
            return None
        return float(value) if value.dtype.kind == "f" else value.item()
    return value


def is_number(value: Any) -> bool:
    return isinstance(value, float | int | Real)


def as_array(items: Sequence[Any]) -> NDArray[Any]:
    """A 1-D array: numeric if the items are, and otherwise of the very objects."""
    if all(map(is_number, items)):
        return np.array(items)
    return np.fromiter(items, dtype=object, count=len(items))


def entries(data: Any) -> tuple[NDArray[Any], Bools]:
    """The data as an array of float64, int64, bools or objects, and which entries are missing."""
    if type(data) in (list, tuple) and not set(map(type, data)) <= {float, int, bool, np.float64}:
        array = _objects(data)  # numpy would turn None beside strings, or a mask, into values
    else:
        array = np.asarray(data)
    if array.dtype.kind == "f":
        array = array.astype(np.float64, copy=False)
        missing = np.isnan(array)
    elif array.dtype.kind in "biu":
        missing = np.zeros(array.shape, dtype=bool)
        if array.dtype.kind != "b":
            array = array.astype(object if array.dtype == np.uint64 else np.int64, copy=False)
    else:
        items = [plain(item) for item in array.flat]
        missing = np.array([is_missing(item) for item in items], dtype=bool).reshape(array.shape)
        array = np.fromiter(items, dtype=object, count=array.size).reshape(array.shape)
    if isinstance(data, np.ma.MaskedArray):
        missing = missing | np.ma.getmaskarray(data)
    return array, missing


def _objects(data: Sequence[Any]) -> NDArray[Any]:
    if not any(map(is_container, data)):
        return np.fromiter(data, dtype=object, count=len(data))
    rows = [entries(row) if is_container(row) else None for row in data]
    if len({row and row[0].shape for row in rows}) > 1:
        raise ModelError(
            f"the observed rows {reprlib.repr(data)} differ in length. Observe them one by one."
        )
    return np.array([np.where(row[1], np.array(None), row[0]) for row in rows if row])
