"""`ppl.stack.Move` on a table: change one choice of a partial run, and run on to the same wait."""

from typing import Any, NamedTuple

from ppl.kernels.chooser import accept, below, flip, log, uniform
from ppl.kernels.lineage import Lineage, extended, follows_a_choice, is_waiting, release
from ppl.kernels.table import (
    DONE,
    FRESH,
    PLACE,
    PRIOR,
    REUSE,
    Memory,
    Table,
    coordinate,
    free_row,
    is_alive,
    new_row,
    step,
)
from ppl.stack.walk import REDRAW_CHANCE, stride

NO_WINDOW = 1 << 62


class Mover(NamedTuple):
    window: int
    aligned: bool
    """Whether a run must wait at the same site again, or only after as many waits."""
    donors: Memory
    """By site, the row that holds its value in the run being moved, or 0."""


def move_all(table: Table, runs: Lineage, mover: Mover, lasts: Any, sites: Any, steps: int) -> None:
    for index in range(len(lasts)):
        last = int(lasts[index])
        for _ in range(steps):
            last = moved(table, runs, mover, last)
        lasts[index], sites[index] = last, table.site[last]


def moved(table: Table, runs: Lineage, mover: Mover, old: int) -> int:
    """One step. It takes over the reference to `old`. The ratio is that of `ppl.stack.Move`."""
    count = _movable(table, runs, mover.window, old)
    if not count:
        return old
    picked = _offer_values(table, runs, mover, old, below(table.chooser, count))
    source = runs.parent[picked]
    new, log_ratio = _proposed(table, runs, picked)
    new, log_ratio = _run_on(table, runs, mover, old, new, log_ratio)
    _withdraw_values(table, runs, mover, old, picked)
    if (
        _stops_alike(table, mover, old, new)
        and runs.scores[new] - runs.scores[source] <= mover.window
    ):
        log_ratio += runs.log_weight[new] - runs.log_weight[old]
        log_ratio += runs.huge_weight[new] - runs.huge_weight[old]
        new_count = _movable(table, runs, mover.window, new)
        log_ratio += log(table.chooser, count) - log(table.chooser, new_count)
        if accept(table.chooser, log_ratio):
            old, new = new, old
    release(table, runs, new)
    return old


def _movable(table: Table, runs: Lineage, window: int, last: int) -> int:
    count, row = 0, last
    while row and runs.scores[last] - runs.scores[row] <= window:
        if follows_a_choice(table, runs, row):
            count += runs.scores[last] - runs.scores[runs.parent[row]] <= window
        row = runs.parent[row]
    return count


def _offer_values(table: Table, runs: Lineage, mover: Mover, row: int, count: int) -> int:
    """Make the last `count` choices donors, and give the row of the choice before them."""
    while True:
        if follows_a_choice(table, runs, row):
            if not count:
                return row
            mover.donors[table.site[runs.parent[row]]] = row
            count -= 1
        row = runs.parent[row]


def _withdraw_values(table: Table, runs: Lineage, mover: Mover, row: int, picked: int) -> None:
    while row != picked:
        row = runs.parent[row]
        mover.donors[table.site[row]] = 0


def _proposed(table: Table, runs: Lineage, picked: int) -> tuple[int, Any]:
    source = runs.parent[picked]
    runs.references[source] += 1
    dimension = table.dimension[table.site[source]]
    if not dimension or flip(table.chooser, REDRAW_CHANCE):
        return extended(table, runs, source, FRESH, 0), 0.0
    share, draw = stride(uniform(table.chooser)), new_row(table)
    for index in range(dimension):
        table.given[index] = coordinate(table, picked, index)
    for sign in (1.0, -1.0):
        step(table, source, draw, PRIOR, 0)
        for index in range(dimension):
            table.given[index] += sign * share * coordinate(table, draw, index)
    free_row(table, draw)
    new = extended(table, runs, source, PLACE, 0)
    densities = table.log_proposal[new] - table.log_proposal[picked]
    return new, densities + table.log_jacobian[new] - table.log_jacobian[picked]


def _run_on(
    table: Table, runs: Lineage, mover: Mover, old: int, new: int, log_ratio: Any
) -> tuple[int, Any]:
    while table.site[new] != DONE and not (
        table.site[old] != DONE and runs.waits[new] == runs.waits[old]
    ):
        donor = 0 if is_waiting(table, new) else mover.donors[table.site[new]]
        new = extended(table, runs, new, REUSE if donor else FRESH, donor)
        if donor and is_alive(table, new):
            log_ratio += table.log_proposal[new] - table.log_proposal[donor]
    return new, log_ratio


def _stops_alike(table: Table, mover: Mover, old: int, new: int) -> bool:
    before, after = table.site[old], table.site[new]
    alike = before == after if mover.aligned else (before == DONE) == (after == DONE)
    return bool(alike and is_alive(table, new))
