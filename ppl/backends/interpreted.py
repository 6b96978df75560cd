"""The "python" and "replay" back ends: a population of runs in CPython."""

import math
import warnings
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

import numpy as np

from ppl.backends.limits import check_memory
from ppl.backends.outcome import Visits
from ppl.backends.plan import Pauses, Plan
from ppl.backends.population import HUGE, Population
from ppl.backends.progress import SILENT, Progress
from ppl.backends.sites import sites_of
from ppl.backends.sweeps.sweeper import Sweeper
from ppl.backends.sweeps.writer import Mode
from ppl.dist.base import Dist
from ppl.dist.sites import as_dist, check_proposal, observed_log_density
from ppl.errors import InferenceWarning
from ppl.lang.addresses import Station
from ppl.lang.forking import snapshot
from ppl.lang.lowering.source import NeedsReplay
from ppl.lang.machine import stand_together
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
    """A Handler that draws from one particle's stream, and adds up its log weight.

    `sweeps/shortcuts` does the work of `sample` and `observe` itself, for plain numbers.
    """

    __slots__ = (
        "aligned",
        "at_scores",
        "huge",
        "log_weight",
        "records",
        "shared",
        "stopped",
        "stream",
        "with_huge",
    )

    def __init__(
        self,
        shared: Shared,
        pauses: Pauses,
        stream: Stream,
        with_huge: "set[Weigher] | None" = None,
    ) -> None:
        """It joins `with_huge` when it meets a huge weight, to save looking at every handler."""
        self.shared, self.stream, self.with_huge = shared, stream, with_huge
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
                if self.with_huge is not None:
                    self.with_huge.add(self)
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
        self._runs: list[Any] = [start() for _ in range(count)]
        self._handlers: list[Weigher] = []
        self._with_huge: set[Weigher] = set()
        self._add_handlers(count)
        self.log_weights, self.huge_weights = np.full(count, -math.log(count)), np.zeros(count)
        self._may_have_dead = False
        first = self._handlers[0]
        self._aligned = first.aligned
        self._sweeper = Sweeper(
            prepared.setting, Mode(first.at_scores, first.aligned, plan.weighted)
        )

    def _add_handlers(self, count: int) -> None:
        """Each slot has a handler, which holds its stream and its particle's records."""
        shared, pauses = self._prepared.setting.shared, self._plan.pauses
        kind, streams = self._handler_type(), self._root.children(count)[len(self._handlers) :]
        self._handlers += [kind(shared, pauses, stream, self._with_huge) for stream in streams]

    def _handler_type(self) -> type[Weigher]:
        return Weigher if self._plan.weighted else Unweighted

    def advance(self, slots: Ints | None = None) -> None:
        self.rounds += 1
        runs, handlers = self._runs, self._handlers
        moving: Ints | slice = slice(None)
        if (slots is not None and len(slots) < len(runs)) or self.has_dead():
            moving = self.alive() if slots is None else slots[self.log_weights[slots] > -math.inf]
            listed = moving.tolist()
            runs, handlers = [runs[slot] for slot in listed], [handlers[slot] for slot in listed]
        pairs = zip(runs, handlers)
        self._advance_each(pairs if self._progress is SILENT else self._progress.over(pairs))
        increments = [handler.log_weight for handler in handlers]
        self.log_weights[moving] += np.fromiter(increments, float, len(increments))
        if self._with_huge:
            self.huge_weights[moving] += [handler.huge for handler in handlers]
            while self._with_huge:
                self._with_huge.pop().huge = 0.0
        self._may_have_dead = super().has_dead()
        if self._may_have_dead and len(
            dead := np.flatnonzero(self.log_weights[moving] == -math.inf)
        ):
            self.extinction = runs[dead[-1]].line

    def _advance_each(self, pairs: Iterator[tuple[Any, Weigher]]) -> None:
        """Take each run to its next pause, and leave the weight that it gained in its handler."""
        if self.backend == "python":
            return self._sweeper.advance(pairs)
        for run, handler in pairs:
            handler.log_weight = 0.0
            if not run.done:
                run.run(handler)
        return None

    def has_dead(self) -> bool:
        return self._may_have_dead and super().has_dead()  # only `advance` takes weight away

    def is_paused(self) -> bool:
        return any(not self._runs[slot].done for slot in self.alive().tolist())

    def waiting(self, slots: Ints) -> Iterable[tuple[Station | None, Ints]]:
        runs = self._runs
        whole = len(slots) == len(runs) and not self.has_dead()
        if whole and self._aligned and self.backend == "python" and stand_together(runs):
            return [(runs[0].station, slots)]
        paused = [
            s for s in slots[self.log_weights[slots] > -math.inf].tolist() if not runs[s].done
        ]
        places = [runs[slot].place for slot in paused] if self._aligned else []
        if paused and places == places[:1] * len(places):  # the usual case needs no hashing
            return [(runs[paused[0]].station, np.array(paused))]
        groups = defaultdict(list)
        for slot, place in zip(paused, places):
            groups[place].append(slot)
        return [(runs[members[0]].station, np.array(members)) for members in groups.values()]

    def uniforms(self, slot: int, count: int) -> Floats:
        return self._root.child(slot).uniforms(count)

    def copy(self, slots: Ints | None, sources: Ints) -> None:
        runs, handlers, chosen = self._runs, self._handlers, sources.tolist()
        targets = range(len(chosen)) if slots is None else slots.tolist()
        # The first copy of each source can be the source itself, unless that also stays put.
        free, copies = set(range(len(runs)) if slots is None else targets), []
        for source in chosen:
            if source in free:
                free.remove(source)
                copies.append(runs[source])
            else:
                copies.append(runs[source].fork())
        records = [handlers[source].records for source in chosen]
        if slots is None and len(chosen) != len(runs):
            runs[:] = copies
            del handlers[len(chosen) :]
            self._add_handlers(len(chosen))
        for slot, run, recorded in zip(targets, copies, records):
            runs[slot], handlers[slot].records = run, recorded
        if self._reason:
            self._warn_if_slow(len(chosen) - len(set(chosen)))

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
        return sites_of([self._handlers[slot].records for slot in slots.tolist()], repeating)

    def take_sites(self, slots: Ints) -> dict[str, Callable[[], Visits]]:
        sites = self.sites(slots, ())
        for handler in self._handlers:
            handler.records = None
        return sites

    def scout(self) -> Population:
        plan = Plan(1, (), Pauses.NEVER)
        return Interpreted(self._prepared, plan, Stream(self._root.start ^ 1), self.backend)
