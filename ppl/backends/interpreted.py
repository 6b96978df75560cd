"""The "python" and "replay" back ends: a population of runs in CPython."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np

from ppl.backends.limits import check_memory
from ppl.backends.outcome import Visits
from ppl.backends.plan import Pauses, Plan
from ppl.backends.population import HUGE, Population
from ppl.backends.progress import SILENT, Progress
from ppl.backends.sites import sites_of
from ppl.dist.base import Dist
from ppl.dist.sites import as_dist, check_proposal, observed_log_density
from ppl.errors import InferenceWarning
from ppl.lang.addresses import Station
from ppl.lang.execution import Execution
from ppl.lang.forking import snapshot
from ppl.lang.lowering.source import NeedsReplay
from ppl.lang.messages import checked_name, checked_truth, log_correction
from ppl.lang.prepared import Prepared
from ppl.lang.records import Records
from ppl.lang.sharing import Shared
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.streams import Stream
from ppl.numerics.weights import as_weight, checked_log_weight, log_of

_BYTES_PER_PARTICLE = 1_000
_SLOW_REPLAY = 200_000  # effects performed again


class Weigher:
    """A Handler that draws from one particle's stream, and adds up its log weight."""

    __slots__ = (
        "aligned",
        "at_scores",
        "huge",
        "log_weight",
        "records",
        "shared",
        "stopped",
        "stream",
    )

    def __init__(self, shared: Shared, pauses: Pauses, stream: Stream) -> None:
        self.shared, self.stream = shared, stream
        self.at_scores = pauses is Pauses.AT_SCORES
        self.aligned = pauses in (Pauses.AT_STATIONS, Pauses.AT_NEEDED_STATIONS)
        self.stopped = False
        self.log_weight = self.huge = 0.0
        self.records: Records = None

    def sample(self, dist: Any, name: str | None = None, *, proposal: Any = None) -> Any:
        if not isinstance(dist, Dist):
            dist = as_dist(dist)
        value = dist.sample(self.stream) if proposal is None else self._propose(dist, proposal)
        if name is not None:
            self.record(name, value)
        return value

    def _propose(self, dist: Dist[Any], proposal: Any) -> Any:
        check_proposal(dist, proposal := as_dist(proposal))
        value = proposal.sample(self.stream)
        self.factor(log_correction(dist, proposal, value))
        self.stopped = self.log_weight == -math.inf
        return value

    def observe(
        self, dist: Any, value: Any, name: str | None = None, *, skip_missing: bool = False
    ) -> None:
        if not isinstance(dist, Dist):
            dist = as_dist(dist)
        if isinstance(value, float) and value == value and not dist.value_ndim:  # saves a call
            self.factor(dist.log_density(float(value)))
        else:
            self.factor(observed_log_density(dist, value, skip_missing))
        if name is not None:
            self.record(name, value)

    def score(self, weight: Any) -> None:
        plain = type(weight) in (float, int) and 0 < weight < math.inf
        self.factor(math.log(weight) if plain else log_of(as_weight(weight)))

    def factor(self, log_weight: Any) -> None:
        self.stopped = self.at_scores
        if type(log_weight) is not float or not -HUGE < log_weight < HUGE:
            log_weight = checked_log_weight(log_weight)
            if log_weight == -math.inf:
                self.stopped = True
            elif abs(log_weight) >= HUGE:
                self.huge += log_weight
                return
        self.log_weight += log_weight

    def condition(self, holds: Any) -> None:
        self.factor(0.0 if checked_truth(holds) else -math.inf)

    def record(self, name: str, value: Any) -> None:
        self.records = (checked_name(name), snapshot(value, self.shared), self.records)


class Unweighted(Weigher):
    """Draws from the prior."""

    __slots__ = ()

    def _propose(self, dist: Dist[Any], proposal: Any) -> Any:
        return dist.sample(self.stream)

    def observe(
        self, dist: Any, value: Any, name: str | None = None, *, skip_missing: bool = False
    ) -> None:
        if name is not None:
            self.record(name, value)

    def factor(self, log_weight: Any) -> None:
        pass

    def score(self, weight: Any) -> None:
        pass

    def condition(self, holds: Any) -> None:
        pass


