"""What a lowered `for` loop indexes. Each raises IndexError at its end."""

import gc
import itertools
from collections import OrderedDict
from collections.abc import Collection, Iterator
from typing import Any

import attrs
import numpy as np

from ppl.errors import Line, ModelError
from ppl.lang.sharing import Inert, Shared

_SEQUENCES = (list, tuple, range, str, bytes)
_MOST_SLICES = 8
_VIEWS: dict[type, int] = {
    type(getattr(empty, view)()): number
    for empty in (dict[Any, Any](), OrderedDict[Any, Any]())
    for number, view in enumerate(("keys", "values", "items"))
}


class StepLimit(ModelError):
    """A run may never end. Dropping it would bias the evidence, so inference stops."""


def too_many_steps(limit: int, line: Line | None = None) -> StepLimit:
    return StepLimit(
        f"a run has passed the limit of {limit:,} steps, or calls nested a tenth as deep, so this "
        "model may never end. Check its loops and recursion, or raise `max_steps`.",
        line,
    )


@attrs.frozen(eq=False)
class Window(Inert):
    """A slice of shared data, without the copy that each particle would otherwise hold."""

    data: Any
    positions: range

    def __getitem__(self, index: int) -> Any:
        return self.data[self.positions[index]]


@attrs.frozen(eq=False)
class Rows(Inert):
    """A shared data frame's rows. A Series can be changed, so each run gets its own copy."""

    items: tuple[Any, ...]
    as_series: bool

    def __getitem__(self, index: int) -> Any:
        item = self.items[index]
        return (item[0], item[1].copy()) if self.as_series else item


@attrs.frozen(eq=False)
class Entries:
    """A particle's own dict or set, seen as Python's iterator sees it."""

    owner: Any
    keys: tuple[Any, ...]
    view: int = 0

    def __getitem__(self, index: int) -> Any:
        if len(self.owner) != len(self.keys):
            kind = "dictionary" if isinstance(self.owner, dict) else "Set"
            raise RuntimeError(f"{kind} changed size during iteration")
        key = self.keys[index]
        return (
            key if self.view == 0 else self.owner[key] if self.view == 1 else (key, self.owner[key])
        )


@attrs.define(eq=False)
class Pulled:
    iterator: Iterator[Any]
    limit: int
    count: int = 0

    def __getitem__(self, index: int) -> Any:
        if index > self.limit:
            raise too_many_steps(self.limit)
        try:
            item = next(self.iterator)
        except StopIteration:
            raise IndexError from None
        except IndexError as error:
            raise IteratorFailed from error
        self.count += 1
        return item


class IteratorFailed(Exception):
    """Carries an iterator's own IndexError past the loop, which would take it for the end."""


@attrs.frozen
class Loops:
    shared: Shared
    limit: int
    arguments: tuple[Any, ...]
    """The model's own, which no run may change."""
    _slices: dict[tuple[int, range], tuple[Any, ...]] = attrs.field(
        factory=dict, init=False, eq=False
    )
    _rows: dict[Any, Rows] = attrs.field(factory=dict, init=False, eq=False)

    def sequence(self, items: Any) -> Any:
        if (
            type(items) in _SEQUENCES
            or isinstance(items, Inert)
            or (isinstance(items, np.ndarray) and items.ndim)
        ):
            return items
        view = _VIEWS.get(type(items))
        owner = items if view is None else gc.get_referents(items)[0]
        if (
            owner in self.shared
            and isinstance(items, Collection)
            and not isinstance(items, np.ndarray)
        ):
            return self.shared.listed(owner, items)
        if view is not None or type(items) in (dict, set):
            return Entries(owner, tuple(owner), view or 0)
        return Pulled(iter(items), self.limit)

    def sliced(self, items: Any, part: slice) -> Any:
        if type(items) in (list, tuple) and items in self.shared:
            positions = range(len(items))[part]
            return self._shared_slice(items, part, positions) or Window(items, positions)
        return self.sequence(items[part])

    def _shared_slice(self, items: Any, part: slice, positions: range) -> tuple[Any, ...] | None:
        """One tuple for all runs, which is quicker to index than a Window."""
        key = id(items), positions
        is_new = key not in self._slices and len(self._slices) < _MOST_SLICES
        if is_new and any(items is argument for argument in self.arguments):
            self._slices[key] = listing = tuple(items[part])
            self.shared.objects[id(listing)] = listing
        return self._slices.get(key)

    def pairs(self, pairwise: Any, items: Any) -> Any:
        """For a loop over `pairwise(items)`, whose own iterator cannot be copied."""
        fixed = isinstance(items, (*_SEQUENCES, np.ndarray)) and self.shared.is_inert(items)
        if fixed and pairwise is itertools.pairwise:
            return self.sequence(zip(items, itertools.islice(items, 1, None)))
        return self.sequence(pairwise(items))

    def rows(self, method: Any, /, *args: Any, **kwargs: Any) -> Any:
        """For a loop over a data frame's `itertuples` or `iterrows`, which cannot be copied."""
        frame = getattr(method, "__self__", None)
        if not (hasattr(type(frame), "iloc") and frame in self.shared):
            return self.sequence(method(*args, **kwargs))
        key = id(frame), method.__name__, args, tuple(kwargs.items())
        if key not in self._rows:
            self._rows[key] = Rows(tuple(method(*args, **kwargs)), method.__name__ == "iterrows")
        return self._rows[key]

    def give_up(self) -> None:
        raise too_many_steps(self.limit)

    @staticmethod
    def check_ended(sequences: tuple[Any, ...], index: int) -> None:
        """For `zip(strict=True)`: all the sequences must end together."""
        for sequence in sequences:
            try:
                if not (type(sequence) is Pulled and sequence.count > index):
                    sequence[index]
            except IndexError:
                continue
            raise ValueError("zip() arguments have different lengths")
