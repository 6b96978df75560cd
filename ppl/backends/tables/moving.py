"""A population whose particles keep their choices in a table, so that they can be moved."""

import math
from collections.abc import Callable, Container, Iterable
from typing import TYPE_CHECKING

import numpy as np

from ppl.backends.interpreted import Interpreted
from ppl.backends.limits import check_memory
from ppl.backends.outcome import Column, Visits
from ppl.backends.plan import Move, Pauses, Plan
from ppl.backends.population import Population
from ppl.backends.tables.waiting import WaitingEngine
from ppl.kernels.chooser import Chooser
from ppl.kernels.lineage import advance_all, new_lineage, replace_all
from ppl.kernels.overflow import Overflows
from ppl.kernels.rejuvenation import NO_WINDOW, Mover, move_all
from ppl.kernels.table import DONE
from ppl.lang.addresses import Station
from ppl.lang.prepared import Prepared
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.streams import Stream, mix

if TYPE_CHECKING:
    from ppl.backends.native.tables.waiting import NativeWaitingEngine

_NOT_BEGUN = -1
_BYTES_PER_PARTICLE = 500  # for the shortest of runs


def _engine(
    prepared: Prepared, start: int, backend: str, pauses: Pauses
) -> "WaitingEngine | NativeWaitingEngine":
    if backend != "native":
        return WaitingEngine(prepared, Chooser(Stream(start)), backend, pauses)
    from ppl.backends.native.tables.waiting import NativeWaitingEngine

    return NativeWaitingEngine(prepared, start, pauses)


class Moving(Population):
    def __init__(self, prepared: Prepared, plan: Plan, stream: Stream, backend: str) -> None:
        super().__init__()
        self.backend, self._prepared, self._root = backend, prepared, stream
        self._aligned = plan.pauses is Pauses.AT_STATIONS
        self._engine = _engine(prepared, mix(stream.start + 1), backend, plan.pauses)
        self._table = self._engine.table
        self._runs, self._donors = new_lineage(self._table), self._engine.ints()
        count = plan.particles
        check_memory(plan.largest * _BYTES_PER_PARTICLE, f"{plan.largest:,} particles")
        self._lasts, self._sites = np.zeros(count, np.int64), np.full(count, _NOT_BEGUN)
        self.log_weights, self.huge_weights = np.full(count, -math.log(count)), np.zeros(count)

    def _paused(self, slots: Ints | None = None) -> Ints:
        slots = np.arange(len(self)) if slots is None else slots
        paused: Ints = slots[(self.log_weights[slots] > -math.inf) & (self._sites[slots] != DONE)]
        return paused

    def advance(self, slots: Ints | None = None) -> None:
        self.rounds += 1
        slots = self._paused(slots)
        lasts, sites, gains = self._lasts[slots], self._sites[slots], np.zeros((2, len(slots)))
        self._engine.run(advance_all, self._table, self._runs, lasts, sites, gains)
        self._lasts[slots], self._sites[slots] = lasts, sites
        self.log_weights[slots] += gains[0]
        self.huge_weights[slots] += gains[1]
        if (gains[0] == -math.inf).any():
            self.extinction = self._engine.extinction

    def move(self, move: Move, slots: Ints | None = None) -> None:
        slots = self.alive() if move.finished else self._paused(slots)
        lasts, sites = self._lasts[slots], self._sites[slots]
        mover = Mover(min(move.window or NO_WINDOW, NO_WINDOW), self._aligned, self._donors)
        Overflows().watch(self._table)  # a walk may go further out than the prior ever would
        self._engine.run(move_all, self._table, self._runs, mover, lasts, sites, move.steps)
        self._engine.tolerates = None
        self._lasts[slots], self._sites[slots] = lasts, sites

    def is_paused(self) -> bool:
        return bool(len(self._paused()))

    def waiting(self, slots: Ints) -> Iterable[tuple[Station | None, Ints]]:
        slots = self._paused(slots)
        if not len(slots) or not self._aligned:
            return [(None, slots)] if len(slots) else []
        slots = slots[np.argsort(self._sites[slots], kind="stable")]
        groups = np.split(slots, np.flatnonzero(np.diff(self._sites[slots])) + 1)
        return [(self._engine.station(int(self._lasts[group[0]])), group) for group in groups]

    def uniforms(self, slot: int, count: int) -> Floats:
        return self._root.child(slot).uniforms(count)

    def copy(self, slots: Ints | None, sources: Ints) -> None:
        lasts, sites = self._lasts[sources], self._sites[sources]
        old = self._lasts if slots is None else self._lasts[slots]
        self._engine.run(replace_all, self._table, self._runs, old, lasts)
        if slots is None:
            self._lasts, self._sites = lasts, sites
        else:
            self._lasts[slots], self._sites[slots] = lasts, sites

    def values(self, slots: Ints) -> Column:
        values: Column = (
            self._engine.results(self._lasts[slots].tolist())[0]() if len(slots) else []
        )
        return values

    def sites(self, slots: Ints, repeating: Container[str]) -> dict[str, Callable[[], Visits]]:
        return self._engine.results(self._lasts[slots].tolist())[1] if len(slots) else {}

    def take_sites(self, slots: Ints) -> dict[str, Callable[[], Visits]]:
        raise TypeError("a move may change any earlier site, so these particles cannot forget them")

    def scout(self) -> Population:
        backend = "replay" if self.backend == "replay" else "python"
        plan = Plan(1, (), Pauses.NEVER)
        return Interpreted(self._prepared, plan, Stream(self._root.start ^ 1), backend)
