"""A chain's lattice: its memory, and its sweeps as Python calls them."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.backends.limits import physical_memory
from ppl.backends.native.compiler.jit import Function, function_for
from ppl.backends.native.compiler.program import Program
from ppl.backends.native.compiler.scans import ROW
from ppl.backends.native.compiler.shapes import varied
from ppl.backends.native.compiler.state import Place
from ppl.backends.native.compiler.steps import specialised
from ppl.backends.native.control import DONE, LANES, START, Field, Status
from ppl.backends.native.decoding import Decoder
from ppl.backends.native.faults import raise_signal
from ppl.backends.native.lattice import fields, levels, transfer
from ppl.backends.native.lattice.sweep import sweeps
from ppl.backends.native.memory import address_of, aligned, padded
from ppl.backends.native.programs import bound_program
from ppl.backends.native.reading import sites_of
from ppl.backends.native.tables import rows
from ppl.backends.native.tables.comparing import comparison_settings
from ppl.backends.native.tables.pointers import reserve
from ppl.backends.outcome import Part
from ppl.backends.plan import Pauses
from ppl.backends.pooling import detached
from ppl.backends.sites import Repeating
from ppl.errors import NotNative
from ppl.kernels.run import SIZE, WORK, Run
from ppl.kernels.sweep import Settings
from ppl.kernels.table import Memory
from ppl.lang.prepared import Prepared
from ppl.numerics.arrays import Ints
from ppl.numerics.streams import Stream

_WORK_IN_A_BATCH, _LONGEST_BATCH = 2_000_000, 256  # particles times words, and sweeps
_RECORDS, _RESULT = range(2)
_UNSUITED = "this model does not suit a lattice."


class LatticeEngine:
    """Raises NotNative, here or in any sweep, if the table has to do the work after all."""

    def __init__(
        self, prepared: Prepared, table_program: Program, values: Memory, run: Run, sweep: Settings
    ) -> None:
        """`values` is the table's column of the choices that have no coordinates."""
        self._run, self._engine, self._values = run, run.table.engine, values
        self._marked, self._repeating = sweep.fixed, Repeating(prepared.model)
        size, lanes = sweep.size, ROW if sweep.size <= ROW else LANES
        program, inputs, self._objects = bound_program(
            prepared.model, Pauses.BETWEEN_STEPS, True, lanes
        )
        self._program = program
        self._code = [_compiled(program, way, size <= lanes) for way in (fields.GROW, fields.WEIGH)]

        length, steps = self._engine.run(transfer.path_length, run), run.facts[SIZE]
        stride, header = padded(size, lanes), padded(levels.COMMON + program.widths[0], ROW)
        level = header + (levels.COLUMNS + program.widths[1]) * stride
        fits = 0 < steps * level + length * stride < _room()
        if not (fits and _choices(program) <= _choices(table_program)):
            raise NotNative(_UNSUITED)
        self.batch = min(_WORK_IN_A_BATCH // (size * length) + 1, _LONGEST_BATCH)
        self._levels, self._paths = (
            aligned(levels.FIRST + steps, level),
            aligned(self.batch + 1, length),
        )
        self._held = _memory(aligned(length))
        self._control = self._new_control(inputs, size, stride, prepared.max_steps)
        parts: tuple[Any, ...] = (
            *sweep.codes,
            run.table.chooser,
            np.int8(size) if size <= ROW else size,  # see `intrinsics.inlined`
            *(function.address for function in self._code),
            *(array.ctypes.data for array in (self._control, self._paths, self._levels)),
            *(8 * words for words in (level, header, stride)),
            *(_memory(aligned(words)) for words in (steps, 1)),
            *(row.data for row in aligned(2, stride).view(float)),
        )
        self._lattice = levels.Lattice(*parts)

    def _new_control(self, inputs: Ints, size: int, stride: int, max_steps: int) -> Ints:
        # Each sweep starts with an empty heap, so it needs no collector.
        self._heap = np.frombuffer(reserve(len(inputs) + _room(), "q"), np.int64)
        self._heap[: len(inputs)] = inputs
        streams = Stream(self._run.table.chooser.rng.key()).child_starts(
            padded(max(size, self.batch))
        )
        settings, self._memories = comparison_settings(self._program, len(inputs))
        self._memories |= {
            Field.HEAP: self._heap.data,
            Field.STREAMS: streams.data,
            Field.OPERANDS: aligned(self._program.most_operands).data,
            fields.HELD: self._held,
            fields.CHOICES: aligned(len(self._held), stride).data,
        }
        settings |= {
            Field.STRIDE: stride,
            Field.STOP: size,
            Field.CAPACITY: len(self._heap),
            Field.MAX_STEPS: min(max_steps, 2**62),
            fields.LENGTH: len(self._held),
            **{field: address_of(memory) for field, memory in self._memories.items()},
        }
        control = aligned(fields.CONTROL_SIZE)
        control[list(settings)] = list(settings.values())
        return control

    def _call(self, function: Callable[..., None], *arguments: Any) -> None:
        try:
            self._engine.run(function, *arguments)
        except levels.Unsuited:
            self._stop(self._control[Field.STATUS], self._control)

    def _stop(self, status: int, control: Any) -> None:
        if status == Status.INTERRUPTED:
            raise_signal(control)
        raise NotNative(_UNSUITED) from None

    def move(self, tally: Memory) -> None:
        run, lattice = self._run, self._lattice
        self._call(transfer.sweep_run, run, lattice, self._values, self._marked, self._held, tally)
        run.facts[WORK] += run.facts[SIZE] * int(lattice.size)

    def leave_table(self) -> None:
        first = _memory(self._paths[0])
        self._engine.run(
            transfer.read_run, self._run, self._values, self._marked, first, self._held
        )

    def sweep(self, count: int, tally: Memory) -> None:
        self._call(sweeps, self._lattice, count, tally)
        self._paths[0] = self._paths[count]

    def results(self, count: int) -> Part:
        """The paths are run side by side."""
        control, stride = self._control.copy(), padded(count)
        shared, width = self._program.widths
        common, columns, logs = aligned(shared), aligned(width, stride), aligned(stride)
        settings = {
            Field.LABEL: START,
            Field.POSITION: 0,
            fields.CURSOR: 0,
            Field.STOP: count,
            Field.STRIDE: stride,
            Field.TOP: control[rows.FIXED],
            fields.PATH: self._paths[1:].ctypes.data,
            Field.COLUMNS: columns.ctypes.data,
            Field.LOG_WEIGHTS: logs.ctypes.data,
            Field.NEXT_COMMON: common.ctypes.data,
        }
        control[list(settings)] = list(settings.values())
        status = _compiled(self._program, fields.REPLAY, False).call(control.ctypes.data)
        if status or not np.isfinite(logs[:count].view(float)).all():
            self._stop(status, control)
        decoder = Decoder(self._program, self._heap[: control[Field.TOP]], self._objects)

        def words(at: Place) -> Ints:
            return np.full(count, common[at.number]) if at.common else columns[at.number, :count]

        def read(part: int) -> Any:
            return decoder.saved(DONE, [part], count, words)

        sites = sites_of(decoder, np.asarray(read(_RECORDS)), self._repeating)
        return detached(Part(lambda: read(_RESULT), sites))


@functools.lru_cache(maxsize=64)
def _compiled(program: Program, way: int, one_batch: bool) -> Function:
    return function_for(specialised(program.text, way, one_batch))


def _room() -> int:
    """The most words for the levels, and again for the heap."""
    return physical_memory() // 32


def _memory(words: Ints) -> Memory:
    return words.data.cast("B").cast("q")


def _choices(program: Program) -> set[Any]:
    """How it stores the values that it chooses."""
    keys = (key for key in program.shapes if isinstance(key, tuple) and key[0] == "choice")
    return {varied(program.shapes[key]) for key in keys}
