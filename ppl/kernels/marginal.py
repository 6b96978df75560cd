"""Particle filters as the states of a chain over parameters (Andrieu, Doucet and Holenstein, 2010).

Each filter has its own values at the watched sites, and an unbiased estimate of their likelihood.
It draws a value that it was not given from the prior, so the set of parameters may vary.
"""

import math
from typing import Any, NamedTuple

from ppl.kernels.chooser import accept, below, flip, normal, uniform
from ppl.kernels.forest import (
    Forest,
    copy_node,
    filter_round,
    find_group,
    new_forest,
    plant,
    weigh_all,
)
from ppl.kernels.offspring import accumulate, draw
from ppl.kernels.parameters import (
    ABSENT,
    HELD,
    KEPT,
    PLACED,
    Parameters,
    cell_of,
    memories,
    new_parameters,
    own_row,
    settle,
)
from ppl.kernels.table import (
    Engine,
    Memory,
    Table,
    begin,
    check_room,
    coordinate,
    copy_row,
    new_row,
)

TO_THE_END = 2**62
_WALKS_PER_LEAP, _LEAP = 10, 3.0


class Filters(NamedTuple):
    """Numbered filters, each with two levels that it uses in turn. The last is for proposals."""

    forest: Forest
    root: int
    # By filter.
    rounds: Memory
    log_mean: Memory
    log_huge: Memory
    """The two add up to the log likelihood of the rounds so far, less the root's scores."""
    overflows: Memory
    """Entry 0: how many particles the running filter has lost to an overflow."""


class Proposal(NamedTuple):
    walk: Any
    """The chance of a Gaussian step on all coordinates. Otherwise some parameters are redrawn."""
    factor: Memory
    """The lower triangle of a square root of its covariance, row by row."""
    noise: Memory
    tally: Memory
    """Steps tried and accepted, then redraws tried and accepted."""


def new_filters(table: Table, count: int, particles: int) -> Filters:
    root = new_row(table)
    begin(table, root, True)
    fields = memories(table.engine, Filters._fields[2:], "log_mean", "log_huge")
    parameters = new_parameters(table.engine, count + 1, table.named)
    return Filters(new_forest(table.engine, particles, parameters, True), root, **fields)


def new_proposal(engine: Engine, walk: Any) -> Proposal:
    return Proposal(walk, engine.floats(), engine.floats(), engine.ints())


def _level(filters: Filters, which: int, rounds: int) -> int:
    return (2 * which + rounds % 2) * filters.forest.size


def advance(table: Table, filters: Filters, which: int, rounds: int) -> bool:
    """Run a filter until it has made so many rounds. True if it then has further to go."""
    forest, done = filters.forest, filters.rounds[which]
    filters.overflows[0] = 0
    if not done:
        plant(table, forest, _level(filters, which, done), filters.root)
        filters.log_huge[which] = 0.0
    while True:
        old, new = _level(filters, which, done), _level(filters, which, done + 1)
        count = find_group(table, forest, old)
        if not count or done >= rounds:
            filters.rounds[which], filters.log_mean[which] = done, weigh_all(table, forest, old)
            return count > 0
        filters.log_huge[which] += filter_round(table, forest, old, new, count, which)
        done += 1
        if filters.overflows[0] >= forest.size:  # each is slow, and such parameters are absurd
            for node in range(new, new + forest.size):
                forest.last[node], forest.log_weight[node] = 0, -math.inf


def copy_filter(table: Table, filters: Filters, source: int, target: int) -> None:
    forest, rounds = filters.forest, filters.rounds[source]
    old, new = _level(filters, source, rounds), _level(filters, target, rounds)
    for slot in range(forest.size):
        copy_node(table, forest, old + slot, new + slot)
    filters.rounds[target], filters.log_mean[target] = rounds, filters.log_mean[source]
    filters.log_huge[target] = filters.log_huge[source]
    _copy_parameters(table, filters, source, target, HELD)


def _copy_parameters(table: Table, filters: Filters, source: int, target: int, state: int) -> None:
    parameters = filters.forest.parameters
    for number in range(1, parameters.site[0] + 1):
        old, new = number * parameters.filters + source, number * parameters.filters + target
        held = parameters.state[old] == HELD
        parameters.state[new] = state if held else ABSENT
        if held:
            copy_row(table, parameters.row[old], own_row(table, parameters.row, new))


def _walk(table: Table, filters: Filters, proposal: Proposal, which: int) -> None:
    """At times one coordinate leaps by itself, to leave a plateau or a shape that has collapsed."""
    parameters, chooser = filters.forest.parameters, table.chooser
    width = parameters.end[parameters.site[0]]
    check_room(table, width * width)
    leaper = below(chooser, width * _WALKS_PER_LEAP)
    for number in range(1, parameters.site[0] + 1):
        cell, start = number * parameters.filters + which, parameters.end[number - 1]
        for index in range(start, parameters.end[number]):
            proposal.noise[index], row, shift = normal(chooser), index * (index + 1) // 2, 0.0
            if leaper >= width:
                for other in range(index + 1):
                    shift += proposal.factor[row + other] * proposal.noise[other]
            elif leaper == index:
                shift = (_LEAP + proposal.factor[row + index]) * (2.0 * uniform(chooser) - 1.0)
            if parameters.state[cell] != ABSENT:
                parameters.state[cell] = PLACED
                table.given[index] = coordinate(table, parameters.row[cell], index - start) + shift


