"""Choose a back end, and run a plan on it."""

from typing import Any, Literal, TypeAlias, get_args

from ppl.backends.executor import Executor
from ppl.backends.interpreted import Interpreted
from ppl.backends.outcome import Particles
from ppl.backends.plan import NoPlan, Plan, plan_of
from ppl.backends.population import Population
from ppl.backends.reference import run_by_apply
from ppl.backends.sites import Repeating
from ppl.backends.size import is_large
from ppl.errors import ModelError, NotNative
from ppl.lang.lowering.source import NeedsReplay
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Seed, Stream
from ppl.numerics.weights import effective_size, log_total, scaled
from ppl.stack import InferenceTransformation

Backend: TypeAlias = Literal["auto", "native", "python", "replay"]


def check_backend(backend: str) -> None:
    if backend not in get_args(Backend):
        raise ValueError(f"unknown backend {backend!r}. Use one of {get_args(Backend)}.")


def run_pipeline(
    pipeline: InferenceTransformation[Any, Any], prepared: Prepared, seed: Seed, backend: Backend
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
        return run_by_apply(pipeline, prepared, Stream.from_seed(seed), backend)
    return run_plan(plan, prepared, seed, backend)


def run_plan(plan: Plan, prepared: Prepared, seed: Seed, backend: Backend) -> Particles:
    """With "auto", a back end that finds that it cannot go on hands the whole job to the next."""
    check_backend(backend)
    start = Stream.from_seed(seed).start
    if backend == "native" or (backend == "auto" and is_large(prepared, plan.largest)):
        from ppl.backends.native.population import Native

        try:
            population: Population = Native(prepared, plan, Stream(start))
            Executor(population).run(plan.operations)
            return _finished(population, plan, prepared)
        except NotNative:
            if backend == "native":
                raise
    reason = None
    if backend != "replay":
        try:
            return _interpret(plan, prepared, Stream(start), "python")
        except NeedsReplay as error:
            if backend == "python":
                raise ModelError(f'{error.problem} Or use backend="replay".', error.line) from None
            reason = error
    return _interpret(plan, prepared, Stream(start), "replay", reason)


def _interpret(
    plan: Plan, prepared: Prepared, stream: Stream, backend: str, reason: NeedsReplay | None = None
) -> Particles:
    with prepared.guarded(repeatable=backend == "replay" and plan.resamples):
        population = Interpreted(prepared, plan, stream, backend, reason)
        Executor(population, prepared.check_unchanged).run(plan.operations)
    return _finished(population, plan, prepared)


def _finished(population: Population, plan: Plan, prepared: Prepared) -> Particles:
    alive = population.alive()
    log_weights, huge = population.relative_weights(alive)
    just_resampled = population.last_ess and (log_weights == log_weights[:1]).all()
    sites = population.sites(alive, Repeating(prepared.model))
    return Particles(
        values=lambda: population.values(alive),
        log_weights=log_weights,
        sites=sites,
        log_evidence=huge + log_total(log_weights) if plan.weighted else None,
        ess=(just_resampled and population.last_ess) or effective_size(scaled(log_weights)[0]),
        backend=population.backend,
        extinction=population.extinction,
        resampled=plan.resamples,
    )
