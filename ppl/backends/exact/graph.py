"""The merged runs, as a graph. Only the part that follows a named site is kept."""

from typing import Any, NamedTuple, TypeAlias

from ppl.backends.exact.amounts import ONE, Amount, plus

Named: TypeAlias = tuple[tuple[str, Any], ...]
"""The names and values recorded along an edge."""


class Node:
    """A state. `weight` sums the runs that reach it from the start of its model or sub-model.

    `prior` is the same sum without scores, and `unnamed` is the part that passed no named site.
    """

    __slots__ = ("named", "prior", "unnamed", "weight")

    def __init__(self, weight: Amount = ONE, prior: float = 1.0) -> None:
        self.weight = weight
        self.prior = prior
        self.named = False
        self.unnamed: Amount | None = None


class Edge(NamedTuple):
    source: Node
    target: Node
    amount: Amount
    records: Named
    via: Node | None
    """The outcome of a sub-model, if the edge is a call that passed named sites."""


class Graph:
    """Every edge into a node comes before those that leave it or pass through it."""

    def __init__(self) -> None:
        self.edges: list[Edge] = []

    def link(
        self,
        source: Node,
        target: Node | None,
        amount: Amount,
        prior: float,
        records: Named,
        via: Node | None = None,
    ) -> Node:
        """Carry the source's weight to the target, or to a new node."""
        weight = source.weight * amount
        if target is None:
            before, target = None, Node(weight, source.prior * prior)
        else:
            before = target.weight
            target.weight = before + weight
            target.prior += source.prior * prior
        if source.named or records or (via and via.named):
            if not target.named:
                target.named, target.unnamed = True, before
            self.edges.append(
                Edge(source, target, amount, records, via if via and via.named else None)
            )
        elif target.named:
            target.unnamed = plus(target.unnamed, weight)
        return target
