"""Backward weights for any program: how likely a chosen future is after each of many pasts.

A past takes the future's choices one by one, until it rejoins the future's own rows. From there
on the two have the same densities, so a Markov model needs one step, and no model needs to say
what its state is.
"""

import math
from typing import NamedTuple

from ppl.kernels.forest import Forest, ends_step
from ppl.kernels.parameters import memories, own_row
from ppl.kernels.table import (
    REUSE,
    Engine,
    Memory,
    Table,
    check_room,
    copy_row,
    rejoins,
    step,
    step_all,
)


class Futures(NamedTuple):
    """In each lane, the end of a run as a stack of rows, with its last row at the bottom."""

    lanes: int
    rows: Memory
    """By height, then lane."""
    # By lane.
    height: Memory
    site: Memory
    """Of the future's first choice."""
    # By past.
    start: Memory
    """The row where it ends."""
    lane: Memory
    log_weight: Memory
    depth: Memory
    """How many of the future's rows it has taken, and how many whole steps."""
    steps: Memory
    scratch: Memory
    # Working space.
    open: Memory
    sources: Memory
    targets: Memory
    donors: Memory


def new_futures(engine: Engine, lanes: int) -> Futures:
    return Futures(lanes, **memories(engine, Futures._fields[1:], "log_weight"))


def push(table: Table, futures: Futures, lane: int, forest: Forest, node: int) -> None:
    """Put the step that led to the node in front of the future."""
    row, height = forest.first[node], futures.height[lane] + 1
    while row != forest.last[node]:
        row, height = forest.after[row], height + 1
    check_room(table, height * futures.lanes)
    row = forest.first[node]
    for below in range(height - 1, futures.height[lane] - 1, -1):
        copy_row(table, row, own_row(table, futures.rows, below * futures.lanes + lane))
        row = forest.after[row]
    futures.height[lane] = height
    futures.site[lane] = table.site[forest.last[forest.parent[node]]]


def follow(table: Table, futures: Futures, count: int, most_steps: int) -> int:
    """Multiply each past's weight by the future's density after it, over that in its own rows.

    The weight is zero if the future's sites and steps do not fit the past, or if it has not
    rejoined in `most_steps`. Gives the most whole steps that a past took without rejoining.
    """
    size, furthest = 0, 0
    for past in range(count):
        if table.site[futures.start[past]] != futures.site[futures.lane[past]]:
            futures.log_weight[past] = -math.inf
        if futures.log_weight[past] > -math.inf:
            futures.open[size], futures.sources[size] = past, futures.start[past]
            futures.depth[past] = futures.steps[past] = 0
            size += 1
    while size:
        for index in range(size):
            past = futures.open[index]
            lane = futures.lane[past]
            futures.depth[past] += 1
            height = futures.height[lane] - futures.depth[past]
            futures.donors[index] = futures.rows[height * futures.lanes + lane]
            futures.targets[index] = own_row(table, futures.scratch, past)
        step_all(table, size, futures.sources, futures.targets, REUSE, futures.donors)
        left = 0
        for index in range(size):
            past, row, own = futures.open[index], futures.targets[index], futures.donors[index]
            fits = table.site[row] == table.site[own] and table.log_score[row] > -math.inf
            if not fits or ends_step(table, row) != ends_step(table, own):
                futures.log_weight[past] = -math.inf
                continue
            futures.log_weight[past] += (
                (table.log_prior[row] - table.log_prior[own])
                + (table.log_score[row] - table.log_score[own])
                + (table.huge_score[row] - table.huge_score[own])
            )
            if rejoins(table, row, own):
                continue
            futures.steps[past] += ends_step(table, row)
            furthest = max(furthest, futures.steps[past])
            if futures.steps[past] >= most_steps:
                futures.log_weight[past] = -math.inf
            else:
                futures.open[left], futures.sources[left] = past, row
                left += 1
        size = left
    return furthest


def attach(table: Table, futures: Futures, lane: int, source: int) -> None:
    """Make the future's rows follow from this past, to which `follow` gave a positive weight."""
    for height in range(futures.height[lane] - 1, -1, -1):
        cell = height * futures.lanes + lane
        old, new = futures.rows[cell], own_row(table, futures.scratch, 0)
        step(table, source, new, REUSE, old)
        futures.rows[cell], futures.scratch[0], source = new, old, new
        if rejoins(table, new, old):
            return
