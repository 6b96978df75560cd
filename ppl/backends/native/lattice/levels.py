"""A lattice's levels, and how the model's code is run over them. For numba."""

import math
from typing import Any, NamedTuple

from ppl.backends.native.control import DONE, START, Field
from ppl.backends.native.lattice import fields
from ppl.backends.native.tables import primitives, rows, vectors
from ppl.backends.native.tables.pointers import address, call_at, floats_at, ints_at
from ppl.kernels.chooser import Chooser
from ppl.kernels.table import Memory

LOG_WEIGHTS, BACKWARD_WEIGHTS, PARENTS, COLUMNS = range(4)
"""The rows of a level, the last being the first of many. They come after its header."""
LABEL, CURSOR, COMMON = range(3)
"""The header: where its particles paused, where their paths go on, and the words they share."""
SPARE, ROOT, FIRST = range(3)
"""Levels: one to weigh into; one of zeros, before the model starts; and that of step 0."""

_MODEST = 100.0
_LARGEST_LOG = 2.0**30  # beyond it, the small terms of a weight would be rounded away
_COLUMNS, _COMMON, _NEXT_COMMON, _LOG_WEIGHTS, _LABEL, _NEXT_LABEL, _POSITION, _TOP, _STATUS = (
    Field[name].value
    for name in [
        "COLUMNS",
        "COMMON",
        "NEXT_COMMON",
        "LOG_WEIGHTS",
        "LABEL",
        "NEXT_LABEL",
        "POSITION",
        "TOP",
        "STATUS",
    ]
)


class Unsuited(Exception):
    """The table must take over. If the model is at fault, the table will say how."""


class Lattice(NamedTuple):
    # Codes from `ppl.kernels.sweep`.
    forward: int
    last: int
    together: int
    apart: int
    scheme: int
    chooser: Chooser
    size: int
    # Addresses, and sizes in bytes.
    grow: int
    weigh: int
    control: int
    paths: int
    levels: int
    level_size: int
    header_size: int
    row_size: int
    slots: Memory
    """By step: the reference's."""
    seen: Memory
    new: Memory
    old: Memory


def _header(lattice: Lattice, level: int) -> int:
    return lattice.levels + level * lattice.level_size


def _row(lattice: Lattice, level: int, row: int) -> int:
    return _header(lattice, level) + lattice.header_size + row * lattice.row_size


def log_weights(lattice: Lattice, step: int) -> Any:
    return floats_at(_row(lattice, FIRST + step, LOG_WEIGHTS))


def backward_weights(lattice: Lattice, step: int) -> Any:
    """The logs of those that the reference's step gives to the level before."""
    return floats_at(_row(lattice, FIRST + step, BACKWARD_WEIGHTS))


def parents(lattice: Lattice, step: int) -> Any:
    return ints_at(_row(lattice, FIRST + step, PARENTS))


def path(lattice: Lattice, index: int) -> Any:
    return ints_at(lattice.paths + 8 * index * ints_at(lattice.control)[fields.LENGTH])


def _run(lattice: Lattice, code: int, source: int, target: int, words: Memory) -> int:
    """One step from a level. Gives the label that it reached."""
    control, header = ints_at(lattice.control), _header(lattice, source)
    control[fields.PATH] = address(words)
    control[_LABEL], control[fields.CURSOR] = ints_at(header)[LABEL], ints_at(header)[CURSOR]
    control[_COMMON], control[fields.SOURCES] = header + 8 * COMMON, _row(lattice, source, COLUMNS)
    control[_NEXT_COMMON] = _header(lattice, target) + 8 * COMMON
    control[_COLUMNS] = _row(lattice, target, COLUMNS)
    control[_LOG_WEIGHTS] = _row(lattice, target, LOG_WEIGHTS)
    control[_POSITION], control[_NEXT_LABEL] = 0, START
    control[_STATUS] = call_at(code, lattice.control, 0)
    if control[_STATUS] or control[_NEXT_LABEL] == START:
        raise Unsuited
    return int(control[_NEXT_LABEL])


def grow(lattice: Lattice, step: int, slot: int, reference: Memory) -> bool:
    """Fill the step's level from its `parents`, with the reference in a slot. False at the end."""
    control, level = ints_at(lattice.control), FIRST + step
    if not step:
        control[_TOP] = control[rows.FIXED]
    control[fields.KEPT_SLOT], control[fields.PARENTS] = slot, _row(lattice, level, PARENTS)
    label, header = (
        _run(lattice, lattice.grow, level - 1, level, reference),
        ints_at(_header(lattice, level)),
    )
    header[LABEL], header[CURSOR] = label, control[fields.NEXT_CURSOR]
    return label != DONE


def weigh_pasts(lattice: Lattice, step: int, future: Memory, witness: int, logs: Memory) -> bool:
    """The log backward weights of a path's step, which can follow the `witness`.

    Gives whether its potential is the same after each past. The state after it must be.
    """
    control, size = ints_at(lattice.control), lattice.size
    control[fields.PAST_WEIGHTS] = _row(lattice, FIRST + step - 1, LOG_WEIGHTS)
    control[fields.BACKWARD_WEIGHTS], top = address(logs), control[_TOP]
    label = _run(lattice, lattice.weigh, FIRST + step - 1, SPARE, future)
    plan = ints_at(control[rows.COMPARISONS])
    for entry in range(plan[label], plan[label + 1], 2):
        words, how = ints_at(_row(lattice, SPARE, COLUMNS + plan[entry])), plan[entry + 1]
        if not vectors.agree((words, logs, size, witness)):
            _compare_contents(lattice.control, words, how, logs, size, witness)
    control[_TOP] = top
    return bool(vectors.agree((_row(lattice, SPARE, LOG_WEIGHTS), logs, size, witness)))


def _compare_contents(
    control: int, words: Memory, how: int, logs: Memory, size: int, witness: int
) -> None:
    for slot in range(size):
        if logs[slot] > -math.inf and not primitives.same(
            control, words[slot], words[witness], how
        ):
            raise Unsuited


def take(lattice: Lattice, step: int, slot: int, output: Memory) -> None:
    """Copy a particle's step into a path."""
    choices = ints_at(lattice.control)[fields.CHOICES] + 8 * slot
    word, end = (
        ints_at(_header(lattice, FIRST + step - 1))[CURSOR],
        ints_at(_header(lattice, FIRST + step))[CURSOR],
    )
    while word < end:
        output[word] = ints_at(choices + word * lattice.row_size)[0]
        word += 1


def exponentiate(lattice: Lattice, logs: Memory, anchor: int, weights: Memory) -> None:
    """Linear weights. They need no scale if none is large and that of the `anchor` is not small."""
    if not abs(logs[anchor]) < _MODEST or vectors.exponentiate((logs, lattice.size, 0, weights)):
        _scale_by_largest(logs, lattice.size, weights)


def _scale_by_largest(logs: Memory, size: int, weights: Memory) -> None:
    scale = vectors.largest((logs, size))
    if not abs(scale) < _LARGEST_LOG:
        raise Unsuited
    vectors.exponentiate((logs, size, scale, weights))
