"""A population held in columns of words, and advanced by machine code."""

import itertools
import math
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import nullcontext

import numpy as np

from ppl.backends.limits import check_memory
from ppl.backends.native import team
from ppl.backends.native.compiler import passes
from ppl.backends.native.compiler.jit import function_for
from ppl.backends.native.compiler.state import DIGESTS, LABELS, Place
from ppl.backends.native.control import (
    ADVANCE,
    BLOCK,
    DECIDE,
    DONE,
    GATHER,
    LANES,
    START,
    Field,
    Status,
    Workspace,
)
from ppl.backends.native.decoding import Decoder, rows
from ppl.backends.native.faults import raise_fault, raise_signal
from ppl.backends.native.memory import Heap, address_of, aligned, padded
from ppl.backends.native.programs import bound_program, lanes_for
from ppl.backends.native.reading import Addresses, sites_of
from ppl.backends.outcome import Column, Visits
from ppl.backends.plan import Advance, Align, Loop, Operation, Pauses, Plan, Resample
from ppl.backends.population import Population
from ppl.lang.addresses import Station
from ppl.lang.prepared import Prepared
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.resampling import SCHEMES, Resampler, checked_ancestors
from ppl.numerics.streams import Stream

_RECORDS, _SUMMARY = 0, 1
_CONTROL_SIZE = padded(max(Field) + 1, 16)
_STATIONS_KEPT, _MOST_ROUNDS = 1_000, 10_000


def _stages(body: tuple[Operation, ...], size: int) -> tuple[Ints, Resample | None] | None:
    """The fused loop's stages and its one way to resample, if the body has that form."""
    steps = [
        step
        for op in body
        for step in ([*op.resamples, Advance()] if isinstance(op, Align) else [op])
    ]
    resamples = [step for step in steps if isinstance(step, Resample)]
    fits = all(r == resamples[0] and r.count in (None, size) and r.islands == 1 for r in resamples)
    if not fits or steps.count(Advance()) != 1 or len(steps) != len(resamples) + 1:
        return None
    stages = [
        stage
        for step in steps
        for stage in ([DECIDE, GATHER] if isinstance(step, Resample) else [ADVANCE])
    ]
    return np.array(stages), resamples[0] if resamples else None


