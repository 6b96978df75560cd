"""Warm a chain up, and settle how long its sweeps are to be."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ppl.kernels.moves import first_index
from ppl.kernels.run import SIZE, WORK, Run
from ppl.kernels.state import Kernel, State
from ppl.kernels.table import Memory, coordinate

_WINDOWS = 8
_FEWEST_SWEEPS = 20  # from which to judge an autocorrelation
_WANTED_TIME = 2.5  # sweeps for each effective draw
_FIRST, _LAST, _COUNT, _SUM, _SQUARES, _JUMPS, _FIELDS = range(7)


class Watch(NamedTuple):
    """Running sums for each coordinate, or for a site's log weight if it has none."""

    first: Memory
    sums: Memory


def warm_up(
    state: State,
    kernel: Kernel,
    sweeps: int,
    most_steps: float = 0,
    swept: Callable[[], None] = lambda: None,
) -> None:
    """While the chain mixes slowly, its effort grows, up to about `most_steps` steps a sweep."""
    engine, run = state.engine, state.run
    watch = Watch(engine.ints(), engine.floats())
    window = max(sweeps // _WINDOWS, _FEWEST_SWEEPS)
    size, work = float(run.facts[SIZE]), run.facts[WORK]
    state.length = max(1, run.facts[SIZE])
    for sweep in range(1, sweeps + 1):
        state.warmup_left = sweeps - sweep + 1
        kernel.move(state)
        swept()
        size += (run.facts[SIZE] - size) / min(sweep, window)
        state.length = max(1, round(size))
        if most_steps:
            engine.run(note, run, watch)
        if most_steps and sweep % window == 0:
            affordable = most_steps * window / max(run.facts[WORK] - work, 1)
            growth = min(engine.run(longest_time, watch, window) / _WANTED_TIME, affordable, 4)
            state.effort, work = max(1, round(state.effort * max(growth, 0.5))), run.facts[WORK]
    state.warmup_left = 0
    state.take_tallies()


def note(run: Run, watch: Watch) -> None:
    table, sums = run.table, watch.sums
    for position in range(run.facts[SIZE]):
        site = run.sites[position]
        row, size = run.following[run.holder[site]], table.dimension[site] + table.counts[site]
        first = first_index(run, watch.first, site, max(size, 1) * _FIELDS)
        for index in range(max(size, 1)):
            at = first + index * _FIELDS
            x = (
                coordinate(table, row, index)
                if size
                else table.log_prior[row] + table.log_score[row]
            )
            if not sums[at + _COUNT]:
                sums[at + _FIRST] = sums[at + _LAST] = x
            offset, jump = x - sums[at + _FIRST], x - sums[at + _LAST]
            sums[at + _LAST] = x
            sums[at + _COUNT] += 1.0
            sums[at + _SUM] += offset
            sums[at + _SQUARES] += offset * offset
            sums[at + _JUMPS] += jump * jump


def longest_time(watch: Watch, sweeps: int) -> float:
    """The longest autocorrelation time, as if each series were autoregressive. It starts afresh."""
    longest, sums = 1.0, watch.sums
    for at in range(1, watch.first[0], _FIELDS):
        count = sums[at + _COUNT]
        if 2 * count > sweeps and 0 < sums[at + _JUMPS] < math.inf:
            spread = sums[at + _SQUARES] - sums[at + _SUM] * sums[at + _SUM] / count
            longest = max(longest, 4 * spread / sums[at + _JUMPS] - 1)
        for field in range(_FIELDS):
            sums[at + field] = 0.0
    return longest
