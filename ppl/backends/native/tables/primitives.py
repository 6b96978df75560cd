"""A native table's primitives, for numba. `engine` is the address of its control block."""

import math
from typing import Any

import numpy as np

from ppl.backends.native.compiler.state import DIGESTS, LABELS
from ppl.backends.native.control import DONE, SIZE_BITS, START, Field
from ppl.backends.native.tables import rows
from ppl.backends.native.tables.pointers import call_at, floats_at, ints_at
from ppl.numerics.streams import INCREMENT, LAST_SHIFT, MIXING_ROUNDS

_COLUMNS, _STRIDE, _HEAP, _LABEL, _POSITION, _STOP = (
    field.value
    for field in (Field.COLUMNS, Field.STRIDE, Field.HEAP, Field.LABEL, Field.POSITION, Field.STOP)
)
_word: Any = np.int64
_INCREMENT = np.uint64(INCREMENT)
_ROUNDS = tuple((np.uint64(shift), np.uint64(factor)) for shift, factor in MIXING_ROUNDS)
_LAST_SHIFT = np.uint64(LAST_SHIFT)
_SIZE_MASK = (1 << SIZE_BITS) - 1
_FEW_GROUPS = 16
MOST_BLOCKS = 1_000  # to compare; beyond that, running on costs no more


class Stopped(Exception):
    """Python has an error to raise."""


def next_word(chooser: Any) -> Any:
    word = np.uint64(chooser[0]) + _INCREMENT
    chooser[0] = np.int64(word)
    for shift, factor in _ROUNDS:
        word = (word ^ (word >> shift)) * factor
    return word ^ (word >> _LAST_SHIFT)


def uniform(chooser: Any) -> Any:
    return (np.int64(next_word(chooser) >> np.uint64(12)) + 0.5) * 2.0**-52


def _address(engine: int, column: int) -> int:
    control = ints_at(engine)
    return int(control[_COLUMNS] + 8 * column * control[_STRIDE])


def _column(engine: int, column: int) -> Any:
    return ints_at(_address(engine, column))


def _ask(engine: int, request: int, row: int) -> None:
    control = ints_at(engine)
    control[rows.SERVED] = 0
    call_at(control[rows.SERVE], request, row)
    if not control[rows.SERVED]:
        raise Stopped


def check_room(engine: int, size: int) -> None:
    if size >= ints_at(engine)[rows.ROOM]:
        _ask(engine, rows.NO_ROOM, 0)


def rank_site(engine: int, row: int) -> None:
    _ask(engine, rows.RANK, row)


def _queue(engine: int, position: int, source: int, target: int, donor: int, stream: int) -> None:
    _column(engine, rows.BATCH)[position] = target
    _column(engine, rows.SOURCE)[target] = source
    _column(engine, rows.DONOR)[target] = donor
    _column(engine, rows.STREAM)[target] = stream
    for column in range(rows.LOG_PRIOR, rows.SCORES + 1):
        _column(engine, column)[target] = 0


def _label(engine: int, source: int) -> int:
    if _column(engine, rows.SITE)[source] == 0:
        _ask(engine, rows.NOT_PAUSED, source)
    return int(_column(engine, LABELS)[source])


def _run(engine: int, label: int, count: int, way: int) -> None:
    control = ints_at(engine)
    control[_LABEL], control[_POSITION], control[_STOP], control[rows.WAY] = label, 0, count, way
    while True:
        status = call_at(control[rows.ADVANCE], engine, 0)
        if not status:
            break
        _ask(engine, status, 0)
    for position in range(count):
        row = _column(engine, rows.BATCH)[position]
        paused = (
            _column(engine, LABELS)[row] != DONE
            and floats_at(_address(engine, rows.LOG_SCORE))[row] > -math.inf
        )
        _column(engine, rows.SITE)[row] = _site(engine, row) if paused else 0


def _bucket(engine: int, address: int) -> int:
    """Where the address is in the hash table, or else belongs."""
    control = ints_at(engine)
    buckets, addresses = ints_at(control[rows.BUCKETS]), ints_at(control[rows.ADDRESSES])
    mask = control[rows.BUCKET_COUNT] - 1
    bucket = address & mask
    while buckets[bucket] and addresses[buckets[bucket]] != address:
        bucket = (bucket + 1) & mask
    return int(bucket)