class Interpreted(Population):
    def __init__(
        self,
        prepared: Prepared,
        plan: Plan,
        stream: Stream,
        backend: str,
        reason: NeedsReplay | None = None,
        progress: Progress = SILENT,
    ) -> None:
        """`reason` is why replay was chosen for the user, if it was. `progress` counts runs."""
        super().__init__()
        self._progress = progress
        self.backend, self._reason, self._replayed = backend, reason, 0
        self._prepared, self._plan, self._root = prepared, plan, stream
        check_memory(plan.largest * _BYTES_PER_PARTICLE, f"{plan.largest:,} particles")
        count = plan.particles
        start = prepared.replay if backend == "replay" else prepared.machine
        self._runs: list[Execution] = [start() for _ in range(count)]
        self._resume: Callable[[Execution, Any], None] = type(self._runs[0]).run
        self._records: list[Records] = [None] * count
        self._streams = [stream.child(slot) for slot in range(count)]
        self.log_weights, self.huge_weights = np.full(count, -math.log(count)), np.zeros(count)
        handler = Weigher if plan.weighted else Unweighted
        self._handler = handler(prepared.setting.shared, plan.pauses, stream)

    def advance(self, slots: Ints | None = None) -> None:
        self.rounds += 1
        alive = self.alive() if slots is None else slots[self.log_weights[slots] > -math.inf]
        handler, runs, streams, records = self._handler, self._runs, self._streams, self._records
        increments, resume = [], self._resume
        listed = alive.tolist()
        for slot in listed if self._progress is SILENT else self._progress.over(listed):
            handler.log_weight = 0.0
            if not (run := runs[slot]).done:
                handler.stream, handler.records = streams[slot], records[slot]
                resume(run, handler)
                records[slot] = handler.records
                if handler.huge:
                    self.huge_weights[slot] += handler.huge
                    handler.huge = 0.0
            increments.append(handler.log_weight)
        self.log_weights[alive] += increments
        if len(dead := alive[self.log_weights[alive] == -math.inf]):
            self.extinction = runs[dead[-1]].line

    def is_paused(self) -> bool:
        return any(not self._runs[slot].done for slot in self.alive().tolist())

    def waiting(self, slots: Ints) -> Iterable[tuple[Station | None, Ints]]:
        runs = self._runs
        paused = [
            s for s in slots[self.log_weights[slots] > -math.inf].tolist() if not runs[s].done
        ]
        places = [runs[slot].place for slot in paused] if self._handler.aligned else []
        if paused and places == places[:1] * len(places):  # the usual case needs no hashing
            return [(runs[paused[0]].station, np.array(paused))]
        groups = defaultdict(list)
        for slot, place in zip(paused, places):
            groups[place].append(slot)
        return [(runs[members[0]].station, np.array(members)) for members in groups.values()]

    def uniforms(self, slot: int, count: int) -> Floats:
        return self._root.child(slot).uniforms(count)

    def copy(self, slots: Ints | None, sources: Ints) -> None:
        # The first copy of each source can be the source itself, unless that also stays put.
        free = np.zeros(len(self), bool)
        free[slice(None) if slots is None else slots] = True
        first = np.unique(sources, return_index=True)[1]
        moves = np.zeros(len(sources), bool)
        moves[first] = free[sources[first]]
        chosen, runs = sources.tolist(), self._runs
        copies = [runs[i] if moved else runs[i].fork() for i, moved in zip(chosen, moves.tolist())]
        records = [self._records[i] for i in chosen]
        if slots is None:
            self._runs, self._records = copies, records
            self._streams += map(self._root.child, range(len(self._streams), len(chosen)))
        else:
            for slot, run, recorded in zip(slots.tolist(), copies, records):
                runs[slot], self._records[slot] = run, recorded
        self._warn_if_slow(len(sources) - len(first))

    def _warn_if_slow(self, forks: int) -> None:
        self._replayed += forks * self.rounds
        if self._reason and self._replayed > _SLOW_REPLAY:
            message = (
                "this model runs on the replay back end, whose time grows with the square of the "
                f"number of scores, because of {self._reason}"
            )
            self._reason = None
            warnings.warn(InferenceWarning(message), stacklevel=1)

    def values(self, slots: Ints) -> list[Any]:
        return [self._runs[slot].result for slot in slots.tolist()]

    def sites(self, slots: Ints, repeating: Container[str]) -> dict[str, Callable[[], Visits]]:
        return sites_of([self._records[slot] for slot in slots.tolist()], repeating)

    def take_sites(self, slots: Ints) -> dict[str, Callable[[], Visits]]:
        sites, self._records = self.sites(slots, ()), [None] * len(self)
        return sites

    def scout(self) -> Population:
        plan = Plan(1, (), Pauses.NEVER)
        return Interpreted(self._prepared, plan, Stream(self._root.start ^ 1), self.backend)