def _forget(table: Table, filters: Filters, which: int) -> None:
    """One parameter, and at times others with it, since a condition may tie them together."""
    parameters = filters.forest.parameters
    count = parameters.site[0]
    if count:
        chosen, others = 1 + below(table.chooser, count), below(table.chooser, 4) == 0
        for number in range(1, count + 1):
            if number == chosen or (others and below(table.chooser, 2) == 0):
                parameters.state[number * parameters.filters + which] = ABSENT


def move(table: Table, filters: Filters, proposal: Proposal, which: int, rounds: int) -> None:
    """One Metropolis-Hastings step. The prior of what is drawn or dropped cancels its proposal."""
    walked = propose(table, filters, proposal, which)
    advance(table, filters, filters.forest.parameters.filters - 1, rounds)
    decide(table, filters, proposal, which, walked)


def propose(table: Table, filters: Filters, proposal: Proposal, which: int) -> bool:
    """Set up the last filter. True for a walk, and False for a redraw."""
    parameters = filters.forest.parameters
    spare, walks = parameters.filters - 1, flip(table.chooser, proposal.walk)
    _copy_parameters(table, filters, which, spare, KEPT)
    if walks:
        _walk(table, filters, proposal, spare)
    else:
        _forget(table, filters, spare)
    filters.rounds[spare], parameters.log_ratio[0] = 0, 0.0
    return walks


def decide(table: Table, filters: Filters, proposal: Proposal, which: int, walked: bool) -> bool:
    parameters = filters.forest.parameters
    spare = parameters.filters - 1
    proposal.tally[0 if walked else 2] += 1
    if filters.log_mean[spare] == -math.inf:
        return False
    log_ratio = (filters.log_mean[spare] - filters.log_mean[which]) + (
        filters.log_huge[spare] - filters.log_huge[which]
    )
    if not accept(table.chooser, log_ratio + parameters.log_ratio[0]):
        return False
    proposal.tally[1 if walked else 3] += 1
    copy_filter(table, filters, spare, which)
    return True


def settle_leading(table: Table, filters: Filters, which: int, rows: Memory) -> int:
    """Settle the parameters that precede every other choice, and count them; 0 if they are
    impossible. `rows` gets the run so far."""
    parameters, count = filters.forest.parameters, 0
    rows[0] = filters.root
    while parameters.marked[table.site[rows[count]]]:
        cell = cell_of(table, parameters, table.site[rows[count]], which)
        if parameters.state[cell] != HELD:
            settle(table, parameters, cell, rows[count])
        count += 1
        rows[count] = parameters.row[cell]
    return count if table.log_score[rows[count]] > -math.inf else 0


def draw_run(table: Table, filters: Filters, which: int) -> int:
    """A new row with one of a finished filter's runs, chosen by weight."""
    forest, level = filters.forest, _level(filters, which, filters.rounds[which])
    weigh_all(table, forest, level)
    slot = draw(table.chooser, forest.weights, accumulate(forest.weights, forest.size))
    row = new_row(table)
    copy_row(table, forest.last[level + slot], row)
    return row


def advance_all(table: Table, filters: Filters, count: int, rounds: int) -> bool:
    unfinished = False
    for which in range(count):
        unfinished |= advance(table, filters, which, rounds)
    return unfinished


def move_all(table: Table, filters: Filters, proposal: Proposal, count: int, rounds: int) -> None:
    for which in range(count):
        move(table, filters, proposal, which, rounds)


def copy_all(
    table: Table, filters: Filters, count: int, sources: Memory, targets: Memory, restart: bool
) -> None:
    """With `restart`, the targets take only the parameters, and are yet to be advanced."""
    for index in range(count):
        if restart:
            _copy_parameters(table, filters, sources[index], targets[index], KEPT)
            filters.rounds[targets[index]] = 0
        else:
            copy_filter(table, filters, sources[index], targets[index])


def draw_all(table: Table, filters: Filters, count: int, chosen: Memory) -> None:
    """Replace each filter's number with one of its runs."""
    for index in range(count):
        chosen[index] = draw_run(table, filters, chosen[index])


def read_coordinates(table: Table, parameters: Parameters, count: int, out: Memory) -> int:
    """Write each filter's in turn, with NaN for those that it lacks. Gives how many each has."""
    width = parameters.end[parameters.site[0]]
    check_room(table, count * width)
    for which in range(count):
        for number in range(1, parameters.site[0] + 1):
            cell, start = number * parameters.filters + which, parameters.end[number - 1]
            for index in range(start, parameters.end[number]):
                out[which * width + index] = math.nan
                if parameters.state[cell] == HELD:
                    row = parameters.row[cell]
                    out[which * width + index] = coordinate(table, row, index - start)
    return int(width)
