"""Choose how a table's forests line up their particles: by count of scores, or by address.

Counting suits runs that take different paths over the same data, as around a change point.
Addresses suit runs that make different numbers of scores on the way to the same datum. Both are
valid, so short filters try both. An estimate of the evidence is unbiased, so the noisier it is, the
lower its logarithm tends to be.
"""

import math
import statistics
from typing import Any

from ppl.kernels.forest import Forest, filter_round, find_group, new_forest, plant, weigh_all
from ppl.kernels.parameters import Parameters
from ppl.kernels.table import DONE, Table

TRIAL_SIZE = 100
_TRIALS = 7
_MARGIN = 0.5  # in the log evidence


def align(table: Table, root: int, parameters: Parameters, size: int = TRIAL_SIZE) -> None:
    """Set `table.by_address`. `root` is from `begin`, and filter 0's parameters are held."""
    engine = table.engine
    forest = new_forest(engine, size, parameters)

    def typical(by_address: bool) -> float:
        table.by_address[0] = int(by_address)
        return float(
            statistics.median(engine.run(trial, table, forest, root)[0] for _ in range(_TRIALS))
        )

    table.by_address[0] = 0
    if engine.run(trial, table, forest, root)[1]:
        table.by_address[0] = int(typical(True) > typical(False) + _MARGIN)


def trial(table: Table, forest: Forest, root: int) -> tuple[Any, bool]:
    """A filter's log evidence, and whether its particles ever differed in site or in count."""
    old, new, huge, apart = 0, forest.size, 0.0, False
    plant(table, forest, old, root)
    while True:
        count = find_group(table, forest, old)
        if not count:
            break
        huge += filter_round(table, forest, old, new, count, 0)
        old, new = new, old
        apart |= _differ(table, forest, old)
    log_mean = weigh_all(table, forest, old)
    return log_mean + huge if log_mean > -math.inf else log_mean, apart


def has_parted(table: Table, forest: Forest) -> bool:
    """Whether the particles ever differed in site or in count, in a forest that kept its levels."""
    level = 0
    while find_group(table, forest, level):
        if _differ(table, forest, level):
            return True
        level += forest.size
    return False


def _differ(table: Table, forest: Forest, level: int) -> bool:
    site = clock = 0
    for node in range(level, level + forest.size):
        own = table.site[forest.last[node]]
        if own != DONE:
            if site != DONE and (own != site or forest.clock[node] != clock):
                return True
            site, clock = own, forest.clock[node]
    return False
