"""Run a population on a table of checkpoints, once or in replicates."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ppl.backends.attempts import Backend
from ppl.backends.outcome import Particles
from ppl.backends.parallel import check_jobs, run_tasks, split_seed
from ppl.backends.pooling import detached, pooled
from ppl.backends.progress import SILENT, Progress
from ppl.backends.tables.jobs import TableMaker, with_tables
from ppl.infer.pipelines import posterior_of
from ppl.kernels.local import checked_count
from ppl.kernels.table import Engine
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Seed, Stream
from ppl.results import Posterior

A = TypeVar("A")

Algorithm: TypeAlias = Callable[[TableMaker, Stream, Progress], Particles]


def run_on_tables(
    algorithm: Algorithm,
    m: Model[A, Any],
    runs: int,
    watched: Sequence[str] = (),
    *,
    replicates: int,
    jobs: int | None,
    seed: Seed,
    backend: Backend,
    progress: bool | None,
    max_steps: int,
) -> Posterior[A]:
    check_jobs(jobs, checked_count("replicates", replicates), "replicates")

    def once(bar: Progress, seed: Seed) -> Particles:
        start = Stream.from_seed(seed).start
        return with_tables(
            lambda new_table: algorithm(new_table, Stream(start), bar),
            Prepared(m, max_steps),
            backend,
            runs,
            wide=True,
            names=watched,
        )

    if replicates == 1:
        with Progress(progress, "steps") as bar:
            particles = once(bar, seed)
    else:
        with Progress(progress, "replicates", replicates) as bar:
            seeds = split_seed(seed, replicates)
            particles = pooled(run_tasks(lambda s: detached(once(SILENT, s)), seeds, jobs, bar))
    posterior = posterior_of(particles)
    posterior.model = m
    return posterior


def extinct(engine: Engine) -> Particles:
    return Particles(list, np.zeros(0), {}, -math.inf, 0.0, engine.backend, engine.extinction)
