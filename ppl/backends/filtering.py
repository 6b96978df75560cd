"""Step a population from one observation to the next, keeping nothing of its past."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ppl.backends.attempts import Attempt, Backend, attempts
from ppl.backends.executor import Executor
from ppl.backends.interpreted import Interpreted, Weigher
from ppl.backends.latest import Latest
from ppl.backends.outcome import Visits
from ppl.backends.plan import Pauses, Plan, Resample
from ppl.backends.population import Population
from ppl.errors import InferenceWarning, Line, ModelError, NotNative, user_line
from ppl.lang.data import Tape
from ppl.lang.effects import observe
from ppl.lang.machine import Machine
from ppl.lang.prepared import Prepared, own_effects
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.streams import Stream
from ppl.numerics.weights import log_total

_EARLY_STEPS = 256
"""For so long, input is kept, so that the model can be checked and another back end take over."""
_OUT_OF_STEP = (
    "this model has no observe, so each score is a step, but its runs make different numbers of "
    "them. They were resampled at different points of the program, so the figures and the evidence "
    "may be far off. Use observe for the data, or infer.smc."
)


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
    plan = Plan(particles, (resample,), Pauses.AT_OBSERVATIONS if observes else Pauses.AT_SCORES)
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
        return _Observing(prepared, plan, stream, attempt.backend, attempt.reason)


def _tapes(prepared: Prepared) -> list[Tape]:
    m = prepared.model
    return [argument for argument in (*m.args, *m.kwargs.values()) if type(argument) is Tape]


def _steps(
    population: Population, prepared: Prepared, resample: Resample, at_scores: bool
) -> Iterator[Step]:
    executor, latest, tapes = Executor(population), Latest(len(population)), _tapes(prepared)
    resampled = False
    for count in itertools.count(1):
        # Guards span single steps, since the caller's own code runs in between.
        checked = (
            count <= _EARLY_STEPS and count.bit_count() == 1 and population.backend != "native"
        )
        with prepared.guarded(repeatable=False) if checked else own_effects():
            population.advance()
        if len(alive := population.alive()) and not population.is_paused():
            prepared.check_unchanged()
            return
        if at_scores and resampled and _some_have_returned(population, alive):
            at_scores = False
            warnings.warn_explicit(
                _OUT_OF_STEP, InferenceWarning, *(prepared.model.line or user_line())
            )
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
        if (sources := executor.resample_all(resample)) is not None:
            latest.copy(sources)
            resampled = True
        del population.ess_by_step[:]
        if count % _EARLY_STEPS == 0 and population.backend == "python":
            for tape in tapes:
                tape.drop_consumed()


def _some_have_returned(population: Population, alive: Ints) -> bool:
    return sum(len(slots) for _, slots in population.waiting(alive)) < len(alive)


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
        return _Observer if self._plan.pauses is Pauses.AT_OBSERVATIONS else Weigher

    def _advance_each(self, pairs: Iterator[tuple[Any, Weigher]]) -> None:
        if self._plan.pauses is not Pauses.AT_OBSERVATIONS or self.backend != "python":
            return super()._advance_each(pairs)
        for run, handler in pairs:
            handler.aligned, handler.log_weight = True, 0.0
            if not run.done:
                self._to_observed_station(run, handler)
        return None

    def _to_observed_station(self, run: Machine, handler: Any) -> None:
        seen, handler.observed = run.seen, False
        while not (run.done or handler.observed or run.seen > seen):
            run.run(handler)
            if handler.stopped:  # it has lost its weight
                return
        # An effect that the lowering could not see has no station, and may be the run's last.
        self._owes_step |= run.done and handler.observed

    def advance(self, slots: Ints | None = None) -> None:
        self._owes_step = False
        super().advance(slots)

    def is_paused(self) -> bool:
        return self._owes_step or super().is_paused()
