"""Find the variables that make backward weights look to the end of a run, by trying a splice."""

from collections.abc import Iterator

from ppl.backends.tables.python import PythonEngine
from ppl.backends.tables.sameness import differing_variables
from ppl.errors import Line
from ppl.kernels.chooser import Chooser
from ppl.kernels.table import DONE, FRESH, REUSE, Table, begin, new_row, rejoins, step
from ppl.lang.lowering.syntax import is_hidden
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Stream

_TRIALS = 12
_MOST_CHOICES, _MOST_IN_THE_PAST = 120, 40


def lasting_variables(prepared: Prepared) -> dict[str, Line] | None:
    """Those that still tell two pasts apart after a long stretch of equal choices.

    None if no run was long enough to tell.
    """
    found: dict[str, Line] | None = None
    with prepared.guarded(repeatable=False):
        for seed in range(_TRIALS):
            engine = PythonEngine(prepared, Chooser(Stream(seed)), "python")
            table = engine.table
            own, other = list(_paused_rows(table)), list(_paused_rows(table))
            cut = min(len(own) // 2, _MOST_IN_THE_PAST)
            if not 0 < cut < min(len(own) - 1, len(other)) or not any(
                table.scores[row] for row in own[1:]
            ):
                continue
            row, found = other[cut], found or {}
            for source, donor in zip(own[cut:], own[cut + 1 :]):
                if table.site[row] != table.site[source]:
                    break
                step(table, row, row, REUSE, donor)
            if table.site[row] == table.site[own[-1]] and not rejoins(table, row, own[-1]):
                variables = differing_variables(engine.machine(row), engine.machine(own[-1]))
                found |= {_shown(name): line for name, line in variables} or {
                    _shown("."): engine.machine(row).line
                }
    return found


def _shown(name: str) -> str:
    return "a value with no name, such as a loop's range" if is_hidden(name) else name


def _paused_rows(table: Table) -> Iterator[int]:
    begin(table, row := new_row(table), False)
    for _ in range(_MOST_CHOICES):
        if table.site[row] == DONE:
            return
        yield row
        step(table, row, row := new_row(table), FRESH, 0)
