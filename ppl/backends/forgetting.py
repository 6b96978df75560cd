"""Tell a state, which the run forgets, from a parameter, which bears on it to the end."""

from contextlib import suppress

import numpy as np

from ppl.backends.tables.python import PythonEngine
from ppl.kernels.chooser import Chooser
from ppl.kernels.table import DONE, FRESH, REUSE, Table, begin, new_row, rejoins, step
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Stream

_TRIES = 8


def is_forgotten(prepared: Prepared, name: str) -> bool:
    """Whether two runs that differ only in the choice called `name` come to the same state."""
    with suppress(Exception), prepared.guarded(repeatable=False):  # such as a need for replay
        table = PythonEngine(prepared, Chooser(Stream(0)), "python").table
        for _ in range(_TRIES):
            if (answer := _rejoins_after(table, name)) is not None:
                return answer
    return False


def _rejoins_after(table: Table, name: str) -> bool | None:
    """None if the name was not reached, or both runs made the same choice."""
    source, first, second = new_row(table), new_row(table), new_row(table)
    begin(table, source, False)
    while table.site[source] != DONE and table.engine.name(source) != name:
        step(table, source, source, FRESH, 0)
    if table.site[source] == DONE:
        return None
    step(table, source, first, FRESH, 0)
    step(table, source, second, FRESH, 0)
    if np.array_equal(table.engine.value(source, first), table.engine.value(source, second)):
        return None
    while table.site[first] == table.site[second] != DONE:
        if rejoins(table, first, second):
            return True
        step(table, first, first, FRESH, 0)
        step(table, second, second, REUSE, first)
    return False
