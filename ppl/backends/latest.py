"""Each particle's latest value under each name."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ppl.backends.outcome import Column, Visits
from ppl.backends.pooling import joined
from ppl.numerics.arrays import Ints


class _Held(NamedTuple):
    """`rows` has each slot's row of `values`, or -1. Copies of a particle share a row."""

    values: Column
    rows: Ints


def _taken(column: Column, rows: Ints) -> Column:
    return column[rows] if isinstance(column, np.ndarray) else [column[i] for i in rows.tolist()]


def _visits(held: _Held, slots: Ints) -> Visits:
    rows = held.rows[slots]
    present: Any = rows >= 0
    return Visits(
        _taken(held.values, rows[present]), present.astype(np.int64), False, rows[present]
    )


class Latest:
    """Arrays are replaced and never changed, so that earlier steps' results stay as they were."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._held: dict[str, _Held] = {}

    def update(self, alive: Ints, sites: Mapping[str, Callable[[], Visits]]) -> None:
        """`sites` has the visits that the live particles have made since the last update."""
        for name, read in sites.items():
            flat, counts, _, _ = read()
            visited = counts > 0
            values = _taken(flat, np.cumsum(counts)[visited] - 1)
            rows = np.full(self._size, -1)
            rows[alive[visited]] = np.arange(len(values))
            if (old := self._held.get(name)) and not visited.all():
                others = alive[~visited & (old.rows[alive] >= 0)]
                kept, places = np.unique(old.rows[others], return_inverse=True)
                rows[others] = len(values) + places
                values = joined([values, _taken(old.values, kept)]) if len(kept) else values
            self._held[name] = _Held(values, rows)

    def copy(self, sources: Ints) -> None:
        self._held = {
            name: _Held(values, rows[sources]) for name, (values, rows) in self._held.items()
        }

    def sites(self, slots: Ints) -> dict[str, Callable[[], Visits]]:
        return {name: functools.partial(_visits, held, slots) for name, held in self._held.items()}
