"""What compiled code needs in order to compare two saved states."""

from typing import Any

import numpy as np

from ppl.backends.native.compiler.program import Program
from ppl.backends.native.control import DONE
from ppl.backends.native.memory import reference_layouts
from ppl.backends.native.tables import rows
from ppl.backends.native.tables.primitives import MOST_BLOCKS
from ppl.numerics.arrays import Ints


def comparison_settings(program: Program, fixed: int) -> tuple[dict[int, int], dict[int, Any]]:
    """Numbers and memories for the control block. The heap starts with `fixed` words of input."""
    periods, references = reference_layouts(program)
    return {rows.FIXED: fixed, rows.WIDEST_LAYOUT: references.shape[1]}, {
        rows.COMPARISONS: _plan(program).data,
        rows.PERIODS: periods.data,
        rows.REFERENCES: references.astype(np.int64).ravel().data,
        rows.STACK: np.empty(3 * MOST_BLOCKS + 6, np.int64).data,
    }


def _plan(program: Program) -> Ints:
    """The entries for a label run from the position at its index to that at the next."""
    count = max([DONE, *program.stops]) + 2
    starts, entries = [], list[int]()
    for label in range(count):
        starts.append(count + len(entries))
        if stop := program.stops.get(label):
            entries += (word for pair in stop.comparisons for word in pair)
    return np.array(starts + entries, np.int64)
