"""Metropolis-Hastings moves that begin at one site, chosen uniformly."""

import math
from typing import Any, NamedTuple

from ppl.kernels.chooser import below, log, normal, uniform
from ppl.kernels.run import FIRST, NEW_SIZE, SIZE, Run, plan, propose, settle
from ppl.kernels.table import FRESH, PLACE, Memory, check_room, coordinate

_TARGET_RATE = 0.4
_LONGEST_LOG_STEP = 30.0
_EVERY_SITE = 1 << 62


class Scales(NamedTuple):
    """The size of a random walk's step, for each coordinate of each site."""

    first: Memory
    """By site: the index of its first coordinate, from 1. Entry 0 is the last index in use."""
    log_scale: Memory
    updates: Memory


def any_site(run: Run) -> int:
    return int(run.sites[below(run.table.chooser, run.facts[SIZE])])


def dimension_correction(run: Run) -> Any:
    """The log chance of picking the same site in the proposed run, over that in this one."""
    size, new_size, chooser = run.facts[SIZE], run.facts[NEW_SIZE], run.table.chooser
    return 0.0 if size == new_size else log(chooser, size) - log(chooser, new_size)


def redraw(run: Run, site: int, count: int, tally: Memory) -> None:
    """Draw `count` choices afresh, from this site on."""
    settle(run, propose(run, run.holder[site], count) + dimension_correction(run), tally)


def redraw_sites(run: Run, steps: int, fewest: int, most: int, tally: Memory) -> None:
    for _ in range(steps if run.facts[SIZE] else 0):
        count = fewest if fewest == most else fewest + below(run.table.chooser, most - fewest + 1)
        redraw(run, any_site(run), count, tally)


def redraw_pairs(run: Run, steps: int, tally: Memory) -> None:
    """Two sites at once, however far apart."""
    for _ in range(steps if run.facts[SIZE] else 0):
        plan(run, any_site(run), FRESH, 0)
        plan(run, any_site(run), FRESH, 0)
        log_ratio = propose(run, run.facts[FIRST], 0)
        settle(run, log_ratio + dimension_correction(run) + dimension_correction(run), tally)


def redraw_all(run: Run, steps: int, tally: Memory) -> None:
    for _ in range(steps if run.facts[SIZE] else 0):
        settle(run, propose(run, run.facts[FIRST], _EVERY_SITE), tally)


def walk_sites(
    run: Run, steps: int, scales: Scales, adapting: bool, walks: Memory, redraws: Memory
) -> None:
    for _ in range(steps if run.facts[SIZE] else 0):
        walk_site(run, any_site(run), scales, adapting, walks, redraws)


def walk_site(
    run: Run, site: int, scales: Scales, adapting: bool, walks: Memory, redraws: Memory
) -> None:
    """Walk each coordinate of a site from `any_site`, or redraw it: always, if it has none."""
    table = run.table
    size = table.dimension[site] + table.counts[site]
    if not size or not below(table.chooser, 2 if table.counts[site] else 6):
        redraw(run, site, 1, redraws)
        return
    first = first_index(run, scales.first, site, size)
    for index in range(size):
        log_scale = scales.log_scale[first + index]
        accepted = _walk(run, site, size, index, math.exp(log_scale), walks)
        if adapting:
            scales.updates[first + index] += 1
            log_scale += (accepted - _TARGET_RATE) * 2 / scales.updates[first + index] ** 0.5
            lowest = 0.0 if table.counts[site] else -_LONGEST_LOG_STEP
            scales.log_scale[first + index] = min(max(log_scale, lowest), _LONGEST_LOG_STEP)


def first_index(run: Run, first: Memory, site: int, size: int) -> int:
    """Give each site `size` indexes of its own, when it is first seen."""
    if not first[site]:
        first[site] = first[0] + 1
        first[0] += size
        check_room(run.table, first[0])
    return int(first[site])


def _walk(run: Run, site: int, size: int, index: int, scale: float, tally: Memory) -> bool:
    table, start = run.table, run.holder[site]
    chooser = table.chooser
    for other in range(size):
        table.given[other] = coordinate(table, run.following[start], other)
    if table.counts[site]:
        reach = int(scale) * (1 if below(chooser, 3) else 8)  # to leave a local mode
        table.given[0] += (1 + below(chooser, reach)) * (2 * below(chooser, 2) - 1)
    else:
        # No one scale suits a funnel, or the far modes of a tiny shape.
        stretch = 1.0 if below(chooser, 4) else math.exp(7.0 * uniform(chooser) - 4.0)
        table.given[index] += scale * stretch * normal(chooser)
    plan(run, site, PLACE, 0)
    return settle(run, propose(run, start, 0) + dimension_correction(run), tally)
