"""A table of checkpoints held in columns of words, and stepped by machine code."""

import ctypes
import math
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np

from ppl.backends.limits import physical_memory
from ppl.backends.native import decoding
from ppl.backends.native.compiler.jit import function_for
from ppl.backends.native.compiler.shapes import slots
from ppl.backends.native.compiler.state import LABELS
from ppl.backends.native.compiler.values import Const, Slot, Struct, Union, Value
from ppl.backends.native.control import DONE, LANES, Field, Status
from ppl.backends.native.decoding import Decoder
from ppl.backends.native.decoding import rows as listed
from ppl.backends.native.faults import raise_fault, raise_signal
from ppl.backends.native.memory import Heap, address_of
from ppl.backends.native.programs import bound_program
from ppl.backends.native.reading import Addresses, sites_of
from ppl.backends.native.tables import primitives, rows
from ppl.backends.native.tables.comparing import comparison_settings
from ppl.backends.native.tables.kernels import compiled, specialised
from ppl.backends.native.tables.pointers import Pointer, reserve
from ppl.backends.outcome import Column
from ppl.backends.plan import Pauses
from ppl.backends.tables.ranks import Ranks
from ppl.dist import choosing
from ppl.dist.forms import OPAQUE, form_of
from ppl.errors import Line, NotNative
from ppl.kernels.chooser import Chooser
from ppl.kernels.run import Run
from ppl.kernels.sweep import Settings
from ppl.kernels.table import (
    PLACE,
    PRIOR,
    RECORDING,
    REUSE,
    Lattice,
    Memory,
    Table,
    free_row,
    new_row,
)
from ppl.lang.addresses import Station
from ppl.lang.lowering.calls import repeating_names
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import INCREMENT, Rng, mix

A = TypeVar("A")

_MOST_ROWS = 1 << 25
_STAGGER = 72  # words, so that the columns of one row fall in different cache sets
_RECORDS, _RESULT, _VARIABLES = range(3)
_PLACES = _RESULT  # of a row that is paused
_FIXED_TYPES, _HELD = {int, float, bool}, (tuple, memoryview)
_MOST_CALLS, _MEMORIES = 64, 12
_SERVICE = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)


