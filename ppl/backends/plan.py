"""A pipeline of built-in steps, as a flat list of operations on one population."""

import enum
import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import attrs

from ppl import stack
from ppl.numerics.resampling import Resampler


class Pauses(enum.Enum):
    NEVER = enum.auto()
    AT_SCORES = enum.auto()
    AT_OBSERVATIONS = enum.auto()
    """At the stations that follow an `observe`, and no others."""
    AT_STATIONS = enum.auto()
    AT_NEEDED_STATIONS = enum.auto()
    """As AT_STATIONS, but one may be passed over if nothing could happen there."""
    BEFORE_SAMPLES = enum.auto()
    """For a table of checkpoints, not for a population."""
    BEFORE_SAMPLES_AND_AT_SCORES = enum.auto()
    BEFORE_SAMPLES_AND_AT_STATIONS = enum.auto()
    BETWEEN_STEPS = enum.auto()
    """For a lattice: before each choice that follows a score."""


@attrs.frozen
class Resample:
    count: int | None
    resampler: Resampler
    ess_threshold: float
    islands: int = 1
    """A later `spawn(n)` repeats all that came before it, so it makes n separate populations."""


@attrs.frozen
class Advance:
    pass


@attrs.frozen
class Move:
    steps: int
    window: int | None
    finished: bool
    """Whether it comes after the last pause. If not, it leaves alone the runs that are done."""


@attrs.frozen
class Align:
    resamples: tuple[Resample | Move, ...]


@attrs.frozen
class Loop:
    body: "tuple[Operation, ...]"
    times: int | None
    """None to go on until no particle is paused."""


Operation: TypeAlias = Resample | Move | Advance | Align | Loop
FINISH = Loop((Advance(),), None)


@attrs.frozen(slots=False)
class Plan:
    particles: int
    operations: tuple[Operation, ...]
    pauses: Pauses
    weighted: bool = True
    """False to ignore scores and proposals, and so draw from the prior."""

    @functools.cached_property
    def resamples(self) -> bool:
        return _resamples(self.operations)

    @functools.cached_property
    def moves(self) -> bool:
        return _moves(self.operations)

    @functools.cached_property
    def largest(self) -> int:
        """About the most particles that there will be."""
        counts = (
            (op.count or 0) * op.islands
            for op in flattened(self.operations)
            if isinstance(op, Resample)
        )
        return max([self.particles, *counts])


class NoPlan(Exception):
    """The pipeline has a step that only its own `apply` can run."""

    def __init__(self, step: object) -> None:
        super().__init__(f"the step {step!r}")


def flattened(operations: tuple[Operation, ...]) -> list[Operation]:
    found: list[Operation] = []
    for operation in operations:
        inside = (
            operation.body if isinstance(operation, Loop) else getattr(operation, "resamples", ())
        )
        found += [operation, *flattened(inside)]
    return found


def _resamples(operations: tuple[Operation, ...]) -> bool:
    return any(isinstance(op, Resample) and op.ess_threshold for op in flattened(operations))


def _moves(operations: tuple[Operation, ...]) -> bool:
    return any(isinstance(op, Move) for op in flattened(operations))


def plan_of(pipeline: stack.InferenceTransformation[Any, Any]) -> Plan:
    """The last is kept, since finding it takes a good part of a small filter's time."""
    last = _last_planned[:]
    if not last or last[0] is not pipeline:
        last = _last_planned[:] = [pipeline, _planned(pipeline)]
    plan: Plan = last[1]
    return plan


_last_planned: list[Any] = []


def _planned(pipeline: stack.InferenceTransformation[Any, Any]) -> Plan:
    pop, source = stack.Pop(stack.Sampler()), pipeline.source
    suspended = type(source) is stack.Sus
    if (source.inner if suspended else source) not in (pop, stack.Trace(pop)):
        raise NoPlan(pipeline)
    spawns: list[int] = []
    operations = _operations(pipeline, spawns)
    if not suspended or not (_resamples(operations) or _moves(operations)):
        return Plan(math.prod(spawns), operations if not suspended else (), Pauses.NEVER)
    pauses = Pauses.AT_STATIONS if source.aligned else Pauses.AT_SCORES
    match operations:
        case (Loop((Align((Resample(None),)),), None), finish) if (
            source.aligned and finish == FINISH
        ):
            pauses = Pauses.AT_NEEDED_STATIONS
    return Plan(math.prod(spawns), operations, pauses)


def _operations(step: Any, spawns: list[int], paused: bool = False) -> tuple[Operation, ...]:
    """Read the pipeline backwards, so that `spawns` holds those that come after each step.

    `paused` says that the step acts on the first segment of a `Sus`.
    """
    islands = math.prod(spawns)
    kind = type(step)  # a subclass may have an `apply` of its own
    if kind in (stack.Identity, stack.Marginal):
        return ()
    if kind is stack.Chain:
        return _in_sequence(step.steps, spawns, paused)
    if kind is stack.TmapFirst:
        return _operations(step.inner, spawns, paused=True)
    if kind is stack.Tmap and type(step.source) is stack.Trace:
        return _operations(step.inner, spawns, paused)
    if kind is stack.Move:
        window = step.window and int(step.window)
        return (Move(int(step.steps), window, not paused),) if step.steps else ()
    if kind is stack.Spawn:
        spawns.append(step.count)
        return ()
    if kind is stack.Resample:
        return (Resample(step.count, step.resampler, step.ess_threshold, islands),)
    if kind is stack.Advance:
        return (Advance(),)
    if kind is stack.Finish:
        return (FINISH,)
    if kind not in (stack.Repeat, stack.UntilDone, stack.Align):
        raise NoPlan(step)
    inner_spawns = [islands]
    inner, paused = (step.inner, True) if kind is stack.Align else (step.step, paused)
    body = _operations(inner, inner_spawns, paused)
    if kind is stack.Repeat:
        if len(inner_spawns) == 1:
            return (Loop(body, step.times),)
        return _in_sequence([step.step] * step.times, spawns, paused)
    if len(inner_spawns) > 1 or islands > 1:
        raise NoPlan(step)
    if kind is stack.UntilDone:
        return (Loop(body, None),)
    resamples = tuple(operation for operation in body if isinstance(operation, Resample | Move))
    if resamples != body:
        raise NoPlan(step)
    return (Align(resamples),)


def _in_sequence(steps: Sequence[Any], spawns: list[int], paused: bool) -> tuple[Operation, ...]:
    parts = [_operations(step, spawns, paused) for step in reversed(steps)]
    return tuple(operation for part in reversed(parts) for operation in part)
