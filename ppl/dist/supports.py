"""Orders in which to list the values of discrete distributions, so that each one is reached."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from fractions import Fraction
from typing import Any

from ppl.dist.base import DiscreteDist
from ppl.numerics.weights import Weight

_NARROW = 64


def integers(low: float, high: float, centre: float) -> Iterable[int]:
    """The integers from low to high: in order if they are few, else outwards from `centre`."""
    if high - low <= _NARROW:
        return range(int(low), int(high) + 1)
    start = int(min(max(centre, low), high))
    up = itertools.takewhile(lambda value: value <= high, itertools.count(start))
    down = itertools.takewhile(lambda value: value >= low, itertools.count(start - 1, -1))
    return interleave([up, down])


def interleave(sources: Iterable[Iterable[Any]]) -> Iterator[Any]:
    """One item from each source in turn, until all are spent."""
    spent = object()
    for items in itertools.zip_longest(*sources, fillvalue=spent):
        yield from (item for item in items if item is not spent)


def product(supports: Sequence[Iterable[Any]]) -> Iterator[tuple[Any, ...]]:
    """The Cartesian product, even of endless supports."""
    if all(isinstance(support, Sized) for support in supports):
        yield from itertools.product(*supports)
        return
    seen: list[list[Any]] = [[] for _ in supports]
    numbered = (zip(itertools.repeat(axis), support) for axis, support in enumerate(supports))
    for axis, value in interleave(numbered):
        yield from itertools.product(*seen[:axis], [value], *seen[axis + 1 :])
        seen[axis].append(value)


def joint_mass(dists: Iterable[DiscreteDist[Any]], values: Iterable[Any]) -> Weight:
    """The probability that independent draws take these values."""
    total: Weight = Fraction(1)
    for dist, value in zip(dists, values):
        total = dist.mass(value) * total
    return total
