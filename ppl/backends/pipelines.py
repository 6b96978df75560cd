"""Run a pipeline: as a plan if it has one, and otherwise through its own `apply`."""

import math
from contextlib import nullcontext
from typing import Any

from ppl.backends.attempts import Attempt, Backend, attempts, check_backend
from ppl.backends.executor import Executor
from ppl.backends.garbage import rare_collections
from ppl.backends.interpreted import Interpreted
from ppl.backends.outcome import Part, Particles
from ppl.backends.plan import NoPlan, Pauses, Plan, plan_of
from ppl.backends.population import Population
from ppl.backends.progress import SILENT, Progress
from ppl.backends.reference import run_by_apply
from ppl.backends.sites import Repeating
from ppl.backends.tables.moving import Moving
from ppl.errors import NotNative
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Seed, Stream
from ppl.numerics.weights import effective_size, scaled
from ppl.stack import InferenceTransformation


def run_pipeline(
    pipeline: InferenceTransformation[Any, Any],
    prepared: Prepared,
    seed: Seed,
    backend: Backend,
    progress: bool | None = False,
) -> Particles:
    check_backend(backend)
    try:
        plan = plan_of(pipeline)
    except NoPlan as step:
        if backend == "native":
            raise NotNative(
                f"{step} runs only through its own `apply`, so it cannot be compiled. "
                'Use backend="auto", or build it from the built-in steps.'
            ) from None
        with Progress(progress, "pipelines", 1) as bar:  # `apply` has no steps to count
            bar.update(0)
            particles = run_by_apply(pipeline, prepared, Stream.from_seed(seed), backend)
            bar.update()
        return particles
    return run_plan(plan, prepared, seed, backend, progress)


def run_plan(
    plan: Plan, prepared: Prepared, seed: Seed, backend: Backend, progress: bool | None = False
) -> Particles:
    start = Stream.from_seed(seed).start
    counted = ("runs", plan.particles) if plan.pauses is Pauses.NEVER else ("steps", None)
    for attempt in attempts(prepared, plan.largest, backend):
        with attempt, Progress(progress, *counted) as bar:
            run = _compile if attempt.backend == "native" else _interpret
            population = (_move if plan.moves else run)(plan, prepared, Stream(start), attempt, bar)
            return _finished(population, plan, prepared)
    raise AssertionError("the last attempt returns or raises")


def _compile(
    plan: Plan, prepared: Prepared, stream: Stream, attempt: Attempt, bar: Progress
) -> Population:
    from ppl.backends.native.population import Native

    population, whole_runs = Native(prepared, plan, stream), plan.pauses is Pauses.NEVER
    Executor(population, progress=SILENT if whole_runs else bar).run(plan.operations)
    bar.update(plan.particles * whole_runs)
    return population


def _move(
    plan: Plan, prepared: Prepared, stream: Stream, attempt: Attempt, bar: Progress
) -> Population:
    with nullcontext() if attempt.backend == "native" else prepared.guarded(repeatable=True):
        population = Moving(prepared, plan, stream, attempt.backend)
        Executor(population, prepared.check_unchanged, bar).run(plan.operations)
    return population


def _interpret(
    plan: Plan, prepared: Prepared, stream: Stream, attempt: Attempt, bar: Progress
) -> Population:
    runs, steps = (bar, SILENT) if plan.pauses is Pauses.NEVER else (SILENT, bar)
    repeatable = attempt.backend == "replay" and plan.resamples
    with prepared.guarded(repeatable), rare_collections():
        population = Interpreted(prepared, plan, stream, attempt.backend, attempt.reason, runs)
        Executor(population, prepared.check_unchanged, steps).run(plan.operations)
    return population


def _finished(population: Population, plan: Plan, prepared: Prepared) -> Particles:
    alive = population.alive()
    log_weights, huge = population.relative_weights(alive)
    just_resampled = population.last_ess and (log_weights == log_weights[:1]).all()
    weights, scale = scaled(log_weights)
    log_mean = scale + math.log(weights.sum()) if len(alive) else scale
    sites = population.sites(alive, repeating := Repeating(prepared.model))
    return Particles(
        values=lambda: population.values(alive),
        log_weights=log_weights,
        sites=sites,
        log_evidence=huge + log_mean if plan.weighted else None,
        ess=(just_resampled and population.last_ess) or effective_size(weights),
        backend=population.backend,
        extinction=population.extinction,
        resampled=plan.resamples,
        ess_by_step=population.ess_by_step,
        part=lambda rows: Part(
            lambda: population.values(alive[rows]), population.sites(alive[rows], repeating)
        ),
    )
