"""A chain's current run, as linked rows of a table, and how a proposal replaces a part of it.

A move is `plan` for each site that it sets, then `propose`, then `settle`. It takes time in
proportion to the part that it replaces, however long the run.
"""

import math
from typing import Any, NamedTuple

from ppl.kernels.chooser import accept
from ppl.kernels.table import (
    DONE,
    FRESH,
    PLACE,
    REUSE,
    Memory,
    Table,
    free_row,
    new_row,
    rejoins,
    rerun,
    step,
)

FIRST, SIZE, WORK, STAMP, PLANNED, START, END, MADE, NEW_SIZE = range(9)
"""The first row; the number of choices; the steps taken so far; and the rest are the proposal's:
its number, the planned sites yet to be reached, the old rows around it, its rows and its choices.
"""
TRIED, ACCEPTED = range(2)
"""The entries of a move's tally."""
_UNPLANNED = -1


class Run(NamedTuple):
    table: Table
    facts: Memory
    sites: Memory
    """Those of the run, in no order."""
    following: Memory
    """By row: the next one, which holds the choice that this one waits for."""
    made: Memory
    """The proposal's rows."""
    # By site.
    holder: Memory
    """The row that waits there, or 0."""
    position: Memory
    """Its index in `sites`."""
    stamp: Memory
    """The last proposal that gave it a way and a donor."""
    way: Memory
    donor: Memory
    power: Memory
    """Unless entry 0 is 0, the target is tempered: the scores are raised to that power."""


def empty_run(table: Table) -> Run:
    memories = {name: table.engine.ints() for name in Run._fields[1:-1]}
    run = Run(table, **memories, power=table.engine.floats())
    run.facts[STAMP] = 1
    return run


def load(run: Run, rows: Any, count: int) -> None:
    """Make these rows the run, which will change and free them. Its old rows are left as they are.

    The first need not be the model's first: earlier choices are then frozen.
    """
    for index in range(run.facts[SIZE]):
        run.holder[run.sites[index]] = 0
    run.facts[FIRST], run.facts[SIZE] = rows[0], 0
    for index in range(1, count):
        _link(run, rows[index - 1], rows[index])
    run.following[rows[count - 1]] = 0


def unload(run: Run, rows: Any) -> int:
    """Write the run's rows in order, and count them."""
    row, count = run.facts[FIRST], 0
    while row:
        rows[count] = row
        row, count = run.following[row], count + 1
    return count


def keep(run: Run) -> int:
    """A new row with the run's return value and named sites."""
    return rerun(run.table, run.made, unload(run, run.made))


def plan(run: Run, site: int, way: int, donor: int) -> None:
    """Have the next proposal choose in this way at a site of the run, or else be rejected."""
    run.facts[PLANNED] += run.stamp[site] != run.facts[STAMP]
    run.stamp[site], run.way[site], run.donor[site] = run.facts[STAMP], way, donor


def propose(run: Run, start: int, fresh: int) -> Any:
    """Run on from a row: draw `fresh` choices, then follow the plan, and reuse what else exists.

    It gives the log of p(new) q(old's fresh choices) / (p(old) q(new's fresh choices)), with
    densities over coordinates at the sites that were placed.
    """
    table, facts, stamps, ways = run.table, run.facts, run.stamp, run.way
    sites, holder, following, stamp = table.site, run.holder, run.following, facts[STAMP]
    # The reverse move would draw these afresh, so this one may not reuse them.
    row, count = start, 0
    while count < fresh and sites[row] != DONE:
        stamps[sites[row]], ways[sites[row]], run.donor[sites[row]] = stamp, FRESH, _UNPLANNED
        row, count = following[row], count + 1

    row, site, count, end, planned = start, sites[start], 0, 0, facts[PLANNED]
    gained = huge = 0.0
    power = run.power[0]
    while site != DONE and not end:
        way, donor = FRESH, 0
        if stamps[site] == stamp:
            way, donor = ways[site], run.donor[site]
            planned -= donor != _UNPLANNED
        elif count >= fresh and holder[site]:
            way, donor = REUSE, following[holder[site]]
            stamps[site], ways[site] = stamp, REUSE
        source, row = row, new_row(table)
        run.made[count] = row
        count += 1
        step(table, source, row, way, donor)
        if table.log_score[row] == -math.inf:
            planned = 1
            break
        gained += _log_weight(table, row, way, power)
        huge += table.huge_score[row]
        site = sites[row]
        settled = count >= fresh and not planned and stamps[site] != stamp
        if settled and holder[site] and rejoins(table, row, holder[site]):
            end = holder[site]
    facts[STAMP], facts[PLANNED], facts[MADE], facts[NEW_SIZE] = stamp + 1, 0, count, facts[SIZE]
    facts[WORK] += count
    if planned:
        return -math.inf

    row, lost, huge_lost = start, 0.0, 0.0
    while row != end and sites[row] != DONE:
        way = ways[sites[row]] if stamps[sites[row]] == stamp else FRESH
        row, count = following[row], count - 1
        lost += _log_weight(table, row, way, power)
        huge_lost += table.huge_score[row]
    facts[START], facts[END], facts[NEW_SIZE] = start, row, facts[SIZE] + count
    return (gained - lost) + (huge - huge_lost) * (power if power else 1.0)


def _log_weight(table: Table, row: int, way: int, power: float) -> Any:
    log_score = table.log_score[row] * power if power else table.log_score[row]
    if way == FRESH:
        return log_score + (table.log_prior[row] - table.log_proposal[row])
    if way == PLACE:
        return log_score + (table.log_prior[row] + table.log_jacobian[row])
    return log_score + table.log_prior[row]


def settle(run: Run, log_ratio: Any, tally: Memory) -> bool:
    """Accept the proposal with probability min(1, exp(log_ratio)), or discard it."""
    table, facts, following = run.table, run.facts, run.following
    tally[TRIED] += 1
    if not accept(table.chooser, log_ratio):
        for index in range(facts[MADE]):
            free_row(table, run.made[index])
        return False
    tally[ACCEPTED] += 1
    row, end = facts[START], facts[END]
    while row != end:
        _unlink(run, table.site[row])
        row = following[row]
        free_row(table, row)
    row = facts[START]
    for index in range(facts[MADE]):
        _link(run, row, run.made[index])
        row = run.made[index]
    following[row] = following[end]
    if table.site[row] != DONE:
        run.holder[table.site[row]] = row
    return True


def _link(run: Run, row: int, following: int) -> None:
    site, size = run.table.site[row], run.facts[SIZE]
    run.following[row], run.holder[site], run.position[site] = following, row, size
    run.sites[size], run.facts[SIZE] = site, size + 1


def _unlink(run: Run, site: int) -> None:
    size, position = run.facts[SIZE] - 1, run.position[site]
    last = run.sites[size]
    run.sites[position], run.position[last] = last, position
    run.holder[site], run.facts[SIZE] = 0, size
