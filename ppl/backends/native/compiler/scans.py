"""Vector forms of the loops over weights in `ppl.kernels`, for numba to inline.

Each works on whole rows of lanes, so its arrays must have room up to the end of the last row.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from ppl.backends.native.compiler import elementary
from ppl.backends.native.compiler.assembly import Code, Scalar
from ppl.numerics.streams import INCREMENT

ROW = 8


def _floats(code: Code, array: Scalar, position: Scalar) -> Scalar:
    return code.load(array, position, row=True).bits("float")


def _smaller(first: Scalar, second: Scalar) -> Scalar:
    return (first < second).choose(first, second)


def _running_totals(row: Scalar) -> Scalar:
    """Each lane sums in one order, so the totals never fall, and a zero never changes them."""
    a, b, c, d = (
        row.shuffled([i & 4 | k if i & 3 >= k else None for i in range(ROW)]) for k in range(4)
    )
    halves = (a + b) + (c + d)
    return halves + halves.shuffled([None] * 4 + [3] * 4)


@contextmanager
def _edges(
    code: Code, weights: Scalar, count: Scalar, skipped: Scalar
) -> Iterator[tuple[Scalar, Scalar, Scalar]]:
    """For each row: its position, which of its weights are positive, and their running totals."""
    before = code.variable("float", True)
    before.set(0.0)
    with code.each_row(count) as position:
        index = position + code.lane_numbers
        row = ((index < count) & index.differs(skipped)).choose(
            _floats(code, weights, position), 0.0
        )
        totals = _running_totals(row)
        yield position, row > 0.0, before.get() + totals
        before.set(before.get() + totals.shuffled([ROW - 1] * ROW))


def accumulate(code: Code, weights: Scalar, count: Scalar) -> Scalar:
    last = code.variable("int", True, reset=False)
    with _edges(code, weights, count, count) as (position, positive, edges):
        last.set(position + code.lane_numbers, positive)
        code.store(weights, position, edges)
    return last.get().reduce("smax")


def sum_except(code: Code, weights: Scalar, count: Scalar, skipped: Scalar) -> Scalar:
    with _edges(code, weights, count, skipped) as (_, _, edges):
        pass
    return edges.lane(ROW - 1)


def holder_except(
    code: Code, weights: Scalar, count: Scalar, skipped: Scalar, total: Scalar, point: Scalar
) -> Scalar:
    passed = code.variable("int", False, reset=False)
    with _edges(code, weights, count, skipped) as (_, _, edges):
        lanes = ((edges <= point) & (edges < total)).lane_bits()
        passed.set(passed.get() + code.intrinsic("ctpop", lanes))
    return passed.get()


def descend(
    code: Code,
    stream: Scalar,
    edges: Scalar,
    count: Scalar,
    start: Scalar,
    pitch: Scalar,
    spread: Scalar,
    slot: Scalar,
    parent: Scalar,
    out: Scalar,
) -> Scalar:
    state = code.load(stream, 0)
    code.store(stream, 0, state + count * INCREMENT)
    highest = (code.load(edges, count - 1) - 1).bits("float")  # the float below the total
    with code.each_row(count) as position:
        child, points = position + code.lane_numbers, code.variable("float", True)
        points.set(start + child * pitch)
        with code.only_if(spread > 0):
            uniform = elementary.to_unit(elementary.mix(state + (child + 1) * INCREMENT))
            points.set(points.get() + spread * uniform)
        point = _smaller(points.get(), highest.spread())
        with code.only_if(count <= ROW):
            holder = _among(code, edges, point, 0, ROW)
            code.store(out, position, child.equals(slot).choose(parent, holder))
        with code.only_if(count > ROW):
            for lane, holder in enumerate(_by_halving(code, edges, count, point)):
                code.store(out, position + lane, holder)
    with code.only_if((count > ROW) & (slot >= 0)):
        code.store(out, slot, parent)
    return count


def _among(code: Code, edges: Scalar, points: Scalar, first: int, count: int) -> Scalar:
    if count == 1:
        return code.literal(first)
    middle = first + count // 2
    higher, lower = (_among(code, edges, points, start, count // 2) for start in (middle, first))
    return (code.load(edges, middle - 1).bits("float") <= points).choose(higher, lower)


def _by_halving(code: Code, edges: Scalar, count: Scalar, points: Scalar) -> list[Scalar]:
    """Single loads side by side beat gathers. Positive floats compare as their bits do."""
    size, lows = code.variable("int", False), [code.variable("int", False) for _ in range(ROW)]
    limits = [points.bits().lane(lane) for lane in range(ROW)]
    size.set(count)
    for low in lows:
        low.set(0)
    code.start(again := code.name())
    half = size.get() >> 1
    for low, limit in zip(lows, limits):
        higher = low.get() + half
        low.set((code.load(edges - 8, higher) <= limit).choose(higher, low.get(), at_random=True))
    size.set(size.get() - half)
    code.jump_if(size.get() > 1, again)
    return [low.get() for low in lows]


def exponentiate(code: Code, logs: Scalar, count: Scalar, scale: Scalar, out: Scalar) -> Scalar:
    """exp(log - scale) for each. Gives 1 if a product of two could overflow."""
    large = code.variable("bool", True, reset=False)
    with code.each_row(count) as position:
        row = _floats(code, logs, position) - scale
        large.set(large.get() | (row > 200.0))
        code.store(out, position, elementary.weight(row))
    return large.get().any().to("int")


def largest(code: Code, logs: Scalar, count: Scalar) -> Scalar:
    """The rest of the last row must hold -inf."""
    top = code.variable("float", True)
    top.set(-math.inf)
    with code.each_row(count) as position:
        top.set(elementary.larger(_floats(code, logs, position), top.get()))
    return top.get().fold(elementary.larger)


def agree(code: Code, words: Scalar, log_weights: Scalar, count: Scalar, witness: Scalar) -> Scalar:
    """1 if every particle that has weight holds the same word as the witness."""
    word, differs = code.load(words, witness), code.variable("bool", True, reset=False)
    with code.each_row(count) as position:
        alive = _floats(code, log_weights, position) > -math.inf
        differs.set(differs.get() | (alive & code.load(words, position, row=True).differs(word)))
    return (~differs.get().any()).to("int")
