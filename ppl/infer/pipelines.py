"""Run a composite on a model."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

from ppl.backends.attempts import Backend
from ppl.backends.outcome import Particles
from ppl.backends.parallel import check_jobs, run_tasks, split_seed
from ppl.backends.pipelines import run_pipeline
from ppl.backends.pooling import detached, pooled
from ppl.backends.progress import Progress
from ppl.infer.degeneracy import warn_if_degenerate
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Seed
from ppl.results import Posterior
from ppl.results.site import lazy_sites
from ppl.stack import InferenceTransformation, Pop
from ppl.stack.transformation import require_transformation

A = TypeVar("A")
Work: TypeAlias = Callable[[Prepared, Seed, bool | None], Particles]
"""Makes one population, given a seed and the `progress` keyword."""


def run(
    pipeline: InferenceTransformation[Any, Pop[Any]],
    m: Model[A, Any],
    *,
    replicates: int = 1,
    jobs: int | None = None,
    seed: Seed = None,
    backend: Backend = "auto",
    progress: bool | None = None,
    max_steps: int = MAX_STEPS,
) -> Posterior[A]:
    """Interpret the model in the pipeline's source, apply the pipeline, and collect the result.

    Several `replicates` run independently, on `jobs` workers, and are pooled by their evidence.
    """
    require_transformation(pipeline, "infer.run")
    target: object = pipeline.target
    if not isinstance(target, Pop):
        raise TypeError(
            f"infer.run needs a pipeline that ends in a Pop, but this one ends in {target!r}. "
            "If that is a Sus, add >> sus.finish()."
        )
    work, prepared = functools.partial(_run, pipeline, backend), Prepared(m, max_steps)
    particles = replicated(work, m, prepared, replicates, jobs, seed, progress)
    if not target.is_exact:
        warn_if_degenerate(particles, prepared)
    posterior = posterior_of(particles)
    posterior.model = m
    return posterior


def _run(
    pipeline: InferenceTransformation[Any, Any],
    backend: Backend,
    prepared: Prepared,
    seed: Seed,
    progress: bool | None,
) -> Particles:
    return run_pipeline(pipeline, prepared, seed, backend, progress)


def replicated(
    work: Work,
    m: Model[Any, Any],
    prepared: Prepared,
    replicates: int,
    jobs: int | None,
    seed: Seed,
    progress: bool | None,
) -> Particles:
    """One population, or several independent ones pooled."""
    check_jobs(jobs, replicates, "replicates")
    if replicates == 1:
        return work(prepared, seed, progress)
    replicate = functools.partial(_replicate, work, m, prepared.max_steps)
    with Progress(progress, "replicates", replicates) as bar:
        return pooled(run_tasks(replicate, split_seed(seed, replicates), jobs, bar))


def _replicate(work: Work, m: Model[Any, Any], max_steps: int, seed: int) -> Particles:
    return detached(work(Prepared(m, max_steps), seed, False))


def posterior_of(particles: Particles) -> Posterior[Any]:
    fields = {**particles._asdict(), "sites": lazy_sites(particles.sites)}
    del fields["part"]
    return Posterior(**fields)
