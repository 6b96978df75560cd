"""Sequential Monte Carlo."""

from typing import Any, TypeVar

from ppl.backends.choice import Backend
from ppl.infer.pipelines import run
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.numerics.streams import Seed
from ppl.results import Posterior
from ppl.stack import Pop, Resampler, Sampler, Sus, until_done

A = TypeVar("A")


def smc(
    m: Model[A, Any],
    particles: int = 10_000,
    *,
    resampling: str | Resampler = "systematic",
    ess_threshold: float = 0.5,
    seed: Seed = None,
    backend: Backend = "auto",
    max_steps: int = MAX_STEPS,
) -> Posterior[A]:
    """A particle filter that resamples wherever the particles stand at the same station.

    It resamples when the effective size is below `ess_threshold` times the number of particles
    there: 1 means always, and 0 never.
    """
    pop = Pop(Sampler())
    sus = Sus(pop, aligned=True)
    step = sus.align(pop.resample(scheme=resampling, ess_threshold=ess_threshold))
    pipeline = sus.tmap_first(pop.spawn(particles)) >> until_done(step) >> sus.finish()
    return run(pipeline, m, seed=seed, backend=backend, max_steps=max_steps)