class NativeEngine:
    backend = "native"
    tolerates: Callable[[Exception], bool] | None = None
    pauses = Pauses.BEFORE_SAMPLES

    def __init__(self, prepared: Prepared, start: int, wide: bool, names: Sequence[str]) -> None:
        self._prepared, self._names = prepared, list(names)
        program, inputs, self._objects = bound_program(
            prepared.model, self.pauses, True, LANES if wide else 1
        )
        self._program, self._advance = program, function_for(program.text)
        self._control = control = np.zeros(rows.CONTROL_SIZE, np.int64)
        self._heap = Heap(program, inputs, 0, control)
        self._error: BaseException | None = None
        self._addresses, self._ranks = Addresses(), Ranks()
        self._unused: list[Memory] = []
        self._calls: dict[object, Any] = {}
        width = program.widths[1]
        self._room = min(_MOST_ROWS, physical_memory() // (16 * (rows.PUBLIC + width)))
        self._stride = stride = self._room // 512 * 512 + 512 + _STAGGER
        self._block = reserve((rows.PUBLIC + width) * stride, "q")
        self._columns = np.frombuffer(self._block, np.int64).reshape(-1, stride)[rows.PUBLIC :]
        self._value_shapes = self._column(rows.VALUE_SHAPE)
        self._operands = np.zeros(program.most_operands, np.int64)
        self._chooser = control[rows.CHOOSER :].data.cast("B").cast("q")
        floats = [self._column(c).cast("B").cast("d") for c in range(rows.LOG_PRIOR, rows.SCORES)]
        by_row = [self._column(rows.SITE), *floats, self._column(rows.SCORES)]
        others = [*(self.ints() for _ in range(5)), self.floats(), self.ints()]
        self.table = Table(self, Chooser(Rng(self._uniform)), *by_row, *others)
        serve = weakref.WeakMethod(self._serve)
        self._service = _SERVICE(lambda request, row: serve()(request, row))  # type: ignore[misc]
        sizes, self._memories = comparison_settings(program, len(inputs))
        self._memories |= {
            Field.COLUMNS: self._column(0),
            Field.STREAMS: self._column(rows.STREAM),
            Field.LOG_WEIGHTS: self._column(rows.LOG_SCORE),
            Field.HUGE_WEIGHTS: self._column(rows.HUGE_SCORE),
            Field.SLOTS: self._column(rows.BATCH),
            Field.OPERANDS: self._operands.data,
            rows.GIVEN: self.table.given,
            rows.BUCKETS: self.ints(),
            rows.ADDRESSES: self.ints(),
            rows.DIMENSIONS: self.table.dimension,
            rows.COUNTS: self.table.counts,
        }
        settings: dict[int, Any] = {
            Field.STRIDE: stride,
            Field.PENDING: -1,
            Field.MAX_STEPS: min(prepared.max_steps, 2**62),
            rows.CHOOSER: _signed(start),
            rows.ADVANCE: self._advance.address,
            rows.SERVE: ctypes.cast(self._service, ctypes.c_void_p).value,
            rows.ROOM: self._room - LANES,
            rows.COORDINATES_COLUMN: program.columns[rows.COORDINATES],
            rows.WIDTH: width,
            rows.BUCKET_COUNT: 64,
            rows.WATCHING: len(self._names),
            **sizes,
        } | {field: address_of(memory) for field, memory in self._memories.items()}
        control[list(settings)] = list(settings.values())
        self._address = int(control.ctypes.data)

    def _column(self, column: int) -> Memory:
        start = (rows.PUBLIC + column) * self._stride
        return self._block[start : start + self._stride]

    def _uniform(self) -> float:
        state = (self._chooser[0] + INCREMENT) % 2**64
        self._chooser[0] = _signed(state)
        return float(((mix(state) >> 12) + 0.5) * 2.0**-52)

    def ints(self) -> Memory:
        if not self._unused:  # each mapping costs system calls, so several memories share one
            block, size = reserve(_MEMORIES * self._stride, "q"), self._stride
            self._unused = [block[start : start + size] for start in range(0, len(block), size)]
        return self._unused.pop()

    def floats(self) -> Memory:
        return self.ints().cast("B").cast("d")

    @property
    def extinction(self) -> Line | None:
        death = self._control[Field.DEATH]
        return self._program.deaths[death - 1] if death else None

    @property
    def site_count(self) -> int:
        return int(self._control[rows.SITES])

    @property
    def _decoder(self) -> Decoder:
        return Decoder(self._program, self._heap.words, self._objects)

    def run(self, function: Callable[..., A], *arguments: Any) -> A:
        # Finding the types of these arguments takes longer than a short sweep does.
        key = function, *[id(a) if isinstance(a, _HELD) else type(a) for a in arguments]
        if key not in self._calls:
            if not _FIXED_TYPES.issuperset(kind for kind in key if isinstance(kind, type)):
                return cast(A, self._call(compiled(function), *map(self._lowered, arguments)))
            if len(self._calls) == _MOST_CALLS:
                self._calls.clear()
            lowered = tuple(map(self._lowered, arguments))
            self._calls[key] = specialised(function, lowered), lowered, arguments
        entry, lowered, _ = self._calls[key]
        given = [new if type(new) in _FIXED_TYPES else old for new, old in zip(arguments, lowered)]
        return cast(A, self._call(entry, *given))

    def _lowered(self, value: Any) -> Any:
        if isinstance(value, memoryview):
            return Pointer(value)
        if isinstance(value, tuple):
            parts = map(self._lowered, value)
            return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
        if value is self:
            return self._address
        return Pointer(self._chooser) if value is self.table.chooser else value

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(arguments)
        except primitives.Stopped:
            # With no error, one was raised as the callback began, which only a signal can do.
            error, self._error = self._error or KeyboardInterrupt(), None
        raise error

    def _serve(self, request: int, row: int) -> None:
        control = self._control
        try:
            if request == Status.HEAP_FULL:
                self._make_room()
            elif request == rows.NEW_SITE:
                if (name := self.name(row)) in self._names:
                    self.table.named[control[rows.SITES]] = self._names.index(name) + 1
            elif request == rows.RANK:
                self.rank_site(row)
            elif request == rows.NO_ROOM:
                raise MemoryError("the runs have too many sites to hold. Use fewer, or shorter.")
            elif request == rows.NOT_PAUSED:
                raise ValueError(f"row {row} is done, so it has no choice to make")
            elif request == Status.INTERRUPTED:
                raise_signal(control)
            else:
                self._fault()
            control[rows.SERVED] = 1
        except BaseException as error:  # it cannot pass through machine code
            self._error = error

    def _fault(self) -> None:
        control = self._control
        try:
            fault = self._program.faults[control[Field.FAULT]]
            raise_fault(fault, self._decoder, control, self._operands)
        except Exception as error:
            if not (self.tolerates and self.tolerates(error)):
                raise
        row = self._column(rows.BATCH)[control[Field.POSITION] + control[Field.LANE]]
        self.table.log_score[row] = -math.inf  # so it is passed over

    def _make_room(self) -> None:
        control, used = self._control, self.table.spare[0] + 1
        held = [column for (_, is_ref, _), column in self._program.columns.items() if is_ref]
        roots = self._columns[held, :used]
        # One step that fills the heap twice running needs a larger one.
        target = self._column(rows.BATCH)[control[Field.POSITION]]
        progress = target, self._column(rows.STREAM)[target]
        self._heap.make_room(roots.reshape(-1), progress, roots.size)
        self._columns[held, :used] = roots

    def begin(self, target: int, recording: bool) -> None:
        self._call(compiled(primitives.begin), self._address, target, RECORDING * recording)

    def step(self, source: int, target: int, way: int, donor: int) -> None:
        self._call(compiled(primitives.step), self._address, source, target, way, donor)

    def step_all(self, count: int, sources: Any, targets: Any, way: int, donors: Any) -> None:
        sources, targets, donors = (
            np.array([numbers[index] for index in range(count)], np.int64)
            for numbers in (sources, targets, donors)
        )
        self._call(
            compiled(primitives.step_all), self._address, count, sources, targets, way, donors
        )

    def rejoins(self, first: int, second: int) -> bool:
        return bool(self._call(compiled(primitives.rejoins), self._address, first, second))

    def copy_row(self, source: int, target: int) -> None:
        self._call(compiled(primitives.copy_row), self._address, source, target)

    def coordinate(self, row: int, index: int) -> float:
        return float(self._call(compiled(primitives.coordinate), self._address, row, index))

    def _read(self, label: int, path: Sequence[int], chosen: Any) -> Column:
        return self._decoder.saved(
            label, path, len(chosen), lambda at: self._columns[at.number][chosen]
        )

    def station(self, row: int) -> Station:
        label = int(self._columns[LABELS, row])
        places = decoding.rows(self._read(label, [_PLACES], [row]))[0]
        return self._addresses.station(self._decoder, places, self._program.stops[label].rejoins)

    def rank_site(self, row: int) -> None:
        self._ranks.add(self.table.site[row], self.station(row), self.table.rank)

    def _waiting_for(self, row: int, part: int) -> Any:
        return listed(self._read(self._columns[LABELS, row], (_VARIABLES, -1, part), [row]))[0]

    def name(self, row: int) -> str | None:
        label = self._columns[LABELS, row]
        shape: Any = self._program.stops[label].shape
        written = shape.parts[_VARIABLES].parts[-1].parts[2]
        name: str | None = (
            written.value if isinstance(written, Const) else self._waiting_for(row, 2)
        )
        return name

    def dist(self, row: int) -> Any:
        return self._waiting_for(row, 0)

    def _value_layout(self, row: int) -> tuple[Value, list[int]]:
        shape = self._program.shapes["choice", self._value_shapes[row]]
        used: Counter[bool] = Counter()
        columns = []
        for is_ref in (slot.kind == "ref" for slot in slots(shape)):
            columns.append(self._program.columns[rows.value_column(is_ref, used[is_ref])])
            used[is_ref] += 1
        return shape, columns

    def value(self, source: int, target: int) -> Any:
        shape, columns = self._value_layout(target)
        words = (self._columns[column][[target]] for column in columns)
        return listed(self._decoder.decode(shape, words, 1))[0]

    def word(self, row: int, kind: str) -> int | None:
        """The choice that led to the row, as it is stored, if it is one number of this kind."""
        shape = self._program.shapes["choice", self._value_shapes[row]]
        if not (isinstance(shape, Slot) and shape.kind == kind and shape.origin is None):
            return None
        return int(self._columns[self._program.columns[rows.value_column(False, 0)], row])

    def step_with(self, source: int, target: int, value: Any) -> None:
        dist = self.dist(source)
        if dist.log_density(value) == -math.inf:
            self.table.site[target], self.table.log_score[target] = 0, -math.inf
            return None
        if (form := form_of(dist)) != OPAQUE:
            _, coordinates = choosing.with_value(form, dist, value)
            for index, entry in enumerate(np.ravel(coordinates).tolist()):
                self.table.given[index] = entry
            return self.step(source, target, PLACE, 0)
        donor = new_row(self.table)
        self.step(source, donor, PRIOR, 0)  # which shows how a value is stored
        shape, columns = self._value_layout(donor)
        if (words := _words(shape, value)) is None:
            raise NotNative(
                f"the value {value!r} cannot be given to native code. "
                'Use backend="auto" or "python".',
                self._prepared.model.line,
            )
        self._columns[columns, donor] = words
        self.step(source, target, REUSE, donor)
        return free_row(self.table, donor)

    def lattice(self, run: Run, sweep: Settings) -> Lattice | None:
        from ppl.backends.native.lattice.engine import LatticeEngine

        # With no such column, no choice needs one.
        values = self._column(self._program.columns.get(rows.value_column(False, 0), rows.WAITING))
        with suppress(NotNative):
            return LatticeEngine(self._prepared, self._program, values, run, sweep)
        return None

    def results(self, rows: Sequence[int]) -> tuple[Callable[[], Any], dict[str, Any]]:
        chosen = np.array(rows, np.int64)
        values, lasts = self._read(DONE, [_RESULT], chosen), self._read(DONE, [_RECORDS], chosen)
        repeating = repeating_names(self._prepared.model.function)
        decoder = Decoder(
            self._program, self._heap.words[: self._control[Field.TOP]].copy(), self._objects
        )
        return lambda: values, sites_of(decoder, np.asarray(lasts), repeating)


def _signed(word: int) -> int:
    return (word + 2**63) % 2**64 - 2**63


def _words(shape: Value, value: Any) -> list[int] | None:
    """The value as it is stored, if it holds only numbers and constants, and fits the shape."""
    match shape:
        case Const(constant):
            return [] if np.array_equal(constant, value) else None
        case Slot(kind, origin=None) if isinstance(value, int | float | np.number | np.bool_):
            number = np.array(value).astype(kind)
            if number != value:
                return None
            return [int(number.view(np.int64) if kind == "float" else number)]
        case Struct(parts) if isinstance(value, tuple) and len(value) == len(parts):
            found = [words for words in map(_words, parts, value) if words is not None]
            return [w for words in found for w in words] if len(found) == len(parts) else None
        case Union():
            for tag, option in enumerate(shape.options):
                if (words := _words(option, value)) is not None:
                    before, after = shape.options[:tag], shape.options[tag + 1 :]
                    padding = [[0] * len(slots(Struct(others))) for others in (before, after)]
                    return [tag, *padding[0], *words, *padding[1]]
    return None
