"""Arguments as users hold them, made to behave alike: by position, and in 64 bits."""

import copy
import dataclasses
import gc
import io
from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np

from ppl.errors import ModelError
from ppl.lang.model import Model

_PLAIN = frozenset({float, int, bool, str, type(None)})
_WIDE = {"f": np.float64, "i": np.int64, "u": np.int64}


class Column(np.ndarray[Any, Any]):
    """A pandas Series indexed by position. Text labels and its own attributes still work."""

    series: Any = None

    def __getitem__(self, key: Any) -> Any:
        if self.series is not None and not isinstance(
            key, int | np.integer | slice | tuple | list | np.ndarray
        ):
            return self.series[key]
        item = self.view(np.ndarray)[key]
        if isinstance(key, slice) and self.series is not None:
            item = item.view(Column)
            item.series = self.series.iloc[key]
        return item

    def __iter__(self) -> Iterator[Any]:
        return iter(self.view(np.ndarray))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.series, name)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    # Where numpy and pandas give one name different defaults, a Series keeps its own.
    def _from_series(name: str) -> Any:  # type: ignore[misc]
        return property(
            lambda self: getattr(
                self.view(np.ndarray) if self.series is None else self.series, name
            )
        )

    mean, std, var, sum, min, max = map(_from_series, ("mean", "std", "var", "sum", "min", "max"))


class Tape:
    """A one-shot iterator, read once and remembered, so that each run can read it whole."""

    def __init__(self, source: Iterator[Any]) -> None:
        self.source = source
        self.items: list[Any] = []
        self.dropped = 0

    def drop_consumed(self) -> None:
        """Forget the items that every run has passed. No run can start after this."""
        # Cursors are copied with the runs that hold them, so only the collector knows them all.
        positions = [held.position for held in gc.get_referrers(self) if type(held) is Cursor]
        passed = min(positions, default=self.dropped) - self.dropped
        del self.items[:passed]
        self.dropped += passed


@attrs.define(eq=False)
class Cursor:
    tape: Tape
    position: int = 0

    def __iter__(self) -> "Cursor":
        return self

    def __next__(self) -> Any:
        if (index := self.position - self.tape.dropped) < 0:
            raise ModelError(
                "this needs the start of an iterator, which filtering has consumed and dropped. "
                "Call the model on a new iterator, or on a list."
            )
        if index == len(self.tape.items):
            self.tape.items.append(tidy(next(self.tape.source)))
        self.position += 1
        return self.tape.items[index]


def is_one_shot(value: object) -> bool:
    return isinstance(value, Iterator) and not isinstance(value, io.IOBase)


def is_series(value: Any) -> bool:
    return hasattr(type(value), "iloc") and value.ndim == 1


def tidy(value: Any, done: dict[int, Any] | None = None) -> Any:
    """The value itself if it is already plain, and otherwise a plain copy."""
    if type(value) in _PLAIN:
        return value
    done = {} if done is None else done
    if id(value) not in done:
        done[id(value)] = value  # a cycle keeps the original
        done[id(value)] = _tidied(value, done)
    return done[id(value)]


def _tidied(value: Any, done: dict[int, Any]) -> Any:
    if isinstance(value, np.floating | np.integer | np.bool_):
        return value.item()
    if isinstance(value, np.ndarray):
        return _widened(value)
    if is_series(value):
        return _column(value)
    if type(value) is list or isinstance(value, tuple):
        if _PLAIN.issuperset(map(type, value)):
            return value
        items = [tidy(item, done) for item in value]
        same = all(new is old for new, old in zip(items, value))
        return value if same else getattr(value, "_make", type(value))(items)
    if type(value) is dict:
        entries = {key: tidy(item, done) for key, item in value.items()}
        return value if all(entries[key] is item for key, item in value.items()) else entries
    changed = {
        name: new
        for name in _fields(value)
        if hasattr(value, name)
        and (new := tidy(getattr(value, name), done)) is not getattr(value, name)
    }
    if changed:
        value = copy.copy(value)
        for name, new in changed.items():
            object.__setattr__(value, name, new)
    return value


def _fields(value: Any) -> list[str]:
    if isinstance(value, Model):
        return ["args", "kwargs"]
    if dataclasses.is_dataclass(type(value)):
        return [field.name for field in dataclasses.fields(value)]
    return [field.name for field in attrs.fields(type(value))] if attrs.has(type(value)) else []


def _widened(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    too_large = array.dtype == np.uint64 and array.max(initial=0) >= 2**63
    wide = None if too_large else _WIDE.get(array.dtype.kind)
    return array.astype(wide, copy=False) if wide else array


def _column(series: Any) -> Column:
    gaps = series.dtype.kind in "fiub" and series.hasnans
    array = series.to_numpy(dtype=float, na_value=np.nan) if gaps else series.to_numpy()
    column = _widened(array).view(Column)
    column.series = series
    return column
