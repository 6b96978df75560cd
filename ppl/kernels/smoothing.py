"""Forward filtering, and backward sampling by Metropolis steps (Bunch and Godsill, 2013).

Each draw starts from its ancestor and tries other particles, so it costs the same however many
particles there are.
"""

import math
from typing import Any, NamedTuple

from ppl.kernels.chooser import accept
from ppl.kernels.forest import (
    Forest,
    filter_round,
    find_group,
    new_forest,
    plant,
    weigh_all,
    weigh_group,
)
from ppl.kernels.futures import Futures, attach, follow, new_futures, push
from ppl.kernels.offspring import NOBODY, accumulate, draw
from ppl.kernels.parameters import memories, new_parameters, own_row
from ppl.kernels.table import Engine, Memory, Table, begin, check_room, rerun

LOOKAHEAD = 200
"""Two pasts are exchanged only if they rejoin within so many steps, which keeps the cost linear."""
_TRIES = 2


class Smoother(NamedTuple):
    forest: Forest
    futures: Futures
    # By draw.
    slot: Memory
    proposed: Memory
    result: Memory
    """A row made by `rerun`."""
    copies: Memory
    """By slot: how many draws pass through it."""
    rows: Memory
    log_evidence: Memory
    """Entry 0."""


def new_smoother(engine: Engine, particles: int, draws: int) -> Smoother:
    fields = memories(engine, Smoother._fields[2:], "log_evidence")
    forest = new_forest(engine, particles, new_parameters(engine, 1, engine.ints()))
    return Smoother(forest, new_futures(engine, draws), **fields)


def filter_forward(table: Table, state: Smoother, done: int, most: int) -> tuple[int, bool]:
    """Go on from round `done` to `most` or the end. Gives the round reached, and whether any
    group's particles stood at different sites."""
    forest, size, mixed = state.forest, state.forest.size, False
    if not done:
        check_room(table, state.futures.lanes)
        root = own_row(table, state.rows, 0)
        begin(table, root, False)
        plant(table, forest, 0, root)
        state.log_evidence[0] = table.log_score[root] + table.huge_score[root]
    for round in range(done, most):
        level = round * size
        count, site = find_group(table, forest, level), 0
        if not count:
            state.log_evidence[0] += weigh_all(table, forest, level)
            return round, mixed
        for place in range(count):
            own = table.site[forest.last[level + forest.group[place]]]
            mixed |= own != 0 and site != 0 and own != site
            site = max(site, own)
        state.log_evidence[0] += filter_round(table, forest, level, level + size, count, 0)
    return most, mixed


def sample_backward(table: Table, state: Smoother, rounds: int, round: int, stop: int) -> Any:
    """Choose each draw's particles, from `round` down to `stop`, and its result after round 1.

    Gives the least effective number of particles that the draws passed through in a round.
    """
    forest, futures, size = state.forest, state.futures, state.forest.size
    draws, least = futures.lanes, math.inf
    if round == rounds:
        weigh_all(table, forest, rounds * size)
        last = accumulate(forest.weights, size)
        for lane in range(draws):
            state.slot[lane], futures.lane[lane] = draw(table.chooser, forest.weights, last), lane
    for level in range(round * size, stop * size, -size):
        least = min(least, _spread(state))
        _step_back(table, state, level)
    if not stop:
        for lane in range(draws):
            height = futures.height[lane]
            for index in range(height):
                state.rows[height - index] = futures.rows[index * draws + lane]
            state.result[lane] = rerun(table, state.rows, height + 1)
    return least


def _spread(state: Smoother) -> float:
    draws, squares = state.futures.lanes, 0
    for lane in range(draws):
        state.copies[state.slot[lane]] = 0
    for lane in range(draws):
        squares += 2 * state.copies[state.slot[lane]] + 1
        state.copies[state.slot[lane]] += 1
    return draws * draws / squares


def _step_back(table: Table, state: Smoother, level: int) -> None:
    forest, futures = state.forest, state.futures
    before = level - forest.size
    for lane in range(futures.lanes):
        node = level + state.slot[lane]
        state.proposed[lane] = parent = forest.parent[node]
        if parent != NOBODY:
            push(table, futures, lane, forest, node)
            state.slot[lane] = parent - before
    if not before:
        return
    count = find_group(table, forest, before)
    weigh_group(table, forest, before, count)
    last = accumulate(forest.weights, count)
    for _ in range(_TRIES):
        for lane in range(futures.lanes):
            futures.log_weight[lane] = -math.inf
            if state.proposed[lane] != NOBODY:
                slot = forest.group[draw(table.chooser, forest.weights, last)]
                state.proposed[lane], futures.log_weight[lane] = slot, 0.0
                futures.start[lane] = forest.last[before + slot]
        follow(table, futures, futures.lanes, LOOKAHEAD)
        for lane in range(futures.lanes):
            if accept(table.chooser, futures.log_weight[lane]):
                state.slot[lane] = state.proposed[lane]
                attach(table, futures, lane, futures.start[lane])
