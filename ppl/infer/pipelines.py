"""Run a composite on a model."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from ppl.backends.choice import Backend, run_pipeline
from ppl.backends.outcome import Particles, Visits
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Seed
from ppl.results import Posterior, Site
from ppl.stack import InferenceTransformation, Pop
from ppl.stack.transformation import require_transformation

A = TypeVar("A")


def run(
    pipeline: InferenceTransformation[Any, Pop[Any]],
    m: Model[A, Any],
    *,
    seed: Seed = None,
    backend: Backend = "auto",
    max_steps: int = MAX_STEPS,
) -> Posterior[A]:
    """Interpret the model in the pipeline's source, apply the pipeline, and collect the result."""
    require_transformation(pipeline, "infer.run")
    target: object = pipeline.target
    if not isinstance(target, Pop):
        raise TypeError(
            f"infer.run needs a pipeline that ends in a Pop, but this one ends in {target!r}. "
            "If that is a Sus, add >> sus.finish()."
        )
    return posterior_of(run_pipeline(pipeline, Prepared(m, max_steps), seed, backend))


def posterior_of(particles: Particles) -> Posterior[Any]:
    sites = {name: functools.partial(_site, visits) for name, visits in particles.sites.items()}
    return Posterior(**{**particles._asdict(), "sites": sites})


def _site(visits: Callable[[], Visits]) -> Site:
    return Site(*visits())
