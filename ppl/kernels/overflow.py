"""Reject proposals so far out in a prior's tail that the model's floats overflow or meet."""

import math
import traceback

import numpy as np

from ppl.errors import BeyondFloats, Line, is_library
from ppl.kernels.table import Memory, Table
from ppl.numerics.arrays import Floats

_LOG_REMOTE = -20.0


def _is_remote(table: Table) -> bool:
    """Whether a long step has just put a value far nearer to a bound, or further from it, than
    its prior ever would."""
    stretches = _first(table.log_jacobian, table.spare[0] + 1)
    return any(
        -math.inf < stretches[row] + table.log_prior[row] < _LOG_REMOTE
        for row in np.flatnonzero(np.abs(stretches) > -_LOG_REMOTE).tolist()
    )


def _first(memory: Memory, count: int) -> Floats:
    if isinstance(memory, dict):
        return np.fromiter((memory.get(row, 0.0) for row in range(count)), float, count)
    return np.asarray(memory[:count])


class Overflows:
    """For `engine.tolerates`. Any other error, or one with no continuous site, is the model's."""

    def __init__(self) -> None:
        self.count = 0
        self.first: Exception | None = None

    def watch(self, table: Table) -> None:
        def tolerates(error: Exception) -> bool:
            sites = range(1, table.engine.site_count + 1)
            if not any(table.dimension[site] for site in sites):
                return False
            if isinstance(error, OverflowError | BeyondFloats):
                if _is_remote(table):  # the walk's own doing, so not worth a warning
                    return True
            elif not (isinstance(error, ZeroDivisionError) and _is_remote(table)):
                return False
            self.count, self.first = self.count + 1, self.first or error
            return True

        table.engine.tolerates = tolerates

    def describe(self) -> str:
        assert self.first
        if isinstance(self.first, BeyondFloats):
            line, problem = self.first.line, self.first.problem.partition(". ")[0]
        else:
            frames = traceback.extract_tb(self.first.__traceback__)
            frame = [frames[-1], *(f for f in frames if not is_library(f.filename))][-1]
            line, problem = Line(frame.filename, frame.lineno or 0), str(self.first)
        return (
            f"{self.count:,} proposals were rejected because a number overflowed or underflowed, "
            f"first at {line} ({problem}). That is harmless unless the posterior reaches such "
            "values. Narrower priors avoid it."
        )
