"""Filtering: a posterior after each observation."""

import sys
from collections.abc import Iterator
from typing import Any

from ppl.backends.attempts import Backend, check_backend
from ppl.backends.filtering import Step, steps
from ppl.backends.plan import Resample, plan_of
from ppl.backends.progress import Progress
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Seed, Stream
from ppl.results import FilteredPosterior
from ppl.results.site import lazy_sites
from ppl.stack import Pop, Resampler, Sampler


def filtering(
    m: Model[Any, Any],
    particles: int = 10_000,
    *,
    resampling: str | Resampler = "systematic",
    ess_threshold: float = 0.5,
    seed: Seed = None,
    backend: Backend = "auto",
    progress: bool | None = False,
    max_steps: int = sys.maxsize,
) -> Iterator[FilteredPosterior]:
    """Yield each name's latest value, the evidence so far and the ESS, after each observation.

    The model may loop over an endless iterator, which is never read ahead of need.
    """
    check_backend(backend)
    pop = Pop(Sampler())
    plan = plan_of(
        pop.spawn(particles) >> pop.resample(scheme=resampling, ess_threshold=ess_threshold)
    )
    (resample,) = plan.operations
    assert isinstance(resample, Resample)
    start = Stream.from_seed(seed).start
    found = steps(Prepared(m, max_steps), plan.particles, resample, start, backend)
    return _posteriors(found, Progress(progress, "observations"))


def _posteriors(found: Iterator[Step], progress: Progress) -> Iterator[FilteredPosterior]:
    with progress:
        for number, step in enumerate(progress.over(found)):
            yield FilteredPosterior(
                **{**step._asdict(), "sites": lazy_sites(step.sites)}, step=number
            )
