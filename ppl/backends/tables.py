"""Choose a back end, and run a job on tables of checkpoints. See `ppl.kernels.table`."""

from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeVar

from ppl.backends.choice import Backend, check_backend
from ppl.backends.exact_table import ExactEngine
from ppl.backends.python_table import PythonEngine
from ppl.backends.size import is_large
from ppl.errors import ModelError, NotNative
from ppl.kernels.chooser import Chooser
from ppl.kernels.exact import ExactChooser
from ppl.kernels.table import Table
from ppl.lang.lowering.source import NeedsReplay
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
    check_backend(backend)
    if backend == "native" or (backend == "auto" and is_large(prepared, runs)):
        from ppl.backends.native.table import NativeEngine

        try:
            return job(lambda start: NativeEngine(prepared, start, wide, names).table)
        except NotNative:
            if backend == "native":
                raise

    def interpret(name: str) -> A:
        with prepared.guarded(repeatable=True):
            return job(
                lambda start: PythonEngine(prepared, Chooser(Stream(start)), name, names).table
            )

    return _lowered_or_replayed(interpret, backend)


def with_exact_tables(
    job: Callable[[Callable[[ExactChooser], Table]], A],
    prepared: Prepared,
    backend: Backend = "auto",
    names: Sequence[str] = (),
) -> A:
    """The job makes a table for each chooser that `ppl.kernels.exact.outcomes` gives it."""

    def interpret(name: str) -> A:
        with prepared.guarded(repeatable=True):
            return job(lambda chooser: ExactEngine(prepared, chooser, name, names).table)

    return _lowered_or_replayed(interpret, backend)


def _lowered_or_replayed(interpret: Callable[[str], A], backend: Backend) -> A:
    if backend != "replay":
        try:
            return interpret("python")
        except NeedsReplay as error:
            if backend == "python":
                raise ModelError(f'{error.problem} Or use backend="replay".', error.line) from None
    return interpret("replay")
