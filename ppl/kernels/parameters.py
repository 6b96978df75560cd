"""The sites whose values all particles of a filter share."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ppl.errors import ModelError
from ppl.kernels.table import (
    PLACE,
    PRIOR,
    REUSE,
    Engine,
    Memory,
    Table,
    check_room,
    copy_row,
    new_row,
    step,
)

ABSENT, KEPT, PLACED, HELD = range(4)
"""A cell's state. Before a filter reaches the site: to be drawn from the prior, to keep the value
in its row, or to take the coordinates in `table.given`. And after."""


class Parameters(NamedTuple):
    """Parameters are numbered from 1 as they are met. Each has a cell for each filter."""

    filters: int
    # By site.
    marked: Memory
    """Not 0 for a parameter."""
    number: Memory
    site: Memory
    """By number. Entry 0 is how many there are."""
    end: Memory
    """By number: its coordinates lie between the end before and this one."""
    row: Memory
    state: Memory
    log_ratio: Memory
    """Entry 0: the log ratio of new to old prior densities, over the KEPT and PLACED cells."""
    culprit: Memory
    """Entry 0: a row that waits at the site about which NotShared was raised."""


class NotShared(Exception):
    """Whether a run has some parameter, or its prior, depends on a choice that is not one."""


def new_parameters(engine: Engine, filters: int, marked: Memory) -> Parameters:
    return Parameters(filters, marked, **memories(engine, Parameters._fields[2:], "log_ratio"))


def not_shared(engine: Engine, parameters: Parameters) -> ModelError:
    name = engine.name(parameters.culprit[0])
    return ModelError(
        f"{name!r} cannot be a parameter by itself: its prior, or whether a run samples it, "
        "depends on an earlier choice that is not a parameter. Name that choice and add it to "
        f"the parameters, or leave {name!r} out of them."
    )


def memories(engine: Engine, names: Iterable[str], *floats: str) -> dict[str, Memory]:
    """One for each name, of ints unless it is among `floats`."""
    return {name: engine.floats() if name in floats else engine.ints() for name in names}


def own_row(table: Table, rows: Memory, index: int) -> int:
    """The row that belongs at this index, which is made on first use."""
    if not rows[index]:
        rows[index] = new_row(table)
    return int(rows[index])


def cell_of(table: Table, parameters: Parameters, site: int, which: int) -> int:
    if not parameters.number[site]:
        number = parameters.number[site] = parameters.site[0] = parameters.site[0] + 1
        check_room(table, (number + 1) * parameters.filters)
        parameters.site[number] = site
        size = table.dimension[site] + table.counts[site]
        parameters.end[number] = parameters.end[number - 1] + size
    return int(parameters.number[site] * parameters.filters + which)


def settle(table: Table, parameters: Parameters, cell: int, source: int) -> None:
    """Give the cell its value, as the first particle reaches the site."""
    state, old = parameters.state[cell], own_row(table, parameters.row, cell)
    new = own_row(table, parameters.row, 0)
    parameters.state[cell], parameters.row[cell], parameters.row[0] = HELD, new, old
    way, donor = PRIOR if state == ABSENT else REUSE, old
    if state == PLACED:
        way, donor = PLACE, parameters.end[cell // parameters.filters - 1]
    step(table, source, new, way, donor)
    if state != ABSENT:
        parameters.log_ratio[0] += table.log_prior[new] - table.log_prior[old]
    if state == PLACED and table.log_prior[new] > -math.inf:
        parameters.log_ratio[0] += table.log_jacobian[new] - table.log_jacobian[old]


def take_from_run(
    table: Table, parameters: Parameters, rows: Memory, count: int, state: int
) -> None:
    """Give filter 0 the values of the run in `rows[:count]`."""
    for number in range(1, parameters.site[0] + 1):
        parameters.state[number * parameters.filters] = ABSENT
    for index in range(1, count):
        site = table.site[rows[index - 1]]
        if parameters.marked[site]:
            cell = cell_of(table, parameters, site, 0)
            copy_row(table, rows[index], own_row(table, parameters.row, cell))
            parameters.state[cell] = state
