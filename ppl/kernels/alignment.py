"""Choose how a table's forests line up their particles: by count of scores, or by address.

Counting suits runs that take different paths over the same data, as around a change point.
Addresses suit runs that make different numbers of scores on the way to the same datum. Both are
valid, so short filters try both. An estimate of the evidence is unbiased, so the noisier it is, the
lower its logarithm tends to be.
"""

import math
from typing import Any

import numpy as np

from ppl.kernels.forest import Forest, filter_round, find_group, new_forest, plant, weigh_all
from ppl.kernels.parameters import Parameters
from ppl.kernels.table import DONE, Table

TRIAL_SIZE = 100
_TRIALS = 8
_MARGIN = 0.1  # in the log evidence
_EXTINCTION = 1.0  # how far below the worst survivor a filter that died out is put


def align(table: Table, root: int, parameters: Parameters, size: int = TRIAL_SIZE) -> None:
    """Set `table.by_address`. `root` is from `begin`, and filter 0's parameters are held."""
    engine = table.engine
    forest = new_forest(engine, size, parameters)

    def log_evidences(by_address: bool) -> list[float]:
        table.by_address[0] = int(by_address)
        return [engine.run(trial, table, forest, root)[0] for _ in range(_TRIALS)]

    table.by_address[0] = 0
    if engine.run(trial, table, forest, root)[1]:
        logs = np.array([log_evidences(False), log_evidences(True)])
        floor = min(logs[logs > -math.inf], default=0.0) - _EXTINCTION
        counted, addressed = np.maximum(logs, floor).mean(axis=1)
        table.by_address[0] = int(addressed > counted + _MARGIN)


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
