"""One pass over all the runs of a model, always advancing those that stand earliest."""

import heapq
import itertools
from collections.abc import Generator
from typing import Any, NamedTuple

from ppl.backends.exact.amounts import ONE, Amount, plus
from ppl.backends.exact.calls import Call
from ppl.backends.exact.cutoffs import Cutoff, Endless
from ppl.backends.exact.effects import Collector
from ppl.backends.exact.fingerprints import Fingerprints, Key, Opaque
from ppl.backends.exact.graph import Graph, Named, Node
from ppl.backends.exact.limits import Limits
from ppl.backends.exact.listings import Branch, Listing
from ppl.backends.exact.runners import Machines, Place, Runner
from ppl.errors import Line
from ppl.lang.forking import snapshot

_EDGES_PER_STATE = 50  # that fit in the memory of one waiting state
_RUNS_TO_BLAME = 2_000
_LOG_SLACK, _PRIOR_SLACK = 2.0, 8.0  # a truncated table serves callers this much heavier


class Context(NamedTuple):
    """The weight with which a sub-model was called, which decides what is negligible in it."""

    log_weight: float = 0.0
    prior: float = 1.0
    depth: int = 0
    is_open: bool = False
    """Whether the call is in a recursion or a loop that may have no end."""
    callers: frozenset[int] = frozenset()


class Table(NamedTuple):
    """The outcomes of a model or a sub-model, and the weight that was set aside."""

    branches: list[Branch]
    unexplored: Amount | None
    context: Context


