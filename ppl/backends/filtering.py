"""Step a population from one observation to the next, keeping nothing of its past."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ppl.backends.attempts import Attempt, Backend, attempts
from ppl.backends.executor import Executor
from ppl.backends.interpreted import Interpreted, Weigher
from ppl.backends.latest import Latest
from ppl.backends.outcome import Visits
from ppl.backends.pacing import are_abreast, furthest_behind
from ppl.backends.plan import Pauses, Plan, Resample
from ppl.backends.population import Population
from ppl.dist.base import Dist
from ppl.errors import Line, ModelError, NotNative
from ppl.lang.data import Tape
from ppl.lang.effects import observe
from ppl.lang.lowering.blocks import Meet
from ppl.lang.machine import Machine
from ppl.lang.prepared import Prepared, own_effects
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.streams import Stream
from ppl.numerics.weights import log_total

_EARLY_STEPS = 256
"""For so long, input is kept, so that the model can be checked and another back end take over."""


class Step(NamedTuple):
    """The particles of positive weight, just after an observation."""

    log_weights: Floats
    sites: dict[str, Callable[[], Visits]]
    log_evidence: float
    backend: str
    extinction: Line | None


def steps(
    prepared: Prepared, particles: int, resample: Resample, start: int, backend: Backend
) -> Iterator[Step]:
    """A back end that takes over repeats the same draws, and leaves out the steps already given."""
    shared = prepared.setting.shared
    observes = observe in shared or any(
        "observe" in value.__code__.co_names
        for value in shared.objects.values()
        if isinstance(value, type(observe))
    )
    pauses = Pauses.AT_OBSERVATIONS if observes else Pauses.AT_NEEDED_STATIONS
    plan = Plan(particles, (resample,), pauses)
    given = 0
    for attempt in attempts(prepared, particles, backend):
        with attempt:
            population = _population(prepared, plan, Stream(start), attempt)
            found = _steps(population, prepared, resample, at_scores=not observes)
            for step in itertools.islice(found, given, None):
                given += 1
                yield step
            break
    if not given:
        raise ModelError(
            "the model ended before its first observation, so there is nothing to filter. "
            "Check that its data is not empty.",
            prepared.model.line,
        )


def _population(prepared: Prepared, plan: Plan, stream: Stream, attempt: Attempt) -> Population:
    if attempt.backend == "native":
        from ppl.backends.native.population import Native

        if _tapes(prepared):
            raise NotNative(
                'native code cannot wait for an iterator. Pass a list, or use backend="auto".',
                prepared.model.line,
            )
        return Native(prepared, plan, stream)
    with own_effects():
        kind = _Observing if plan.pauses is Pauses.AT_OBSERVATIONS else _Scoring
        return kind(prepared, plan, stream, attempt.backend, attempt.reason)


def _tapes(prepared: Prepared) -> list[Tape]:
    m = prepared.model
    return [argument for argument in (*m.args, *m.kwargs.values()) if type(argument) is Tape]


def _steps(
    population: Population, prepared: Prepared, resample: Resample, at_scores: bool
) -> Iterator[Step]:
    latest, tapes = Latest(len(population)), _tapes(prepared)
    stepper = (_ByScores if at_scores else _ByObservations)(population, latest, resample)
    for count in itertools.count(1):
        # Guards span single steps, since the caller's own code runs in between.
        checked = (
            count <= _EARLY_STEPS and count.bit_count() == 1 and population.backend != "native"
        )
        with prepared.guarded(repeatable=False) if checked else own_effects():
            stepped = stepper.advance()
        if len(alive := population.alive()) and not stepped:
            prepared.check_unchanged()
            return
        latest.update(alive, population.take_sites(alive))
        log_weights, huge = population.relative_weights(alive)
        yield Step(
            log_weights,
            latest.sites(alive),
            huge + log_total(log_weights) if len(alive) else -math.inf,
            population.backend,
            population.extinction,
        )
        if not len(alive):
            return
        stepper.resample()
        del population.ess_by_step[:]
        if count % _EARLY_STEPS == 0 and population.backend == "python":
            for tape in tapes:
                tape.drop_consumed()


class _ByObservations:
    def __init__(self, population: Population, latest: Latest, resample: Resample) -> None:
        self._population, self._latest, self._resample = population, latest, resample
        self._executor = Executor(population)

    def advance(self) -> bool:
        """False if the model has ended without another step."""
        self._population.advance()
        return self._population.is_paused()

    def resample(self) -> None:
        if (sources := self._executor.resample_all(self._resample)) is not None:
            self._latest.copy(sources)


class _ByScores(_ByObservations):
    """See `ppl.backends.pacing`."""

    def advance(self) -> bool:
        population, group, scored = self._population, None, False
        moved = np.zeros(len(population), bool)  # by a score in this step
        while True:
            before = population.log_weights.copy()
            population.advance(group)
            moved |= population.log_weights != before
            self._find_stations()
            scored |= isinstance(population, _Scoring) and population.scored
            for station, slots in zip(self._stations, self._groups):
                if not station.rejoins:
                    scored = moved[slots] = True
            if not self._stations:
                return scored
            behind = furthest_behind(self._stations, self._replayed)
            if behind is None and scored:
                idle = (i for i, slots in enumerate(self._groups) if not moved[slots].any())
                if len(self._groups) == 1 or (behind := next(idle, None)) is None:
                    return True
            alive = population.alive()
            self._latest.update(alive, population.take_sites(alive))
            if behind is None:  # an iteration has ended, and its scores have had their step
                group = None
                self.resample()
            else:
                group = self._resample_group(self._groups[behind], self._dead())
                moved[group] = moved[self._groups[behind]].any()

    @property
    def _replayed(self) -> bool:
        return self._population.backend == "replay"

    def _find_stations(self) -> None:
        waiting = self._population.waiting(np.arange(len(self._population)))
        found = sorted(((at, slots) for at, slots in waiting if at), key=lambda pair: pair[0])
        self._stations, self._groups = [at for at, _ in found], [slots for _, slots in found]

    def resample(self) -> None:
        population, paused = self._population, sum(map(len, self._groups))
        if paused == len(population.alive()) and are_abreast(self._stations, self._replayed):
            weights, _ = population.relative_weights(slice(None))
            if not (self._stations[0].rejoins and (weights == weights[0]).all()):
                super().resample()
            return
        # A group that got none of the dead back would dwindle.
        dead, sizes = self._dead(), np.cumsum([len(group) for group in self._groups])
        for group, share in zip(self._groups, np.split(dead, len(dead) * sizes[:-1] // paused)):
            self._resample_group(group, share)

    def _dead(self) -> Ints:
        return np.flatnonzero(self._population.log_weights == -math.inf)

    def _resample_group(self, group: Ints, dead: Ints) -> Ints:
        """Gives the slots of both."""
        group = np.union1d(group, dead)
        if (sources := self._executor.resample_within(self._resample, group)) is not None:
            everyone = np.arange(len(self._population))
            everyone[group] = sources
            self._latest.copy(everyone)
        return group


class _Scorer(Weigher):
    __slots__ = ("scored",)

    def factor(self, log_weight: Any) -> None:
        super().factor(log_weight)
        self.scored = True

    def _propose(self, dist: Dist[Any], proposal: Any) -> Any:
        scored, value = self.scored, super()._propose(dist, proposal)
        self.scored = scored
        return value


class _Scoring(Interpreted):
    """Notes whether an advance has scored, since an effect that lowering missed has no station."""

    scored = False

    def _handler_type(self) -> type[Weigher]:
        return _Scorer

    def advance(self, slots: Ints | None = None) -> None:
        handlers: list[Any] = self._handlers
        for handler in handlers:
            handler.scored = False
        super().advance(slots)
        self.scored = any(handler.scored for handler in handlers)


class _Observer(Weigher):
    """Notes that a run has observed. A replayed run has no stations to go on to, so it stops."""

    __slots__ = ("observed",)

    def observe(
        self, dist: Any, value: Any, name: str | None = None, *, skip_missing: bool = False
    ) -> None:
        super().observe(dist, value, name, skip_missing=skip_missing)
        self.observed = True
        self.stopped = self.stopped or not self.aligned


class _Observing(Interpreted):
    def _handler_type(self) -> type[Weigher]:
        return _Observer

    def _advance_each(self, pairs: Iterator[tuple[Any, Weigher]]) -> None:
        if self.backend != "python":
            return super()._advance_each(pairs)
        for run, handler in pairs:
            handler.aligned, handler.log_weight = True, 0.0
            if not run.done:
                self._to_observed_station(run, handler)
        return None

    def _to_observed_station(self, run: Machine, handler: Any) -> None:
        handler.observed = False
        while not (run.done or handler.observed):
            run.run(handler)
            if handler.stopped:  # it has lost its weight
                return
            exit = None if run.done else run.segments.lowered.blocks[run.label - 1].exit
            if isinstance(exit, Meet) and exit.by_observe:
                return
        # An effect that the lowering could not see has no station, and may be the run's last.
        self._owes_step |= run.done and handler.observed

    def advance(self, slots: Ints | None = None) -> None:
        self._owes_step = False
        super().advance(slots)

    def is_paused(self) -> bool:
        return self._owes_step or super().is_paused()
