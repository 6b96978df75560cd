"""A table of checkpoints: all that a Markov kernel sees of a model.

A *row* is a run that is paused just before a `sample`, or is done, together with the step that
brought it there: one choice, and the scores that followed. So a whole run is a sequence of rows,
the first made by `begin` and each other by `step` from the one before. Rows are numbered from 1;
they are slots, which `new_row` hands out and only `step`, `begin` and `copy_row` change.

A *site* numbers an address together with its name and its distribution's class and size, from 1
in order of first sight. A value may be reused only at its own site, and no run passes one twice.

A kernel is written once, as plain functions of a table, and CPython, numba and the exact checker
all run it. For that it must:

- take randomness and logarithms from `ppl.kernels.chooser`, with `table.chooser`;
- keep its state in NamedTuples of numbers and *memories*. A memory, from `engine.ints()` or
  `engine.floats()`, is an endless array of zeros that can only be indexed, from 0 upwards;
- be called through `engine.run(function, *arguments)`, which compiles it if the model is
  compiled. Called directly, it drives any table from CPython.

`ppl.backends.tables.jobs` makes tables.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from ppl.errors import Line
from ppl.kernels.chooser import Chooser

A = TypeVar("A")
Memory: TypeAlias = Any

DONE = 0
"""The site of a run that has returned or has lost its weight."""

FRESH, PRIOR, REUSE, PLACE = range(4)
"""Ways to choose: from the site's proposal, or else its prior; from its prior; the value that
led to the row `donor`; at the coordinates in `table.given`, from the index `donor` on."""
RECORDING = 4
"""Added to a way, to keep named sites. Every step of the run needs it."""


class Engine(Protocol):
    """A back end's side of a table. Compiled kernels reach the first part through the functions."""

    def begin(self, target: int, recording: bool) -> None: ...
    def step(self, source: int, target: int, way: int, donor: int) -> None: ...
    def step_all(self, count: int, sources: Any, targets: Any, way: int, donors: Any) -> None: ...
    def rejoins(self, first: int, second: int) -> bool: ...
    def copy_row(self, source: int, target: int) -> None: ...
    def coordinate(self, row: int, index: int) -> float: ...
    def rank_site(self, row: int) -> None: ...

    backend: str
    tolerates: Callable[[Exception], bool] | None
    """Whether an error in the model only ends that run, with weight zero."""

    @property
    def site_count(self) -> int: ...

    @property
    def extinction(self) -> Line | None:
        """Where a run last lost its weight."""

    def ints(self) -> Memory: ...
    def floats(self) -> Memory: ...

    def run(self, function: Callable[..., A], *arguments: Any) -> A:
        """Call a module-level function of `ppl.kernels`, which returns numbers or nothing."""

    def name(self, row: int) -> str | None:
        """Of the site at which the row waits."""

    def dist(self, row: int) -> Any:
        """Of the site at which the row waits."""

    def value(self, source: int, target: int) -> Any:
        """The choice that led from one row to the other."""

    def step_with(self, source: int, target: int, value: Any) -> None:
        """`step`, with this value as the choice."""

    def lattice(self, run: Any, sweep: Any) -> "Lattice | None":
        """A quicker way to sweep this run, given `ppl.kernels.sweep.Settings`, if there is one."""

    def results(self, rows: Sequence[int]) -> tuple[Callable[[], Any], dict[str, Any]]:
        """The return values and the named sites of rows made by `rerun`, as `Particles` has."""


class Lattice(Protocol):
    """Conditional SMC on dense rows. Any call may find the model unsuited, and raise NotNative
    with the table's run unchanged."""

    batch: int
    """The most sweeps to ask for at a time."""

    def move(self, tally: Memory) -> None:
        """One sweep of the table's run."""

    def leave_table(self) -> None:
        """Copy the table's run, for `sweep` to go on from."""

    def sweep(self, count: int, tally: Memory) -> None: ...

    def results(self, count: int) -> Any:
        """The return values and the named sites of the runs that the last `sweep` made."""


class Table(NamedTuple):
    engine: Engine
    chooser: Chooser
    # By row.
    site: Memory
    """Where the row waits."""
    log_prior: Memory
    """Of the choice that led here: the density of its value, not of its coordinates."""
    log_proposal: Memory
    """The density with which FRESH would have drawn it."""
    log_jacobian: Memory
    """Add it to either to get the density of the coordinates."""
    log_score: Memory
    """The scores since that choice. It is -inf if the choice or a score was impossible."""
    huge_score: Memory
    """More of them, summed apart so that they do not swamp the rest."""
    scores: Memory
    """How many there were."""
    # By site.
    dimension: Memory
    """How many continuous coordinates its value has."""
    counts: Memory
    """1 if its value is an integer with neighbours, which is its one coordinate."""
    named: Memory
    """1 + the position of its name among those that the table was asked to watch, or 0."""
    rank: Memory
    """Positive after `rank_site`, and in the order of the addresses. It may change."""
    # Others.
    by_address: Memory
    """Entry 0: whether forests line up their particles by rank. See `ppl.kernels.alignment`."""
    given: Memory
    """Coordinates for PLACE."""
    spare: Memory
    """How many rows have been handed out, how many are free, and those rows."""


def begin(table: Table, target: int, recording: bool) -> None:
    """Run the model to its first site."""
    table.engine.begin(target, recording)


def step(table: Table, source: int, target: int, way: int, donor: int) -> None:
    """Make the choice that `source` waits for, and run on. `target` may be `source` itself."""
    table.engine.step(source, target, way, donor)


def step_all(table: Table, count: int, sources: Any, targets: Any, way: int, donors: Any) -> None:
    """Many steps, side by side if the table is `wide`. No target may be another's source."""
    table.engine.step_all(count, sources, targets, way, donors)


def rejoins(table: Table, first: int, second: int) -> bool:
    """True only if the same choices would give both rows the same densities and scores.

    It may miss a match, and always does on the replay back end unless both are done.
    """
    return table.engine.rejoins(first, second)


def copy_row(table: Table, source: int, target: int) -> None:
    table.engine.copy_row(source, target)


def coordinate(table: Table, row: int, index: int) -> float:
    """Of the choice that led to the row."""
    return table.engine.coordinate(row, index)


def rank_site(table: Table, row: int) -> None:
    """Give a rank to the site at which the row waits, which has none."""
    table.engine.rank_site(row)


def is_alive(table: Table, row: int) -> bool:
    return bool(table.log_score[row] > -math.inf)


def new_row(table: Table) -> int:
    spare = table.spare
    free = spare[1]
    if free:
        spare[1] = free - 1
        return int(spare[1 + free])
    spare[0] += 1
    check_room(table, spare[0])
    return int(spare[0])


def free_row(table: Table, row: int) -> None:
    spare = table.spare
    spare[1] += 1
    spare[1 + spare[1]] = row


def release_row(table: Table, references: Memory, parent: Memory, row: int) -> None:
    """Drop a reference to a row of a tree, and free it and its ancestors if none is left."""
    while row:
        references[row] -= 1
        if references[row]:
            return
        free_row(table, row)
        row = parent[row]


def check_room(table: Table, size: int) -> None:
    """Compiled code raises MemoryError here if its memories cannot be this long."""


def rerun(table: Table, rows: Any, count: int) -> int:
    """A new row that is done, after one recorded run on the choices in `rows[1:count]`.

    Rows that were spliced together hold stale copies of whatever only feeds the result.
    """
    result = new_row(table)
    begin(table, result, True)
    for index in range(1, count):
        step(table, result, result, REUSE + RECORDING, rows[index])
    return result
