"""Particles and their ancestry, on a table of checkpoints.

A *step* is the choices up to the next score, and the scores before the next choice. Each round
resamples one *group* and moves it on by a step: the earliest particles, and the dead. The others
wait, so none is ranked against one that has seen less of the data. The earliest have made the
fewest scores or, if `table.by_address`, stand at the least address.

A *node* is a particle after a round. A *level* is the first of the `size` nodes of one round.
"""

import math
from typing import Any, NamedTuple

from ppl.kernels.chooser import exp, log
from ppl.kernels.offspring import NOBODY, systematic
from ppl.kernels.parameters import (
    HELD,
    NotShared,
    Parameters,
    cell_of,
    memories,
    own_row,
    settle,
)
from ppl.kernels.table import (
    DONE,
    FRESH,
    RECORDING,
    REUSE,
    Engine,
    Memory,
    Table,
    check_room,
    copy_row,
    rank_site,
    step,
    step_all,
)

_LATEST = 2**62
_ROUNDING = 1e-9


class Forest(NamedTuple):
    size: int
    recording: bool
    """Whether the particles keep their named sites, and may draw the parameters."""
    parameters: Parameters
    # By node.
    first: Memory
    """The first row of the step that led here."""
    last: Memory
    parent: Memory
    """A node, or NOBODY if the particle waited."""
    clock: Memory
    """How many scores it has made; or by address, its site's rank as `find_group` last saw it."""
    log_weight: Memory
    # By row.
    after: Memory
    """The next row of the same step."""
    # By place in the group.
    group: Memory
    """Slots: a node is a level plus a slot."""
    weights: Memory
    ancestors: Memory
    # Working space.
    huge: Memory
    """By slot: the step's huge scores."""
    moving: Memory
    sources: Memory
    targets: Memory


def new_forest(
    engine: Engine, size: int, parameters: Parameters, recording: bool = False
) -> Forest:
    fields = memories(engine, Forest._fields[3:], "log_weight", "weights", "huge")
    return Forest(size, recording, parameters, **fields)


def ends_step(table: Table, row: int) -> bool:
    return bool(table.scores[row] > 0 or table.site[row] == DONE)


def plant(table: Table, forest: Forest, level: int, root: int) -> None:
    """Start every particle at a row that `begin` made. Its scores are left out."""
    check_room(table, level + 2 * forest.size)
    log_weight = 0.0 if table.log_score[root] > -math.inf else -math.inf
    for node in range(level, level + forest.size):
        forest.last[node], forest.clock[node], forest.log_weight[node] = root, 0, log_weight


def find_group(table: Table, forest: Forest, level: int) -> int:
    """Fill `group` and give its size, which is 0 once no particle is paused."""
    earliest, count = _LATEST, 0
    if table.by_address[0]:
        _set_clocks_by_address(table, forest, level)
    for node in range(level, level + forest.size):
        if table.site[forest.last[node]] != DONE:
            earliest = min(earliest, forest.clock[node])
    if earliest == _LATEST:
        return 0
    for slot in range(forest.size):
        node = level + slot
        due = forest.clock[node] == earliest and table.site[forest.last[node]] != DONE
        if due or forest.log_weight[node] == -math.inf:
            forest.group[count] = slot
            count += 1
    return count


def _set_clocks_by_address(table: Table, forest: Forest, level: int) -> None:
    # Ranking one site may renumber the others, so all are ranked first.
    for node in range(level, level + forest.size):
        site = table.site[forest.last[node]]
        if site != DONE and not table.rank[site]:
            rank_site(table, forest.last[node])
    for node in range(level, level + forest.size):
        forest.clock[node] = table.rank[table.site[forest.last[node]]]


def exponentiate(table: Table, weights: Memory, count: int) -> Any:
    """Turn log weights into linear ones whose largest is 1, and give the log of their mean."""
    top, total = -math.inf, 0
    for index in range(count):
        top = max(top, weights[index])
    if top == -math.inf:
        return top
    for index in range(count):
        weights[index] = exp(table.chooser, weights[index] - top)
        total += weights[index]
    return top + log(table.chooser, total / count)


def weigh_group(table: Table, forest: Forest, level: int, count: int) -> Any:
    """Fill `weights`, and give the log of the mean weight."""
    for place in range(count):
        forest.weights[place] = forest.log_weight[level + forest.group[place]]
    return exponentiate(table, forest.weights, count)


def weigh_all(table: Table, forest: Forest, level: int) -> Any:
    for slot in range(forest.size):
        forest.group[slot] = slot
    return weigh_group(table, forest, level, forest.size)


