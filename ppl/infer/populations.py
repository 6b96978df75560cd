"""Run a population on a table of checkpoints, once or in replicates."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ppl.backends.attempts import Backend
from ppl.backends.outcome import Particles
from ppl.backends.progress import Progress
from ppl.backends.tables.jobs import TableMaker, with_tables
from ppl.infer.pipelines import posterior_of, replicated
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
    checked_count("replicates", replicates)

    def once(prepared: Prepared, seed: Seed, progress: bool | None) -> Particles:
        start = Stream.from_seed(seed).start
        with Progress(progress, "steps") as bar:
            return with_tables(
                lambda new_table: algorithm(new_table, Stream(start), bar),
                prepared,
                backend,
                runs,
                wide=True,
                names=watched,
            )

    prepared = Prepared(m, max_steps)
    posterior = posterior_of(replicated(once, m, prepared, replicates, jobs, seed, progress))
    posterior.model = m
    return posterior


def extinct(engine: Engine) -> Particles:
    return Particles(list, np.zeros(0), {}, -math.inf, 0.0, engine.backend, engine.extinction)
