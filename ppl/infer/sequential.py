"""Sequential Monte Carlo."""

import functools
from typing import Any, TypeVar

from ppl.backends.attempts import Backend
from ppl.infer.pipelines import run
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.numerics.streams import Seed
from ppl.results import Posterior
from ppl.stack import (
    InferenceTransformation,
    Pop,
    Resampler,
    Sampler,
    Sus,
    resample_move,
    until_done,
)
from ppl.stack.transformation import checked_count

A = TypeVar("A")


def _filter(
    particles: int, scheme: str | Resampler, ess_threshold: float
) -> InferenceTransformation[Any, Pop[Sampler]]:
    pop = Pop(Sampler())
    sus = Sus(pop, aligned=True)
    step = sus.align(pop.resample(scheme=scheme, ess_threshold=ess_threshold))
    return sus.tmap_first(pop.spawn(particles)) >> until_done(step) >> sus.finish()


_kept_filter = functools.lru_cache(maxsize=16, typed=True)(_filter)


def smc(
    m: Model[A, Any],
    particles: int = 10_000,
    *,
    resampling: str | Resampler = "systematic",
    ess_threshold: float = 0.5,
    moves: int = 0,
    window: int | None = None,
    replicates: int = 1,
    jobs: int | None = None,
    seed: Seed = None,
    backend: Backend = "auto",
    progress: bool | None = None,
    max_steps: int = MAX_STEPS,
) -> Posterior[A]:
    """A particle filter that resamples wherever the particles stand at the same station.

    It resamples when the effective size is below `ess_threshold` times the number of particles
    there: 1 means always, and 0 never.

    With `moves`, each particle then takes that many single-site MH steps, at every station. They
    cost time in proportion to the run so far, unless a `window` confines them to the choices that
    have at most that many scores after them.
    """
    pipeline: InferenceTransformation[Any, Pop[Sampler]]
    if checked_count(moves, "moves", least=0):
        pipeline = resample_move(Sampler(), particles, moves, window, resampling, ess_threshold)
    elif window is not None:
        raise ValueError("window confines the moves, but there are none. Pass moves=1 or more.")
    else:
        plain = isinstance(resampling, str) and {type(particles), type(ess_threshold)} <= {
            int,
            float,
        }
        pipeline = (_kept_filter if plain else _filter)(particles, resampling, ess_threshold)
    return run(
        pipeline,
        m,
        replicates=replicates,
        jobs=jobs,
        seed=seed,
        backend=backend,
        progress=progress,
        max_steps=max_steps,
    )