def copy_node(table: Table, forest: Forest, source: int, target: int) -> None:
    row = own_row(table, forest.first, target)
    copy_row(table, forest.last[source], row)
    forest.last[target], forest.parent[target] = row, NOBODY
    forest.clock[target], forest.log_weight[target] = (
        forest.clock[source],
        forest.log_weight[source],
    )


def branch(table: Table, forest: Forest, old: int, new: int, count: int) -> None:
    """Make the new level from `ancestors`, and list the group in `moving` and `sources`."""
    check_room(table, new + forest.size)
    place = 0
    for slot in range(forest.size):
        node, forest.huge[slot] = new + slot, 0.0
        if place < count and forest.group[place] == slot:
            parent = forest.parent[node] = old + forest.group[forest.ancestors[place]]
            forest.clock[node], forest.log_weight[node] = (
                forest.clock[parent],
                forest.log_weight[parent],
            )
            forest.moving[place], forest.sources[place] = slot, forest.last[parent]
            forest.targets[place] = own_row(table, forest.first, node)
            place += 1
        else:
            copy_node(table, forest, old + slot, node)


def book(table: Table, forest: Forest, level: int, slot: int, row: int, log_drawn: Any) -> None:
    """The particle goes on to this row, whose choice was drawn with the density `log_drawn`."""
    node = level + slot
    forest.last[node] = row
    forest.clock[node] += table.scores[row]
    if table.log_score[row] == -math.inf:
        forest.log_weight[node] = -math.inf
    else:
        forest.log_weight[node] += table.log_score[row] + (table.log_prior[row] - log_drawn)
        forest.huge[slot] += table.huge_score[row]


def grow(table: Table, forest: Forest, level: int, count: int, which: int) -> Any:
    """Take a step with the first `count` of `moving`, under the parameters of filter `which`.

    Gives the huge score that was taken out of every weight.
    """
    moving, sources, targets = forest.moving, forest.sources, forest.targets
    while count:
        free = 0
        for index in range(count):
            slot, source, target = moving[index], sources[index], targets[index]
            if forest.parameters.marked[table.site[source]]:
                _share(table, forest, level, slot, source, target, which)
            else:
                moving[index], sources[index] = moving[free], sources[free]
                targets[index] = targets[free]
                moving[free], sources[free], targets[free] = slot, source, target
                free += 1
        step_all(table, free, sources, targets, FRESH + RECORDING * forest.recording, sources)
        left = 0
        for index in range(count):
            slot, row = moving[index], targets[index]
            if index < free:
                book(table, forest, level, slot, row, table.log_proposal[row])
            if not ends_step(table, row):
                moving[left], sources[left] = slot, row
                targets[left] = own_row(table, forest.after, row)
                left += 1
        count = left
    return _take_out_huge(forest, level)


def _share(
    table: Table, forest: Forest, level: int, slot: int, source: int, target: int, which: int
) -> None:
    """All particles count as having drawn a parameter from the prior of the first to reach it."""
    parameters = forest.parameters
    cell = cell_of(table, parameters, table.site[source], which)
    parameters.culprit[0] = source
    if parameters.state[cell] != HELD:
        if not forest.recording:
            raise NotShared
        settle(table, parameters, cell, source)
    donor = parameters.row[cell]
    step(table, source, target, REUSE + RECORDING * forest.recording, donor)
    own, common = table.log_prior[target], table.log_prior[donor]
    if forest.recording and own != common and not abs(own - common) < _ROUNDING:
        raise NotShared
    book(table, forest, level, slot, target, common)


def _take_out_huge(forest: Forest, level: int) -> Any:
    top, found = -math.inf, False
    for slot in range(forest.size):
        if forest.log_weight[level + slot] > -math.inf:
            top, found = max(top, forest.huge[slot]), found or forest.huge[slot] != 0
    if not found:
        return 0.0
    for slot in range(forest.size):
        forest.log_weight[level + slot] += forest.huge[slot] - top
    return top


def filter_round(table: Table, forest: Forest, old: int, new: int, count: int, which: int) -> Any:
    """After `find_group`: resample if the effective size is below half, and `grow`."""
    log_mean, total, squares = weigh_group(table, forest, old, count), 0, 0
    any_dead = False
    for place in range(count):
        weight, forest.ancestors[place] = forest.weights[place], place
        total, squares = total + weight, squares + weight * weight
        any_dead |= forest.log_weight[old + forest.group[place]] == -math.inf
    due = any_dead or 2 * total * total < count * squares
    if due:
        systematic(table.chooser, forest.weights, count, NOBODY, forest.ancestors)
    branch(table, forest, old, new, count)
    if due:
        level_out(forest, new, count, log_mean)
    return grow(table, forest, new, count, which)


def level_out(forest: Forest, level: int, count: int, log_mean: Any) -> None:
    for place in range(count):
        forest.log_weight[level + forest.group[place]] = log_mean