class Native(Population):
    backend = "native"

    def __init__(self, prepared: Prepared, plan: Plan, stream: Stream) -> None:
        super().__init__()
        self._prepared, self._plan, self._root = prepared, plan, stream
        lanes = lanes_for(plan.largest)
        program, inputs, self._objects = bound_program(
            prepared.model, plan.pauses, plan.weighted, lanes
        )
        self.may_not_end = program.may_not_end
        self.program, self._advance = program, function_for(program.text)
        # A filter returns to its caller at each step, and would start its threads anew each time.
        steps = 1 if plan.pauses is Pauses.AT_OBSERVATIONS else len(inputs)
        threads = team.thread_count(plan.largest, steps) if program.lockstep else 1
        self._controls = aligned(threads, _CONTROL_SIZE)
        self._control = control = self._controls[0]
        self._heap = Heap(program, inputs, plan.largest, control)
        self._addresses = Addresses()
        self._stations: dict[int, Station] = {}
        shared, self._width = program.widths
        self._common = aligned(threads + 1, padded(max(shared, 1), 8))
        self._operands = np.zeros((threads, program.most_operands), np.int64)
        self._streams = np.zeros(0, np.uint64)
        for thread, own in enumerate(self._controls):
            own[Field.NEXT_COMMON] = address_of(self._common[thread + 1])
            own[Field.OPERANDS] = address_of(self._operands[thread])
        control[Field.COMMON], control[Field.PENDING] = address_of(self._common), -1
        control[Field.MAX_STEPS] = min(prepared.max_steps, 2**62)
        self._allocate(plan.particles)
        self.log_weights[:] = -math.log(plan.particles)
        if threads > 1:
            team.share_heap(self._controls)

    def _allocate(self, size: int) -> None:
        """Padding counts as dead particles. Slots keep their streams when the size changes."""
        stride, control = padded(size), self._control
        check_memory(8 * stride * (2 * self._width + 12), f"{size:,} particles")
        self._banks, self._floats = (
            aligned(2, self._width, stride),
            aligned(4, stride).view(np.float64),
        )
        self._floats[0] = -math.inf
        self.log_weights, self.huge_weights = self._floats[0, :size], self._floats[3, :size]
        if stride > len(self._streams):
            streams = aligned(stride).view(np.uint64)
            passes.child_starts().call(self._root.start, stride, address_of(streams), 0)
            streams[: len(self._streams)] = self._streams
            self._streams = streams
        control[Field.BANK], control[Field.STRIDE], control[Field.STOP] = 0, stride, size
        arrays = {
            Field.COLUMNS: self._banks,
            Field.STREAMS: self._streams,
            Field.LOG_WEIGHTS: self.log_weights,
            Field.HUGE_WEIGHTS: self.huge_weights,
        }
        for field, array in arrays.items():
            control[field] = address_of(array)
        self._work: Workspace | None = None
        self._fused: tuple[Loop | None, tuple[Ints, Resample | None] | None] = None, None
        if len(self._controls) > 1:
            team.share_particles(self._controls, size)

    def restart(self, inputs: Mapping[int, int]) -> None:
        """Begin again in lockstep, with these words of the inputs changed. The streams go on."""
        super().__init__()
        self.rounds, self.last_ess = 0, None
        self._heap.clear(inputs)
        self._banks[:] = self._common[:] = 0  # the collector follows every reference
        self.log_weights[:], self.huge_weights[:] = -math.log(len(self)), 0.0
        self._controls[:, Field.LABEL], self._controls[:, Field.HAS_HUGE] = START, 0
        if len(self._controls) > 1:
            team.share_heap(self._controls)

    @property
    def _columns(self) -> Ints:
        columns: Ints = self._banks[self._control[Field.BANK]]
        return columns

    @property
    def _decoder(self) -> Decoder:
        return Decoder(self.program, self._heap.words, self._objects)

    def advance(self, slots: Ints | None = None) -> None:
        self.rounds += 1
        control = self._control
        if not self.program.lockstep:
            for group in self._groups(self.alive() if slots is None else slots):
                listed = np.concatenate([group, np.zeros(LANES, np.int64)])
                control[Field.SLOTS], control[Field.STOP] = address_of(listed), len(group)
                control[Field.LABEL] = self._columns[LABELS, group[0]]
                self._run(self._advance_alone)
                control[Field.POSITION] = 0
        elif control[Field.LABEL] != DONE and len(self._controls) > 1:
            self._drive(np.array([ADVANCE]), None, 1)
        elif control[Field.LABEL] != DONE:
            self._run(self._advance_alone)
            team.commit(self._controls, self._common)

    def _advance_alone(self) -> int:
        status: int = self._advance.call(address_of(self._control))
        self._control[Field.STATUS] = status
        return status

    def _run(self, call: Callable[[], int], resample: Callable[[], None] | None = None) -> None:
        """Call the machine code, doing what it asks, until it has finished."""
        while (status := call()) != Status.OK:
            for control, operands in zip(self._controls, self._operands):
                if control[Field.STATUS] == Status.INTERRUPTED:
                    raise_signal(control)
                if control[Field.STATUS] == Status.FAULT:
                    raise_fault(
                        self.program.faults[control[Field.FAULT]], self._decoder, control, operands
                    )
            resample() if status == Status.RESAMPLE and resample else self._make_room()
        for control in self._controls:
            if control[Field.DEATH]:
                self.extinction = self.program.deaths[control[Field.DEATH] - 1]
                control[Field.DEATH] = 0

    def _make_room(self) -> None:
        held = [
            self._common[:, i] if common else self._columns[i]
            for (common, is_ref, _), i in self.program.columns.items()
            if is_ref
        ]
        roots = np.concatenate([*held, np.zeros(0, np.int64)])
        control, controls = self._control, self._controls
        control[Field.WANTED] = len(controls) * controls[:, Field.WANTED].max()
        advance = self.rounds + control[Field.ROUNDS] + control[Field.SLOTS]
        self._heap.make_room(roots, (advance, int(controls[:, Field.POSITION].sum())))
        team.share_heap(controls)
        for column, moved in zip(
            held, np.split(roots, np.cumsum([len(column) for column in held]))
        ):
            column[:] = moved

    def _groups(self, slots: Ints) -> list[Ints]:
        from ppl.backends.native.grouping import grouped

        ordered, ends = grouped(slots, self.log_weights, *self._columns[: DIGESTS + 1])
        return [ordered[start:end] for start, end in itertools.pairwise([0, *ends.tolist()])]

    def is_paused(self) -> bool:
        if self.program.lockstep:
            return bool(self._control[Field.LABEL] != DONE)
        return bool((self._columns[LABELS][self.alive()] != DONE).any())

    def waiting(self, slots: Ints) -> Iterable[tuple[Station | None, Ints]]:
        stops = self.program.stops
        if self.program.lockstep:
            label = self._control[Field.LABEL]
            alive = slots[self.log_weights[slots] > -math.inf]
            return [] if label == DONE else [(Station(None, (), stops[label].rejoins), alive)]
        stations = self._plan.pauses is not Pauses.AT_SCORES
        return [(self._station(g[:1]) if stations else None, g) for g in self._groups(slots)]

    def _station(self, slot: Ints) -> Station:
        label, digest = self._columns[: DIGESTS + 1, slot[0]].tolist()
        if (station := self._stations.get(digest)) is None:
            places, stop = rows(self._read(label, _SUMMARY, slot))[0], self.program.stops[label]
            station = self._addresses.station(self._decoder, places, stop.rejoins)
            self._stations[digest] = station
            if len(self._stations) > _STATIONS_KEPT:
                self._stations.clear()
        return station

    def _read(self, label: int, part: int, slots: Ints) -> Column:
        def words(at: Place) -> Ints:
            column: Ints = self._common[0] if at.common else self._columns[at.number]
            return np.full(len(slots), column[at.number]) if at.common else column[slots]

        return self._decoder.saved(label, [part], len(slots), words)

    def uniforms(self, slot: int, count: int) -> Floats:
        output = np.empty(count + LANES)
        passes.uniforms().call(address_of(self._streams[slot:]), count, address_of(output), 0)
        return output[:count]

    def ancestors(self, resampler: Resampler, weights: Floats, uniforms: Floats) -> object:
        if resampler not in SCHEMES.values():
            from ppl.backends.native.resamplers import compiled

            resampler = compiled(resampler)
        return super().ancestors(resampler, weights, uniforms)

    def copy(self, slots: Ints | None, sources: Ints) -> None:
        copies = self._columns.take(sources, axis=1)
        if slots is None and len(sources) != len(self):
            self._allocate(len(sources))
        self._columns[:, slice(len(sources)) if slots is None else slots] = copies

    def set_weights(self, log_weights: Floats, huge_weights: Floats) -> None:
        self.log_weights[:], self.huge_weights[:] = log_weights, huge_weights

    def run_fused(self, loop: Loop, most: int) -> int:
        if not self.program.lockstep or self.program.rejoins or not self.is_paused():
            return 0
        if self._fused[0] is not loop:
            self._fused = loop, _stages(loop.body, len(self))
        if not (found := self._fused[1]):
            return 0
        self.rounds += (done := self._drive(*found, min(most, _MOST_ROUNDS)))
        return done

    def _workspace(self) -> Workspace:
        log_weights, weights, uniforms, huge_weights = self._floats
        return Workspace(
            self._banks,
            self._common,
            log_weights,
            huge_weights,
            weights,
            uniforms,
            np.empty(len(self), np.int64),
            np.zeros((-(-len(self) // BLOCK), 8)),
            np.zeros(4),
            np.zeros(_MOST_ROUNDS),
            self._advance.address,
            passes.weigh().address,
            passes.uniforms().address,
            team.yield_processor(),
        )

    def _drive(self, stages: Ints, resample: Resample | None, most: int) -> int:
        from ppl.backends.native.driver import driver

        resampler = resample.resampler if resample else SCHEMES["systematic"]
        size, controls = len(self), self._controls
        work = self._work = self._work or self._workspace()

        def by_python() -> None:
            drawn = self.ancestors(resampler, work.weights[:size], work.uniforms[:size])
            work.ancestors[:] = checked_ancestors(resampler, drawn, work.weights[:size], size)

        drive = driver(resampler if resampler in SCHEMES.values() else None)
        threshold = float(resample.ess_threshold if resample else 0)
        self._control[Field.ROUNDS] = self._control[Field.STAGE] = work.summary[1] = 0
        with team.serving(controls, work) if len(controls) > 1 else nullcontext():
            self._run(lambda: drive(controls, stages, most, threshold, work), by_python)
        self.last_ess = work.summary[1] or self.last_ess
        sizes = work.sizes[: self._control[Field.ROUNDS]]
        self.ess_by_step.frombytes(sizes[sizes > 0].tobytes())
        sizes[:] = 0
        return len(sizes)

    def values(self, slots: Ints) -> Column:
        return self._read(DONE, _SUMMARY, slots) if len(slots) else []

    def sites(self, slots: Ints, repeating: Container[str]) -> dict[str, Callable[[], Visits]]:
        if not (len(slots) and self.program.records):
            return {}
        return sites_of(self._decoder, np.asarray(self._read(DONE, _RECORDS, slots)), repeating)

    def take_sites(self, slots: Ints) -> dict[str, Callable[[], Visits]]:
        # Every stop saves the records first, and so in the same place.
        place = next((stop.places[0] for stop in self.program.stops.values()), None)
        if place is None or place.common or not len(slots):
            return {}
        lasts = self._columns[place.number][slots]
        self._columns[place.number] = 0
        return sites_of(self._decoder, lasts, ())

    def scout(self) -> Population:
        plan = Plan(1, (), self._plan.pauses)
        return Native(self._prepared, plan, Stream(self._root.start ^ 1))
