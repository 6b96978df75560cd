"""Conditional resampling: a scheme's law, given that one offspring has a stated parent."""

from collections.abc import Callable
from typing import TypeAlias

from ppl.kernels.chooser import Chooser, below, position
from ppl.kernels.table import Memory

ConditionalResampler: TypeAlias = Callable[[Chooser, Memory, int, int, Memory], int]
"""(chooser, weights, count, parent, ancestors) -> slot. It may overwrite the linear weights.

It fills `ancestors`, and the pair has a chance in proportion to the scheme's chance of those
ancestors, wherever `ancestors[slot] == parent`. The scheme must give each particle offspring in
proportion to its weight, on average.
"""

NOBODY = -1
"""As the parent, it makes one of these schemes unconditional."""


def multinomial(chooser: Chooser, weights: Memory, count: int, parent: int, out: Memory) -> int:
    """Independent draws."""
    last = accumulate(weights, count)
    slot = NOBODY if parent == NOBODY else below(chooser, count)
    for child in range(count):
        out[child] = parent if child == slot else draw(chooser, weights, last)
    return slot


def stratified(chooser: Chooser, weights: Memory, count: int, parent: int, out: Memory) -> int:
    """One draw in each of `count` equal strata."""
    return _by_strata(chooser, weights, count, parent, out, False)


def systematic(chooser: Chooser, weights: Memory, count: int, parent: int, out: Memory) -> int:
    """The same place in each of `count` equal strata."""
    return _by_strata(chooser, weights, count, parent, out, True)


def _by_strata(
    chooser: Chooser, edges: Memory, count: int, parent: int, out: Memory, same_place: bool
) -> int:
    last = accumulate(edges, count)
    width, place, slot = edges[last] / count, position(chooser), NOBODY
    if parent != NOBODY:
        # A uniform point of the parent's cell settles both the stratum and the place in it.
        low = edges[parent - 1] if parent else 0
        place = (low + place * (edges[parent] - low)) / width
        slot = min(int(place), count - 1)
        place = place - slot
    index = 0
    for child in range(count):
        if child == slot:
            out[child] = parent
            continue
        point = (child + (place if same_place else position(chooser))) * width
        while index < last and edges[index] <= point:
            index += 1
        out[child] = index
    return slot


def accumulate(weights: Memory, count: int) -> int:
    """Turn the weights into running totals, and give the last index that had any."""
    last, total = 0, 0
    for index in range(count):
        if weights[index] > 0:
            last = index
        total += weights[index]
        weights[index] = total
    return last


def draw(chooser: Chooser, edges: Memory, last: int) -> int:
    """An index in proportion to its weight, from what `accumulate` left."""
    point, low, size = position(chooser) * edges[last], 0, last + 1
    while size > 1:
        half = size >> 1
        low += half * (edges[low + half - 1] <= point)
        size -= half
    return low


SCHEMES: dict[str, ConditionalResampler] = {
    "multinomial": multinomial,
    "stratified": stratified,
    "systematic": systematic,
}