class Sweep:
    """What the tables of one pass have in common."""

    def __init__(
        self,
        runner: Runner,
        collector: Collector,
        prints: Fingerprints,
        limits: Limits,
        cutoff: Cutoff,
    ) -> None:
        self.runner, self.collector, self.prints = runner, collector, prints
        self.limits, self.cutoff = limits, cutoff
        self.graph = Graph()
        self.tables: dict[Key, Table] = {}
        self.runs = self.places = 0
        self.last_to_die: Any = None

    def run(self) -> Table:
        """Sub-models wait on a list, and not on Python's stack."""
        stack = [_Tabulation(self, Context(), None).table(self.runner.start())]
        keys: list[Key] = []
        unfinished: set[Key] = set()
        table: Any = None
        while True:
            try:
                call, context = stack[-1].send(table)
            except StopIteration as finished:
                table = finished.value
                stack.pop()
                if not stack:
                    return table  # type: ignore[no-any-return]
                unfinished.discard(keys[-1])
                self._keep(keys.pop(), table)
                continue
            if call.key in unfinished and not self.cutoff.cuts:
                raise Endless
            unfinished.add(call.key)
            keys.append(call.key)
            stack.append(_Tabulation(self, context, call).table(call.start.fork()))
            table = None

    def _keep(self, key: Key, table: Table) -> None:
        if len(self.tables) > self.limits.max_width:
            self.tables = dict(itertools.islice(self.tables.items(), len(self.tables) // 2, None))
        self.tables[key] = table

    @property
    def extinction(self) -> Line | None:
        return self.last_to_die.line if self.last_to_die else None


Waiting = dict[tuple[Key, str | None], tuple[Listing | Call, Node]]
"""The states that share their frames, by what they draw or call, and the site's name."""


class _Tabulation:
    """Lists the outcomes of one model or sub-model."""

    def __init__(self, sweep: Sweep, context: Context, call: Call | None) -> None:
        self.sweep, self.context, self.call = sweep, context, call
        self.places: list[Place] = []  # a heap
        self.frontier: dict[Place, dict[Key, tuple[Any, Waiting]]] = {}
        self.width = 0
        self.outcomes: dict[Key, tuple[Any, Node]] = {}
        self.unexplored: Amount | None = None

    def table(self, start: Any) -> Generator[tuple[Call, Context], Table, Table]:
        """Yields each call whose table it needs."""
        sweep, link, fork = self.sweep, self.sweep.graph.link, self.sweep.runner.fork
        self._advance(start, Node(), 0)
        while self.places:
            place = heapq.heappop(self.places)
            groups = list(self.frontier.pop(place).values())
            is_open = self._enter(groups, place[0])
            for run, waiting in groups:
                self.width -= len(waiting)
                resumed: dict[Key, Node] = {}
                values = []
                for (_, name), (request, node) in waiting.items():
                    if is_open and self._set_aside(node, ONE, 1.0):
                        continue
                    if type(request) is not Listing:
                        assert isinstance(request, Call)
                        branches = yield from self._outcomes_of(request, node, run, is_open)
                    elif request.endless:
                        branches = self._head_of(request, node, run, place[0])
                    else:
                        branches = request.branches
                    for key, value, amount, prior, via in branches:
                        records: Named = ()
                        if name is not None:
                            records = ((name, snapshot(value, sweep.collector.shared)),)
                        if target := resumed.get(key):
                            link(node, target, amount, prior, records, via)
                        else:
                            resumed[key] = link(node, None, amount, prior, records, via)
                            values.append(value)
                detached = next(iter(waiting))[0] is not None
                for run.sent, node in zip(values, resumed.values()):
                    self._advance(fork(run, detached), node, place[0])
        for _, node in self.outcomes.values():
            node.weight = node.weight.reduced()
        branches = [
            Branch(key, value, node.weight, node.prior, node)
            for key, (value, node) in self.outcomes.items()
        ]
        return Table(branches, self.unexplored, self.context)

    def _advance(self, run: Any, source: Node, hops: int) -> None:
        """Run on to the next stop, and merge with any equal state that waits there."""
        sweep = self.sweep
        collector, runner = sweep.collector, sweep.runner
        collector.amount, collector.records = ONE, ()
        hops, call = runner.advance(run, collector, hops)
        sweep.runs += 1
        amount: Amount | None = collector.amount
        if amount is None:
            sweep.last_to_die = run
            return
        if run.done:
            self._finish(run, source, amount)
            return
        request: Listing | Call
        asked: tuple[Key, str | None]
        if call:
            request, asked, dist = call, (call.key, None), None
        elif (request := collector.listing).detached:
            asked, dist = (request, collector.name), None
        else:  # its values may be the run's own objects, so it is part of the state
            asked, dist = (None, collector.name), (collector.dist, collector.name)
        place, key = runner.locate(run, hops, dist)
        groups = self.frontier.get(place)
        if groups is None:
            groups = self.frontier[place] = {}
            heapq.heappush(self.places, place)
        waiting = groups.setdefault(key, (run, {}))[1]
        if known := waiting.get(asked):
            sweep.graph.link(source, known[1], amount, 1.0, collector.records)
            return
        waiting[asked] = request, sweep.graph.link(source, None, amount, 1.0, collector.records)
        self.width += 1
        if self.width > sweep.limits.max_width:
            runs = [run for groups in self.frontier.values() for run, _ in groups.values()]
            half = _RUNS_TO_BLAME // 2
            spread = runs[:half] + runs[:: 1 + len(runs) // half]
            raise sweep.limits.too_wide(runner.widest(spread), run.line)

    def _finish(self, run: Any, source: Node, amount: Amount) -> None:
        sweep = self.sweep
        key: Key
        if self.call:
            assert isinstance(sweep.runner, Machines)
            key, value = sweep.runner.calls.outcome(self.call, run.result)
        else:
            try:
                key, value = sweep.prints.of([run.result]), run.result
            except Opaque:
                key, value = run, run.result
        known = self.outcomes.get(key)
        node = sweep.graph.link(source, known and known[1], amount, 1.0, sweep.collector.records)
        if not known:
            self.outcomes[key] = value, node
            if len(self.outcomes) > sweep.limits.max_width:
                line = self.call.start.line if self.call else run.line
                raise sweep.limits.too_wide("it has more return values than that", line)

    def _enter(self, groups: list[tuple[Any, Waiting]], hops: int) -> bool:
        """Check the limits at a place, and say whether it is in something that may not end."""
        sweep, context, run = self.sweep, self.context, groups[0][0]
        limits = sweep.limits
        sweep.places += 1
        if len(sweep.graph.edges) > limits.max_width * _EDGES_PER_STATE:
            cause = f"its named sites need over {_EDGES_PER_STATE} times so many transitions kept"
            raise limits.too_wide(cause, run.line)
        depth = sweep.runner.open_depth(run, hops)
        if depth is None and not context.is_open:
            if sweep.cutoff.cuts:  # a finite part, but an endless one may repeat it
                sweep.cutoff.spend(1 + len(groups) // 4, run)
            return False
        if max(depth or 0, context.depth) > limits.max_depth:
            raise limits.too_deep(run.line)
        nodes = [node for _, waiting in groups for _, node in waiting.values()]
        cost = sweep.runner.cost(hops) * nodes[0].weight.cost
        if not sweep.cutoff.cuts:
            prior = context.prior * sum([node.prior for node in nodes])
            sweep.cutoff.spare(prior, cost, len(nodes), bool(self.outcomes or self.places))
        sweep.cutoff.spend(len(nodes) * cost, run)
        return True

    def _is_negligible(self, node: Node, amount: Amount, prior: float) -> bool:
        cutoff, context = self.sweep.cutoff, self.context
        return (
            cutoff.cuts
            and context.prior * node.prior * prior <= cutoff.prior
            and context.log_weight + node.weight.log + amount.log < cutoff.log_weight
        )

    def _set_aside(self, node: Node, amount: Amount, prior: float) -> bool:
        if negligible := self._is_negligible(node, amount, prior):
            self.unexplored = plus(self.unexplored, node.weight * amount)
        return negligible

    def _head_of(self, listing: Listing, node: Node, run: Any, hops: int) -> list[Branch]:
        cutoff = self.sweep.cutoff
        if not cutoff.cuts:
            raise Endless
        branches, tail = listing.head(
            lambda tail: self._is_negligible(node, tail, float(tail.scaled().weight())),
            lambda cost: cutoff.spend(cost, run),
        )
        cutoff.spend(len(branches) * self.sweep.runner.cost(hops) // 2, run)
        if tail:
            self.unexplored = plus(self.unexplored, node.weight * tail)
        return branches

    def _outcomes_of(
        self, call: Call, node: Node, run: Any, is_open: bool
    ) -> Generator[tuple[Call, Context], Table, list[Branch]]:
        outer, code = self.context, id(call.start.segments)
        log_weight, prior = outer.log_weight + node.weight.log, outer.prior * node.prior
        table = self.sweep.tables.get(call.key)
        if table and table.unexplored:
            served = table.context
            if log_weight > served.log_weight + _LOG_SLACK or prior > served.prior * _PRIOR_SLACK:
                table = None
                log_weight, prior = max(log_weight, served.log_weight), max(prior, served.prior)
        if table is None:
            recursive = code in outer.callers
            callers = outer.callers if recursive else outer.callers | {code}
            context = Context(log_weight, prior, outer.depth + 1, is_open or recursive, callers)
            table = yield call, context
        if table.unexplored is None:
            return table.branches
        self.unexplored = plus(self.unexplored, node.weight * table.unexplored)
        kept = [one for one in table.branches if not self._set_aside(node, one.amount, one.prior)]
        self.sweep.cutoff.spend(len(kept) * node.weight.cost // 2, run)
        return kept
