"""Many whole runs in one table, and the chains that turn a few of them into many more."""

from typing import Any, NamedTuple

from ppl.kernels.chooser import below, normal, uniform
from ppl.kernels.correlated import Shape, joint_moves, propose_given, read_point
from ppl.kernels.moves import Scales, redraw_all, redraw_sites, walk_sites
from ppl.kernels.run import Run, load, settle, unload
from ppl.kernels.table import (
    DONE,
    PRIOR,
    Memory,
    Table,
    begin,
    check_room,
    coordinate,
    copy_row,
    free_row,
    is_alive,
    new_row,
    rerun,
    step,
)

LOG_SCORE, HUGE_SCORE, LOG_PRIOR, STRUCTURE = range(4)
"""The columns of `Cloud.totals`. STRUCTURE is all but surely equal only for the same sites."""
_LONGEST_BLOCK = 4


class Cloud(NamedTuple):
    rows: Memory
    """Those of each run in turn."""
    bounds: Any
    """An array: where each run starts in `rows`, and where the last one ends."""
    totals: Any
    """An array, with a row for each run."""


class Sweep(NamedTuple):
    """How many moves of each kind to make, on average, between two states of a chain."""

    sites: float
    blocks: float
    joint_pairs: float
    leaps: float
    whole_runs: float


class Tuning(NamedTuple):
    scales: Scales
    shape: Shape
    points: Any
    """An array of earlier runs' coordinates, at the shape's sites."""
    jumps: Memory
    """The tally of the shape's independent proposals."""
    others: Memory


def draw_prior(table: Table, cloud: Cloud, most_steps: int) -> tuple[int, int]:
    """Fill the cloud with runs that have weight. Gives how many it found, and how many it tried."""
    found = tried = steps = 0
    wanted = len(cloud.totals)
    while found < wanted and (tried < wanted or steps < most_steps):
        start = end = int(cloud.bounds[found])
        row = cloud.rows[end] = new_row(table)
        begin(table, row, False)
        while table.site[row] != DONE:
            source, end = row, end + 1
            row = cloud.rows[end] = new_row(table)
            step(table, source, row, PRIOR, 0)
        tried, steps = tried + 1, steps + 1 + end - start
        if is_alive(table, row):
            _close(table, cloud, found, end + 1)
            found += 1
        else:
            for position in range(start, end + 1):
                free_row(table, cloud.rows[position])
    return found, tried


def _close(table: Table, cloud: Cloud, index: int, end: int) -> None:
    log_score = huge_score = log_prior = structure = 0.0
    for position in range(int(cloud.bounds[index]), end):
        row = cloud.rows[position]
        log_score += table.log_score[row]
        huge_score += table.huge_score[row]
        log_prior += table.log_prior[row] + table.log_jacobian[row]
        structure += table.site[row] ** 0.37
    cloud.bounds[index + 1] = end
    cloud.totals[index, LOG_SCORE], cloud.totals[index, HUGE_SCORE] = log_score, huge_score
    cloud.totals[index, LOG_PRIOR], cloud.totals[index, STRUCTURE] = log_prior, structure


def discard(table: Table, cloud: Cloud, indexes: Any) -> None:
    for which in range(len(indexes)):
        for position in range(cloud.bounds[indexes[which]], cloud.bounds[indexes[which] + 1]):
            free_row(table, cloud.rows[position])


def read_points(table: Table, cloud: Cloud, columns: Any, points: Any) -> None:
    """Write each run's coordinates, from the column that `columns` gives each site, if not -1."""
    for index in range(len(points)):
        for position in range(cloud.bounds[index], cloud.bounds[index + 1] - 1):
            site = table.site[cloud.rows[position]]
            if site < len(columns) and columns[site] >= 0:
                row = cloud.rows[position + 1]
                for entry in range(table.dimension[site]):
                    points[index, columns[site] + entry] = coordinate(table, row, entry)


def finish(run: Run, cloud: Cloud, results: Any) -> None:
    """For each run, a row with its return value and named sites."""
    for index in range(len(results)):
        start, count = int(cloud.bounds[index]), cloud.bounds[index + 1] - cloud.bounds[index]
        for position in range(count):
            run.made[position] = cloud.rows[start + position]
        results[index] = rerun(run.table, run.made, count)


def grow_chains(
    run: Run, old: Cloud, seeds: Any, new: Cloud, sweep: Sweep, tuning: Tuning, adapting: bool
) -> None:
    """Fill `new` with every state of a chain from each seed, chain after chain."""
    table, wanted, index = run.table, len(new.totals), 0
    for chain in range(len(seeds)):
        start = int(old.bounds[seeds[chain]])
        count = int(old.bounds[seeds[chain] + 1]) - start
        for position in range(count):
            run.made[position] = _copied(table, old.rows[start + position])
        load(run, run.made, count)
        while index < wanted * (chain + 1) // len(seeds):
            _sweep(run, sweep, tuning, adapting)
            start, count = int(new.bounds[index]), unload(run, run.made)
            check_room(table, start + count)
            for position in range(count):
                new.rows[start + position] = _copied(table, run.made[position])
            _close(table, new, index, start + count)
            index += 1
        for position in range(unload(run, run.made)):
            free_row(table, run.made[position])


def _copied(table: Table, source: int) -> int:
    row = new_row(table)
    copy_row(table, source, row)
    return row


def _sweep(run: Run, sweep: Sweep, tuning: Tuning, adapting: bool) -> None:
    others = tuning.others
    walk_sites(run, _rounded(run, sweep.sites), tuning.scales, adapting, others, others)
    redraw_sites(run, _rounded(run, sweep.blocks), 2, _LONGEST_BLOCK, others)
    redraw_all(run, _rounded(run, sweep.whole_runs), others)
    if len(tuning.points):
        pairs = _rounded(run, sweep.joint_pairs)
        joint_moves(run, 2 * pairs, tuning.shape, adapting, others, tuning.jumps)
        for _ in range(_rounded(run, sweep.leaps)):
            _leap(run, tuning)


def _rounded(run: Run, average: float) -> int:
    return int(average + uniform(run.table.chooser))


def _leap(run: Run, tuning: Tuning) -> None:
    """Step by the gap between two earlier points. The whole gap crosses from mode to mode, and a
    part of it has a mode's own size, which one covariance of all the points does not."""
    table, shape, points = run.table, tuning.shape, tuning.points
    if read_point(run, shape):
        chooser, size = table.chooser, points.shape[1]
        first, second = below(chooser, len(points)), below(chooser, len(points))
        share = 1.0 if below(chooser, 2) else 1.7 * uniform(chooser) / size**0.5
        share *= 1.0 + 1e-6 * normal(chooser)  # or the points would stay on a lattice
        for index in range(size):
            gap = float(points[first, index] - points[second, index])
            table.given[index] = shape.here[index] + share * gap
        settle(run, propose_given(run, shape), tuning.others)
