"""Choose a back end, and run a job on tables of checkpoints. See `ppl.kernels.table`."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TypeAlias, TypeVar

from ppl.backends.attempts import Backend, attempts
from ppl.backends.garbage import rare_collections
from ppl.backends.tables.exact import ExactEngine
from ppl.backends.tables.python import PythonEngine
from ppl.kernels.chooser import Chooser
from ppl.kernels.exact import ExactChooser
from ppl.kernels.table import Table
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Stream

A = TypeVar("A")

TableMaker: TypeAlias = Callable[[int], Table]
"""Makes an empty table, whose random stream has this start."""


def with_tables(
    job: Callable[[TableMaker], A],
    prepared: Prepared,
    backend: Backend,
    runs: int,
    *,
    wide: bool = False,
    names: Sequence[str] = (),
) -> A:
    """With "auto", a back end that finds that it cannot go on hands the whole job to the next.

    `runs` is about how many runs of the model the job makes. A `wide` table is compiled for
    `step_all`, and any other for `step`. `names` are those to mark in `table.named`.
    """

    def maker(attempted: str) -> TableMaker:
        if attempted != "native":
            return lambda start: (
                PythonEngine(prepared, Chooser(Stream(start)), attempted, names).table
            )
        from ppl.backends.native.tables.engine import NativeEngine

        return lambda start: NativeEngine(prepared, start, wide, names).table

    return _on_first(lambda attempted: job(maker(attempted)), prepared, backend, runs)


def with_exact_tables(
    job: Callable[[Callable[[ExactChooser], Table]], A],
    prepared: Prepared,
    backend: Backend = "auto",
    names: Sequence[str] = (),
) -> A:
    """The job makes a table for each chooser that `ppl.kernels.exact.outcomes` gives it."""

    def run(attempted: str) -> A:
        return job(lambda chooser: ExactEngine(prepared, chooser, attempted, names).table)

    if backend == "native":
        raise ValueError('exact weights cannot be compiled. Use backend="auto".')
    return _on_first(run, prepared, backend, runs=0)


def _on_first(run: Callable[[str], A], prepared: Prepared, backend: Backend, runs: int) -> A:
    for attempt in attempts(prepared, runs, backend):
        with (
            attempt,
            nullcontext() if attempt.backend == "native" else prepared.guarded(repeatable=True),
            rare_collections(),
        ):
            return run(attempt.backend)
    raise AssertionError("the last attempt returns or raises")
