"""Marginals of named sites, by one pass forward over the graph and one back."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from ppl.backends.exact.amounts import ONE, Amount, plus
from ppl.backends.exact.fingerprints import Key
from ppl.backends.exact.graph import Edge, Named, Node
from ppl.backends.exact.limits import Limits
from ppl.measure.keys import key_of

H = TypeVar("H")
ByCount: TypeAlias = dict[int, Amount]
Weighted: TypeAlias = list[tuple[Any, Amount]]


def _add(table: dict[H, Amount], key: H, amount: Amount) -> None:
    table[key] = plus(table.get(key), amount)


class _Inside(dict[Node, dict[Any, Amount]]):
    """Each node's weight, split by a sum over the named sites on the way to it."""

    def __init__(
        self, edges: list[Edge], term: Callable[[Named], Any], check: Callable[[int], None] | None
    ) -> None:
        self._nothing = term(())
        for edge in edges:
            target, own = self[edge.target], term(edge.records)
            for before, weight in self[edge.source].items():
                for added, amount in self.along(edge, own):
                    _add(target, before + added, weight * amount)
                if check:
                    check(len(target))

    def __missing__(self, node: Node) -> dict[Any, Amount]:
        unnamed = node.unnamed if node.named else node.weight
        return self.setdefault(node, {self._nothing: unnamed} if unnamed else {})

    def along(self, edge: Edge, own: Any) -> Iterable[tuple[Any, Amount]]:
        return self[edge.via].items() if edge.via else [(own, edge.amount)]


class Smoother:
    def __init__(self, edges: list[Edge], outcomes: list[tuple[Any, Node]]) -> None:
        self._edges, self._outcomes = edges, outcomes
        self._recording: dict[str, list[Edge]] = defaultdict(list)
        for edge in edges:
            for name in dict(edge.records) if edge.records else ():
                self._recording[name].append(edge)
        self.names = list(self._recording)

    def marginals(self, name: str) -> list[Weighted]:
        """For each visit to the name, its values with the weight of the whole runs through them."""
        # Names that no run repeats need no counting, so they all share one pair of passes.
        counted = name if name in self._repeated else None
        inside, outside = self._passes(name) if counted else self._uncounted
        visits: defaultdict[int, Weighted] = defaultdict(list)
        for edge in self._recording[name]:
            values = [value for recorded, value in edge.records if recorded == name]
            for offset, after in outside.get(edge.target, {}).items():
                for count, before in inside[edge.source].items():
                    weight = before * edge.amount * after
                    for visit, value in enumerate(values, offset + count):
                        visits[visit].append((value, weight))
        return [visits[visit] for visit in range(len(visits))]

    @cached_property
    def _uncounted(self) -> tuple[_Inside, dict[Node, ByCount]]:
        return self._passes(None)

    def _passes(self, name: str | None) -> tuple[_Inside, dict[Node, ByCount]]:
        """Weights up to each node by its sub-model's visits, and around it by earlier visits."""

        def visits(records: Named) -> int:
            return sum([recorded == name for recorded, _ in records])

        inside = _Inside(self._edges, visits, None)
        outside: defaultdict[Node, ByCount] = defaultdict(dict)
        for _, node in self._outcomes:
            outside[node][0] = ONE
        for edge in reversed(self._edges):
            for offset, after in outside[edge.target].items():
                _add(outside[edge.source], offset, edge.amount * after)
                if edge.via:
                    for count, before in inside[edge.source].items():
                        _add(outside[edge.via], offset + count, before * after)
        return inside, outside

    @cached_property
    def _repeated(self) -> set[str]:
        numbers = {name: number for number, name in enumerate(self.names)}
        last_use = {edge.source: edge for edge in self._edges}
        passed: dict[Node | None, int] = {}  # sets of names, as bits
        repeated = 0
        for edge in self._edges:
            names = passed.get(edge.source, 0)
            for more in (passed.get(edge.via, 0), *(1 << numbers[n] for n, _ in edge.records)):
                repeated |= names & more
                names |= more
            passed[edge.target] = passed.get(edge.target, 0) | names
            if last_use[edge.source] is edge:
                passed.pop(edge.source, None)
        return {name for name, number in numbers.items() if repeated >> number & 1}

    def runs(self, limits: Limits) -> list[tuple[Any, Named, Amount]]:
        """Each distinct pair of a return value and a sequence of named values."""
        found: dict[Key, tuple[str, Any]] = {}

        def keys(records: Named) -> tuple[Key, ...]:
            keyed = [((name, type(value), key_of(value)), (name, value)) for name, value in records]
            found.update(keyed)
            return tuple(key for key, _ in keyed)

        def check(count: int) -> None:
            if count > limits.max_width:
                raise limits.too_wide("joint() would list more runs than that; use marginal(name)")

        inside = _Inside(self._edges, keys, check)
        check(sum(len(inside[node]) for _, node in self._outcomes))
        return [
            (value, tuple(found[key] for key in path), amount)
            for value, node in self._outcomes
            for path, amount in inside[node].items()
        ]