def _site(engine: int, row: int) -> int:
    control = ints_at(engine)
    address = _column(engine, DIGESTS)[row] + _column(engine, rows.IDENTITY)[row]
    buckets, addresses = ints_at(control[rows.BUCKETS]), ints_at(control[rows.ADDRESSES])
    bucket = _bucket(engine, address)
    if buckets[bucket]:
        return int(buckets[bucket])
    site = control[rows.SITES] = control[rows.SITES] + 1
    buckets[bucket], addresses[site] = site, address
    dimension = _column(engine, rows.DIMENSION)[row]
    ints_at(control[rows.DIMENSIONS])[site] = max(dimension, 0)
    ints_at(control[rows.COUNTS])[site] = dimension < 0
    if 2 * site > control[rows.BUCKET_COUNT]:
        check_room(engine, 2 * control[rows.BUCKET_COUNT])
        control[rows.BUCKET_COUNT] *= 2
        for bucket in range(control[rows.BUCKET_COUNT]):
            buckets[bucket] = 0
        for known in range(1, site + 1):
            buckets[_bucket(engine, addresses[known])] = known
    if control[rows.WATCHING]:
        _ask(engine, rows.NEW_SITE, row)
    return int(site)


def _run_one(engine: int, label: int, source: int, target: int, way: int, donor: int) -> None:
    control = ints_at(engine)
    _queue(engine, 0, source, target, donor, control[rows.CHOOSER])
    _run(engine, label, 1, way)
    control[rows.CHOOSER] = _column(engine, rows.STREAM)[target]


def begin(engine: int, target: int, way: int) -> None:
    _run_one(engine, _word(START), target, target, way, target)


def step(engine: int, source: int, target: int, way: int, donor: int) -> None:
    _run_one(engine, _label(engine, source), source, target, way, donor)


def step_all(engine: int, count: int, sources: Any, targets: Any, way: int, donors: Any) -> None:
    """The model's code runs the lanes of one site at a time."""
    chooser, sites = ints_at(engine + 8 * rows.CHOOSER), _column(engine, rows.SITE)
    waiting = _column(engine, rows.WAITING)
    check_room(engine, count)
    for index in range(count):
        waiting[index] = index
    groups = 0
    while count:
        first = sources[waiting[count - 1]]
        label, site, size = _label(engine, first), sites[first], 0
        left = 0 if groups < _FEW_GROUPS else count - 1  # a search for each would be quadratic
        for position in range(left, count):
            index = waiting[position]
            if sites[sources[index]] == site:
                stream = _word(next_word(chooser))
                _queue(engine, size, sources[index], targets[index], donors[index], stream)
                size += 1
            else:
                waiting[left] = index
                left += 1
        _run(engine, label, size, way)
        count, groups = left, groups + 1


def copy_row(engine: int, source: int, target: int) -> None:
    for column in range(rows.SITE, rows.SOURCE):
        _column(engine, column)[target] = _column(engine, column)[source]
    for column in range(ints_at(engine)[rows.WIDTH]):
        _column(engine, column)[target] = _column(engine, column)[source]


def coordinate(engine: int, row: int, index: int) -> float:
    control = ints_at(engine)
    block = _column(engine, control[rows.COORDINATES_COLUMN])[row]
    if block:
        return float(floats_at(control[_HEAP])[block + 1 + index])
    return float(floats_at(_address(engine, rows.COORDINATE))[row])


def rejoins(engine: int, first: int, second: int) -> bool:
    sites = _column(engine, rows.SITE)
    if sites[first] != sites[second] or sites[first] == 0:
        return bool(sites[first] == sites[second])
    plan, label = ints_at(ints_at(engine)[rows.COMPARISONS]), _column(engine, LABELS)[first]
    for entry in range(plan[label], plan[label + 1], 2):
        words, how = _column(engine, plan[entry]), plan[entry + 1]
        if not same(engine, words[first], words[second], how):
            return False
    return True


def same(engine: int, first: int, second: int, how: int) -> bool:
    return first == second or (how != rows.WORD and _same_blocks(engine, first, second, how))


def _same_blocks(engine: int, first: int, second: int, links: int) -> bool:
    """With `links` above 0, the blocks begin chains, of which only so many links count."""
    control = ints_at(engine)
    heap, stack = ints_at(control[_HEAP]), ints_at(control[rows.STACK])
    periods, references = ints_at(control[rows.PERIODS]), ints_at(control[rows.REFERENCES])
    stack[0], stack[1], stack[2], top = first, second, links, 3
    for _ in range(MOST_BLOCKS):
        if not top:
            return True
        top -= 3
        first, second, links = stack[top], stack[top + 1], stack[top + 2]
        if min(first, second) < control[rows.FIXED] or heap[first] != heap[second]:
            return False
        layout = heap[first] >> SIZE_BITS
        for offset in range(2 if links == 1 else 1, heap[first] & _SIZE_MASK):
            mine, theirs = heap[first + offset], heap[second + offset]
            if mine != theirs:
                start, period = layout * control[rows.WIDEST_LAYOUT], periods[layout]
                if not (period and references[start + (offset - 1) % period]):
                    return False
                if top > 3 * MOST_BLOCKS:
                    return False
                stack[top], stack[top + 1] = mine, theirs
                stack[top + 2] = links - 1 if links and offset == 1 else 0
                top += 3
    return False
