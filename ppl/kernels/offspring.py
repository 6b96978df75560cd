"""Conditional resampling: a scheme's law, given that one offspring has a stated parent."""

from collections.abc import Callable
from typing import Any, TypeAlias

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
    accumulate(weights, count)
    slot = NOBODY if parent == NOBODY else below(chooser, count)
    descend(chooser, weights, count, (0, 0, weights[count - 1]), slot, parent, out)
    return slot


def stratified(chooser: Chooser, weights: Memory, count: int, parent: int, out: Memory) -> int:
    """One draw in each of `count` equal strata."""
    width, slot, _ = _strata(chooser, weights, count, parent)
    descend(chooser, weights, count, (0, width, width), slot, parent, out)
    return slot


def systematic(chooser: Chooser, weights: Memory, count: int, parent: int, out: Memory) -> int:
    """The same place in each of `count` equal strata."""
    width, slot, place = _strata(chooser, weights, count, parent)
    descend(chooser, weights, count, (place * width, width, 0), slot, parent, out)
    return slot


def _strata(chooser: Chooser, edges: Memory, count: int, parent: int) -> tuple[Any, int, Any]:
    """Their width; and the stratum and place in it of a uniform point of the parent's cell."""
    accumulate(edges, count)
    width, place = edges[count - 1] / count, position(chooser)
    if parent == NOBODY:
        return width, NOBODY, place
    low = edges[parent - 1] if parent else 0
    place = (low + place * (edges[parent] - low)) / width
    slot = min(int(place), count - 1)
    return width, slot, place - slot


def descend(
    chooser: Chooser, edges: Memory, count: int, points: Any, slot: int, parent: int, out: Memory
) -> None:
    """Give child j the particle whose cell holds start + j * pitch + spread * a fresh uniform.

    `points` is (start, pitch, spread). The child in `slot` gets `parent` instead.
    """
    (start, pitch, spread), last = points, count - 1
    while last and edges[last - 1] == edges[last]:
        last -= 1
    for child in range(count):
        point = start + child * pitch + (spread * position(chooser) if spread else 0)
        out[child] = parent if child == slot else _holder(edges, last, point)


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
    return _holder(edges, last, position(chooser) * edges[last])


def _holder(edges: Memory, last: int, point: Any) -> int:
    low, size = 0, last + 1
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
