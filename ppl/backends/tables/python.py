"""A table of checkpoints over runs in CPython: lowered machines, or replayed generators."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ppl.backends.interpreted import Weigher
from ppl.backends.plan import Pauses
from ppl.backends.sites import sites_of
from ppl.backends.tables.ranks import Ranks
from ppl.backends.tables.sameness import same_future
from ppl.dist import Categorical, Choice, choosing
from ppl.dist.base import Dist, Elementwise
from ppl.dist.finite import lookup_key
from ppl.dist.forms import COUNT, NUMBER, OPAQUE, dimension_of, form_of, size_of
from ppl.dist.sites import as_dist, check_proposal
from ppl.errors import Line, ModelError
from ppl.kernels.chooser import Chooser
from ppl.kernels.table import DONE, FRESH, PLACE, RECORDING, REUSE, Memory, Table
from ppl.lang.forking import snapshot
from ppl.lang.lowering.calls import repeating_names
from ppl.lang.machine import Machine
from ppl.lang.messages import checked_name
from ppl.lang.prepared import Prepared
from ppl.lang.sharing import ATOMS, Shared
from ppl.numerics.streams import Stream
from ppl.numerics.weights import checked_log_weight

A = TypeVar("A")

_GIVEN = -1  # a way of choosing that only CPython has: this very value


class Pauser(Weigher):
    """A Handler that stops at each `sample`, without drawing."""

    __slots__ = ("pending", "recording", "scores")

    def __init__(self, shared: Shared) -> None:
        super().__init__(shared, Pauses.NEVER, Stream(0))
        self.pending: Any = None
        self.recording, self.scores = False, 0

    def sample(self, dist: Any, name: str | None = None, *, proposal: Any = None) -> None:
        if not isinstance(dist, Dist):
            dist = as_dist(dist)
        if proposal is not None:
            check_proposal(dist, proposal := as_dist(proposal))
        self.pending = dist, proposal, name if name is None else checked_name(name)
        self.stopped = True

    def factor(self, log_weight: Any) -> None:
        self.scores += 1
        Weigher.factor(self, log_weight)

    def record(self, name: str, value: Any) -> None:
        if self.recording:
            Weigher.record(self, name, value)


class PythonEngine:
    """Each row is (run, what it waits for, its records, the last value, its coordinates)."""

    handler_type = Pauser
    tolerates: Callable[[Exception], bool] | None = None

    def __init__(
        self, prepared: Prepared, chooser: Chooser, backend: str, names: Sequence[str] = ()
    ) -> None:
        self.backend, self._prepared, self._names = backend, prepared, list(names)
        self.extinction: Line | None = None
        self._shared = prepared.setting.shared
        self._handler = self.handler_type(self._shared)
        self._rows: dict[int, Any] = {}
        self._unshared: object = None  # a run that one row holds, so it can be stepped in place
        self._sites: dict[Any, int] = {}
        self._forms, self._ranks = [OPAQUE], Ranks()
        self._layouts: dict[type, tuple[int, int]] = {}
        memories = {name: self.ints() for name in Table._fields[2:]}
        self.table = Table(self, chooser, **memories)

    @property
    def site_count(self) -> int:
        return len(self._sites)

    def ints(self) -> Memory:
        return defaultdict(int)

    def floats(self) -> Memory:
        return defaultdict(float)

    def run(self, function: Callable[..., A], *arguments: Any) -> A:
        return function(*arguments)

    def begin(self, target: int, recording: bool) -> None:
        table, handler, prepared = self.table, self._handler, self._prepared
        table.log_prior[target] = table.log_proposal[target] = table.log_jacobian[target] = 0.0
        handler.recording, handler.records = recording, None
        run = prepared.replay() if self.backend == "replay" else prepared.machine()
        self._unshared = run
        self._advance(run, target, None, None)

    def step_all(self, count: int, sources: Any, targets: Any, way: int, donors: Any) -> None:
        for index in range(count):
            self.step(sources[index], targets[index], way, donors[index])

    def step_with(self, source: int, target: int, value: Any) -> None:
        options = self._rows[source][1][3]
        if options is not None:
            keys = [lookup_key(option) for option in options]
            value = keys.index(key) if (key := lookup_key(value)) in keys else -1
        self.step(source, target, _GIVEN, value)

    def step(self, source: int, target: int, way: int, donor: Any) -> None:
        table, handler = self.table, self._handler
        run, (dist, proposal, name, options), handler.records, _, _ = self._rows[source]
        handler.recording = recording = way >= RECORDING
        try:
            value, coordinates = self._choose(
                table.site[source], dist, proposal, way - RECORDING * recording, donor, target
            )
        except ModelError as error:
            error.line = run.line
            raise
        if table.log_prior[target] == -math.inf:
            self._rows[target] = run, None, None, value, coordinates
            table.site[target], table.log_score[target] = DONE, -math.inf
            table.huge_score[target], table.scores[target], self.extinction = 0.0, 0, run.line
            return
        if options is not None:
            run.sent = options[value]  # a fork swaps it for the twin's own copy
        else:
            run.sent = value if type(value) in ATOMS else snapshot(value, self._shared)
        if recording and name is not None:
            handler.record(name, run.sent)
        if source != target or run is not self._unshared:
            run = run.fork(options is None) if type(run) is Machine else run.fork()
        self._advance(run, target, value, coordinates)

    def _choose(
        self, site: int, dist: Any, proposal: Any, way: int, donor: Any, target: int
    ) -> tuple[Any, Any]:
        table, form = self.table, self._forms[site]
        if way == REUSE:
            _, _, _, value, coordinates = self._rows[donor]
            if form:
                value, coordinates = choosing.reused(form, dist, value, coordinates)
        elif way == PLACE:
            given = table.given
            size = table.dimension[site]
            at = (
                given[donor]
                if form <= NUMBER
                else np.array([given[donor + i] for i in range(size)])
            )
            value, coordinates = choosing.placed(form, dist, at)
        elif way == _GIVEN:
            value, coordinates = choosing.with_value(form, dist, donor)
        else:
            value, coordinates = self._draw(form, dist, proposal if way == FRESH else None)
        if type(dist) is Choice:
            value = dist.member(value)
        self._weigh(form, dist, proposal, value, coordinates, target)
        if way == _GIVEN and dist.log_density(value) == -math.inf:  # it may have no coordinates
            table.log_prior[target] = -math.inf
        return value, coordinates

    def _draw(self, form: int, dist: Any, proposal: Any) -> tuple[Any, Any]:
        rng = self.table.chooser.rng
        if proposal is None:
            return choosing.drawn(form, dist, rng)
        return choosing.proposed(form, dist, proposal, rng)

    def _weigh(
        self, form: int, dist: Any, proposal: Any, value: Any, coordinates: Any, target: int
    ) -> None:
        table = self.table
        log_prior, table.log_jacobian[target] = choosing.densities(form, dist, value, coordinates)
        if not log_prior < math.inf:
            checked_log_weight(log_prior)
        table.log_prior[target] = table.log_proposal[target] = log_prior
        if proposal is not None and log_prior > -math.inf:
            log_proposal = choosing.log_proposed(form, dist, proposal, value, coordinates)
            table.log_proposal[target] = log_proposal

    def _advance(self, run: Any, target: int, value: Any, coordinates: Any) -> None:
        table, handler = self.table, self._handler
        handler.log_weight = handler.huge = 0.0
        handler.scores, handler.pending = 0, None
        try:
            run.run(handler)
        except Exception as error:
            if not (self.tolerates and self.tolerates(error)):
                raise
            handler.log_weight, handler.pending = -math.inf, None
        table.log_score[target], table.huge_score[target] = handler.log_weight, handler.huge
        table.scores[target] = handler.scores
        pending, site = handler.pending, DONE
        if pending:
            site, pending = self._arrive(run, *pending)
        elif not run.done:
            self.extinction = run.line
        table.site[target] = site
        self._rows[target] = run, pending, handler.records, value, coordinates

    def _arrive(self, run: Any, dist: Any, proposal: Any, name: str | None) -> tuple[int, Any]:
        options = None
        if type(dist) is Choice and not self._goes_by_value(dist):
            options, count = dist.values, len(dist.values)
            dist, proposal = Choice(range(count), dist.weights), None
        layout = self._layouts.get(type(dist)) or self._layout(dist)
        key = run.place, type(dist), layout, name, options is None
        site = self._sites.get(key)
        if site is None:
            site = self._sites[key] = len(self._forms)
            table, (form, size) = self.table, layout
            self._forms.append(form)
            table.dimension[site], table.counts[site] = dimension_of(form, size), int(form == COUNT)
            table.named[site] = self._names.index(name) + 1 if name in self._names else 0
        return site, (dist, proposal, name, options)

    def _goes_by_value(self, dist: Choice[Any]) -> bool:
        """Otherwise by position: for the run's own objects, and for equals such as 1 and True."""
        inert = dist in self._shared or all(map(self._shared.is_inert, dist.values))
        return inert and len(set(map(lookup_key, dist.values))) == len(dist.values)

    def _layout(self, dist: Any) -> tuple[int, int]:
        layout = form_of(dist), size_of(dist)
        if isinstance(dist, Elementwise | Categorical | Choice) and not dist.value_shape():
            self._layouts[type(dist)] = layout
        return layout

    def rejoins(self, first: int, second: int) -> bool:
        site = self.table.site[first]
        if site != self.table.site[second] or site == DONE:
            return bool(site == self.table.site[second])
        mine, theirs = self._rows[first], self._rows[second]
        return self.backend != "replay" and same_future(mine[0], theirs[0], mine[1], theirs[1])

    def copy_row(self, source: int, target: int) -> None:
        self._rows[target] = self._rows[source]
        self._unshared = None
        for memory in self.table[Table._fields.index("site") : Table._fields.index("dimension")]:
            memory[target] = memory[source]  # type: ignore[index]

    def coordinate(self, row: int, index: int) -> float:
        coordinates = self._rows[row][4]
        return float(coordinates[index] if type(coordinates) is np.ndarray else coordinates)

    def rank_site(self, row: int) -> None:
        self._ranks.add(self.table.site[row], self._rows[row][0].address, self.table.rank)

    def machine(self, row: int) -> Machine:
        run: Machine = self._rows[row][0]
        return run

    def name(self, row: int) -> str | None:
        name: str | None = self._rows[row][1][2]
        return name

    def dist(self, row: int) -> Any:
        dist, _, _, options = self._rows[row][1]
        return dist if options is None else Choice(options, dist.weights)

    def value(self, source: int, target: int) -> Any:
        options, value = self._rows[source][1][3], self._rows[target][3]
        return value if options is None else options[value]

    def lattice(self, run: Any, sweep: Any) -> None:
        return None

    def results(self, rows: Sequence[int]) -> tuple[Callable[[], Any], dict[str, Any]]:
        values = [self._rows[row][0].result for row in rows]
        records = [self._rows[row][2] for row in rows]
        return lambda: values, sites_of(records, repeating_names(self._prepared.model.function))
