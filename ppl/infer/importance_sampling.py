"""Independent runs of a model, with their weights or without."""

from typing import Any, TypeVar

import attrs

from ppl.backends.attempts import Backend
from ppl.backends.pipelines import run_plan
from ppl.backends.plan import plan_of
from ppl.infer.pipelines import posterior_of, run
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Seed
from ppl.results import Posterior
from ppl.stack import Pop, Sampler

A = TypeVar("A")


def importance(
    m: Model[A, Any],
    particles: int = 10_000,
    *,
    replicates: int = 1,
    jobs: int | None = None,
    seed: Seed = None,
    backend: Backend = "auto",
    progress: bool | None = None,
    max_steps: int = MAX_STEPS,
) -> Posterior[A]:
    """Draw each site from its proposal, or else its prior, and weigh each run by its scores."""
    return run(
        Pop(Sampler()).spawn(particles),
        m,
        replicates=replicates,
        jobs=jobs,
        seed=seed,
        backend=backend,
        progress=progress,
        max_steps=max_steps,
    )


def prior(
    m: Model[A, Any],
    draws: int = 1_000,
    *,
    seed: Seed = None,
    backend: Backend = "auto",
    progress: bool | None = None,
    max_steps: int = MAX_STEPS,
) -> Posterior[A]:
    """Run the model forward, ignoring its observations, scores, conditions and proposals."""
    plan = attrs.evolve(plan_of(Pop(Sampler()).spawn(draws)), weighted=False)
    drawn = posterior_of(run_plan(plan, Prepared(m, max_steps), seed, backend, progress))
    drawn.basis = "prior"
    return drawn
