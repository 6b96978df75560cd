"""Splittable random streams.

A stream is a SplitMix64 counter, so its state is one word and a vector unit can step many at
once. Each particle slot has its own, so a seed gives the same draws on every back end, in
whatever order the particles run.
"""

import statistics
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from ppl.numerics.arrays import Floats, Words

Seed: TypeAlias = "int | np.random.Generator | None"

INCREMENT = 0x9E3779B97F4A7C15
MIXING_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
LAST_SHIFT = 31
_MASK = 2**64 - 1
_SINGLE_DRAWS = 6  # short runs would not repay the cost of a numpy block
_BLOCK = 128
# Streams that are made together compute their first blocks together, this many at a time.
_SIBLINGS = 128
_SHARED_BLOCKS = (8, 32, 88)

normal_quantile = statistics.NormalDist().inv_cdf
# The same function without its checks, which cost more than it does.
_quantile: Callable[[float, float, float], float] = getattr(
    statistics, "_normal_dist_inv_cdf", lambda p, *_: normal_quantile(p)
)


def mix(word: Any) -> Any:
    """Scramble a 64-bit word, or each in an array."""
    for shift, multiplier in MIXING_ROUNDS:
        word = ((word ^ (word >> shift)) * multiplier) & _MASK
    return word ^ (word >> LAST_SHIFT)


def _to_unit(word: Any) -> Any:
    """The midpoint of one of 2**52 equal cells, so never 0 or 1."""
    return ((word >> 12) + 0.5) * 2.0**-52


def _block(states: int | Words, size: int) -> Floats:
    """The uniforms after a state, or a row after each in a column. It is `mix`, done in place."""
    words = np.arange(1, size + 1, dtype=np.uint64) * INCREMENT + states
    for shift, multiplier in MIXING_ROUNDS:
        words ^= words >> shift
        words *= multiplier
    words ^= words >> LAST_SHIFT
    block: Floats = _to_unit(words)
    return block


def _blocks(state: int, singles: int = _SINGLE_DRAWS) -> Iterator[Iterable[float]]:
    for _ in range(singles):
        state = (state + INCREMENT) & _MASK
        yield (_to_unit(mix(state)),)
    while True:
        yield _block(state, _BLOCK).data
        state = (state + _BLOCK * INCREMENT) & _MASK


def _sibling_blocks(starts: Words, shared: list[Any], row: int) -> Iterator[Iterable[float]]:
    """The first sibling to need a block adds it to `shared`, for all of them."""
    passed = 0
    for number, size in enumerate(_SHARED_BLOCKS):
        if number == len(shared):
            shared.append(_block(starts[:, None] + (passed * INCREMENT & _MASK), size).ravel().data)
        yield shared[number][row * size : (row + 1) * size]
        passed += size
    del shared
    yield from _blocks((int(starts[row]) + passed * INCREMENT) & _MASK, singles=0)


class Rng:
    """What a distribution draws from. Everything derives from `uniform`, which is in (0, 1)."""

    __slots__ = ("uniform",)

    def __init__(self, uniform: Callable[[], float]) -> None:
        self.uniform = uniform

    def normal(self) -> float:
        return _quantile(self.uniform(), 0.0, 1.0)

    def key(self) -> int:
        """52 random bits, to seed another generator."""
        return int(self.uniform() * 2.0**52)

    def uniforms(self, count: int) -> Floats:
        """Many uniforms for the price of one draw from this stream."""
        return _block(mix(self.key()), count)


class Stream(Rng):
    """An endless stream with numbered children, each independent of the others."""

    __slots__ = ("_children", "start")

    def __init__(self, start: int, blocks: Iterator[Iterable[float]] | None = None) -> None:
        self.uniform = chain.from_iterable(blocks or _blocks(start)).__next__
        self.start = start
        self._children: dict[int, Stream] = {}

    @classmethod
    def from_seed(cls, seed: Seed) -> "Stream":
        if type(seed) is int:  # the same number, without building a Generator
            return cls(int(np.random.PCG64(seed).random_raw()))
        return cls(int(np.random.default_rng(seed).integers(2**64, dtype=np.uint64)))

    def child(self, index: int) -> "Stream":
        """The stream of a particle slot, going on from where it stopped. Slot 0 is this stream."""
        if index == 0:
            return self
        if index not in self._children:
            self._children[index] = Stream(mix(self.start ^ mix(index)))
        return self._children[index]

    def children(self, count: int) -> "list[Stream]":
        """The streams of the first `count` slots, for much less than `child` would charge."""
        known, all_starts = self._children, self.child_starts(count)
        for first in range(1, count, _SIBLINGS):
            starts = all_starts[first : first + _SIBLINGS]
            shared: list[Any] = []
            for row, start in enumerate(starts.tolist()):
                if first + row not in known:
                    known[first + row] = Stream(start, _sibling_blocks(starts, shared, row))
        return list(map(self.child, range(count)))

    def child_starts(self, count: int) -> Words:
        """The first state of each of `count` slots."""
        starts: Words = mix(self.start ^ mix(np.arange(count, dtype=np.uint64)))
        starts[:1] = self.start
        return starts
