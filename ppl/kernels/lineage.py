"""Partial runs that share their pasts: rows of a table, each linked to the row before it.

The table also pauses at the points where particles wait. A run is named by its last row, and
whoever holds that number holds one reference to the row.
"""

import math
from typing import Any, NamedTuple

from ppl.kernels.table import (
    DONE,
    FRESH,
    RECORDING,
    Memory,
    Table,
    begin,
    is_alive,
    new_row,
    release_row,
    step,
)

WAITING = 1 << 40
"""In place of a dimension, for a site that is a wait. A step from it makes no choice."""


class Lineage(NamedTuple):
    """By row. All but the first two are totals from the start of the run."""

    parent: Memory
    references: Memory
    log_weight: Memory
    """The scores, and the corrections for proposals."""
    huge_weight: Memory
    scores: Memory
    waits: Memory


def new_lineage(table: Table) -> Lineage:
    ints, floats = table.engine.ints, table.engine.floats
    return Lineage(ints(), ints(), floats(), floats(), ints(), ints())


def is_waiting(table: Table, row: int) -> bool:
    return bool(table.dimension[table.site[row]] == WAITING)


def follows_a_choice(table: Table, runs: Lineage, row: int) -> bool:
    return bool(runs.parent[row] != 0 and not is_waiting(table, runs.parent[row]))


def release(table: Table, runs: Lineage, row: int) -> None:
    release_row(table, runs.references, runs.parent, row)


def _add_up(table: Table, runs: Lineage, before: int, row: int) -> None:
    runs.parent[row], runs.references[row] = before, 1
    runs.log_weight[row] = -math.inf
    if is_alive(table, row):
        correction = table.log_prior[row] - table.log_proposal[row]
        runs.log_weight[row] = runs.log_weight[before] + table.log_score[row] + correction
    runs.huge_weight[row] = runs.huge_weight[before] + table.huge_score[row]
    runs.scores[row] = runs.scores[before] + table.scores[row]
    runs.waits[row] = runs.waits[before] + is_waiting(table, row)


def extended(table: Table, runs: Lineage, last: int, way: int, donor: int) -> int:
    """The run after one more step. It takes over the reference to `last`."""
    row = new_row(table)
    step(table, last, row, way + RECORDING, donor)
    _add_up(table, runs, last, row)
    if is_waiting(table, last) and not follows_a_choice(table, runs, last):
        # No move starts from `last` or reuses its value, so a run of waits takes no room.
        runs.parent[row] = runs.parent[last]
        runs.references[runs.parent[row]] += 1
        release(table, runs, last)
    return row


def advanced(table: Table, runs: Lineage, last: int) -> int:
    """The run at its next wait, or its end. Row 0 is the run that has not begun."""
    if last:
        last = extended(table, runs, last, FRESH, 0)
    else:
        last = new_row(table)
        begin(table, last, True)
        _add_up(table, runs, 0, last)
    while table.site[last] != DONE and not is_waiting(table, last):
        last = extended(table, runs, last, FRESH, 0)
    return last


def advance_all(table: Table, runs: Lineage, lasts: Any, sites: Any, gains: Any) -> None:
    """Advance each run, noting its new site, and what its log weight gains: small, and huge."""
    for index in range(len(lasts)):
        last = int(lasts[index])
        small, huge = runs.log_weight[last], runs.huge_weight[last]
        lasts[index] = last = advanced(table, runs, last)
        sites[index] = table.site[last]
        gains[0, index] = runs.log_weight[last] - small
        gains[1, index] = runs.huge_weight[last] - huge


def replace_all(table: Table, runs: Lineage, old: Any, new: Any) -> None:
    for index in range(len(new)):
        runs.references[int(new[index])] += 1
    for index in range(len(old)):
        release(table, runs, int(old[index]))
