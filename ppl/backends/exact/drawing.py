"""Draw whole runs from the graph of merged runs, by walking it backwards."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.backends.exact.amounts import Amount, log_ratio
from ppl.backends.exact.graph import Edge, Node
from ppl.lang.records import Records
from ppl.numerics.streams import Rng


def _cumulative(amounts: Sequence[Amount]) -> list[float]:
    logs = np.array([log_ratio(amount, amounts[0]) for amount in amounts])
    sums = np.cumsum(np.exp(logs - logs.max()))
    shares: list[float] = (sums / sums[-1]).tolist()
    return shares


class Paths:
    def __init__(self, edges: list[Edge], rng: Rng) -> None:
        self._rng = rng
        self._into: defaultdict[Node, list[Edge]] = defaultdict(list)
        for edge in edges:
            self._into[edge.target].append(edge)
        self._shares: dict[Node, list[float]] = {}

    def records(self, end: Node | None) -> Records:
        """The named values of a run that reaches this node, drawn in proportion to its weight."""
        backwards: list[tuple[str, Any]] = []
        pending = [end]
        while pending:
            if (node := pending.pop()) and node.named and (edge := self._edge_into(node)):
                backwards += reversed(edge.records)
                pending += [edge.source, edge.via]
        chain: Records = None
        for name, value in reversed(backwards):
            chain = name, value, chain
        return chain

    def _edge_into(self, node: Node) -> Edge | None:
        """None if the run has passed no named site on its way here."""
        edges = self._into[node]
        if node not in self._shares:
            amounts = [edge.source.weight * edge.amount for edge in edges]
            self._shares[node] = _cumulative(amounts + ([node.unnamed] if node.unnamed else []))
        index = bisect.bisect(self._shares[node], self._rng.uniform())
        return edges[index] if index < len(edges) else None
