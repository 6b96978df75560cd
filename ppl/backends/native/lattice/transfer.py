"""Turn a table's run into a path, and back. For numba."""

from ppl.backends.native.lattice.levels import Lattice, Unsuited, path
from ppl.backends.native.lattice.sweep import sweeps
from ppl.backends.native.tables.pointers import address, floats_at
from ppl.kernels.run import FIRST, Run
from ppl.kernels.table import DONE, PLACE, REUSE, Memory, coordinate, is_alive, step


def path_length(run: Run) -> int:
    table, row, length = run.table, run.facts[FIRST], 0
    while table.site[row] != DONE:
        row, length = run.following[row], length + max(table.dimension[table.site[row]], 1)
    return length


def read_run(run: Run, values: Memory, marked: Memory, words: Memory, held: Memory) -> None:
    """`values` is the table's column of the choices that have no coordinates."""
    table, row, at = run.table, run.facts[FIRST], 0
    while table.site[row] != DONE:
        site, row = table.site[row], run.following[row]
        size = table.dimension[site] + table.counts[site]
        words[at], held[at] = values[row], marked[site]
        for index in range(size):
            floats_at(address(words))[at + index] = coordinate(table, row, index)
        at += max(size, 1)


def write_run(run: Run, values: Memory, words: Memory) -> bool:
    """Every path passes the same sites, so the rows keep their links.

    False if the table rules the path out, as it does a draw that overflowed.
    """
    table, source, at = run.table, run.facts[FIRST], 0
    while table.site[source] != DONE:
        site, target = table.site[source], run.following[source]
        size = table.dimension[site] + table.counts[site]
        values[target] = words[at]
        for index in range(size):
            table.given[index] = floats_at(address(words))[at + index]
        step(table, source, target, PLACE if size else REUSE, 0 if size else target)
        if not is_alive(table, target):
            return False
        source, at = target, at + max(size, 1)
    return True


def sweep_run(
    run: Run, lattice: Lattice, values: Memory, marked: Memory, held: Memory, tally: Memory
) -> None:
    read_run(run, values, marked, path(lattice, 0), held)
    sweeps(lattice, 1, tally)
    if not write_run(run, values, path(lattice, 1)):
        write_run(run, values, path(lattice, 0))
        raise Unsuited
