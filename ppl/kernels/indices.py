"""Markov kernels on the index of a particle, and the rules that conditional SMC makes of them.

They follow A. Corenflos, "Metropolized backward sampling for conditional sequential Monte Carlo".
A kernel is given linear weights, which need not sum to 1 and which it may overwrite.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ppl.kernels.chooser import Chooser, flip, position
from ppl.kernels.table import Memory

IndexKernel: TypeAlias = Callable[[Chooser, Memory, Memory, int, int], int]
"""(chooser, new, old, count, index) -> index. It must carry the law `old` to the law `new`."""


def gibbs(chooser: Chooser, new: Memory, old: Memory, count: int, index: int) -> int:
    """Draw afresh."""
    return draw_except(chooser, new, count, count, sum_except(new, count, count))


def forced(chooser: Chooser, new: Memory, old: Memory, count: int, index: int) -> int:
    """Propose j != i in proportion to its weight, and accept with (1 - p_i) / (1 - p_j).

    It is valid only where `old` and `new` are equal.
    """
    others = sum_except(new, count, index)
    if others == 0:
        return index
    proposed = draw_except(chooser, new, count, index, others)
    if new[proposed] >= new[index] or flip(chooser, others / sum_except(new, count, proposed)):
        return proposed
    return index


def coupled(chooser: Chooser, new: Memory, old: Memory, count: int, index: int) -> int:
    """Draw afresh, and if that stays put, make a forced move for the product of the weights."""
    drawn = gibbs(chooser, new, old, count, index)
    if drawn != index:
        return drawn
    for other in range(count):
        new[other] = new[other] * old[other]
    return forced(chooser, new, new, count, index)


def sum_except(weights: Memory, count: int, skipped: int) -> Any:
    """Subtracting from the total would lose the small weights beside a large one."""
    total = 0
    for index in range(count):
        if index != skipped:
            total += weights[index]
    return total


def draw_except(chooser: Chooser, weights: Memory, count: int, skipped: int, total: Any) -> int:
    """By weight. `total` is what `sum_except` gave."""
    point, edge, drawn = position(chooser) * total, 0, 0
    for index in range(count):
        if index != skipped and weights[index] > 0:
            edge += weights[index]
            drawn = index
            if point < edge:
                break
    return drawn


class Rule(NamedTuple):
    """How a sweep picks indices. None keeps to the ancestor, and needs no backward weights."""

    forward: IndexKernel | None
    """For the ancestor of the reference."""
    last: IndexKernel
    together: IndexKernel | None
    """Going back, while the output has the same future as the reference."""
    apart: IndexKernel | None


RULES = {
    "at": Rule(None, gibbs, None, None),
    "fm-at": Rule(None, forced, None, None),
    "bs": Rule(gibbs, gibbs, gibbs, gibbs),
    "fm-bs": Rule(gibbs, forced, gibbs, gibbs),
    "m-bs": Rule(gibbs, forced, forced, gibbs),
    "cm-bs": Rule(gibbs, forced, forced, coupled),
    "as": Rule(gibbs, gibbs, None, None),
}
