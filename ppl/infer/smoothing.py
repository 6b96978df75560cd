"""Particle smoothing."""

import math
from typing import Any, TypeVar

import numpy as np

from ppl.backends.attempts import Backend
from ppl.backends.outcome import Particles
from ppl.backends.progress import Progress
from ppl.backends.tables.jobs import TableMaker
from ppl.errors import warn
from ppl.infer.populations import extinct, run_on_tables
from ppl.infer.sequential import smc
from ppl.kernels.alignment import TRIAL_SIZE, align
from ppl.kernels.local import checked_count
from ppl.kernels.parameters import new_parameters
from ppl.kernels.smoothing import filter_forward, new_smoother, sample_backward
from ppl.kernels.table import Table, begin, new_row
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.numerics.streams import Seed, Stream
from ppl.results import Posterior
from ppl.results.collapse import FEW_DRAWS

A = TypeVar("A")

_ROUNDS_IN_A_CALL = 16
_TRIAL_SHARE = 25
_MISALIGNED = 3.0  # a gap in the log evidence


def smooth(
    m: Model[A, Any],
    particles: int = 5_000,
    *,
    draws: int = 1_000,
    replicates: int = 1,
    jobs: int | None = None,
    seed: Seed = None,
    backend: Backend = "auto",
    progress: bool | None = None,
    max_steps: int = MAX_STEPS,
) -> Posterior[A]:
    """Filter forward, then sample `draws` whole runs backward, so that early states stay diverse.

    It takes time in proportion to (particles + draws) x steps, and keeps every particle.
    """
    particles, draws = checked_count("particles", particles), checked_count("draws", draws)

    def algorithm(new_table: TableMaker, stream: Stream, bar: Progress) -> Particles:
        table = new_table(stream.child(1).start)
        engine, state = table.engine, new_smoother(table.engine, particles, draws)
        table.by_address[0] = _by_address(new_table(stream.child(2).start), particles)
        rounds, stop, mixed = 0, 0, False
        while rounds == stop:
            stop += _ROUNDS_IN_A_CALL
            rounds, apart = engine.run(filter_forward, table, state, rounds, stop)
            mixed |= apart
            bar.update(_ROUNDS_IN_A_CALL + rounds - stop)
        if (log_evidence := float(state.log_evidence[0])) == -math.inf:
            return extinct(engine)
        size = float(min(draws, particles))
        for round in range(rounds, 0, -_ROUNDS_IN_A_CALL) if rounds else [0]:
            stop = max(round - _ROUNDS_IN_A_CALL, 0)
            size = min(size, engine.run(sample_backward, table, state, rounds, round, stop))
            bar.update(round - stop)
        if size < min(FEW_DRAWS, draws / 4, particles / 4):
            warn(
                f"at one step the smoothed runs pass through about {size:.1f} particles, so their "
                "figures are rough. Use more particles, or infer.csmc; and if the model has fixed "
                "unknowns, infer.particle_gibbs."
            )
        if mixed:
            aligned = smc(
                m,
                particles,
                seed=stream.key(),
                backend=backend,
                progress=False,
                max_steps=max_steps,
            )
            _warn_if_misaligned(log_evidence, aligned.log_evidence)
        values, sites = engine.results([state.result[lane] for lane in range(draws)])
        return Particles(values, np.zeros(draws), sites, log_evidence, size, engine.backend, None)

    return run_on_tables(
        algorithm,
        m,
        particles + draws,
        replicates=replicates,
        jobs=jobs,
        seed=seed,
        backend=backend,
        progress=progress,
        max_steps=max_steps,
    )


def _by_address(table: Table, particles: int) -> int:
    """The trials are apart from the filter itself, whose evidence therefore stays unbiased."""
    engine, size = table.engine, max(min(particles, TRIAL_SIZE), particles // _TRIAL_SHARE)
    begin(table, root := new_row(table), False)
    align(table, root, new_parameters(engine, 1, engine.ints()), size)
    return int(table.by_address[0])


def _warn_if_misaligned(log_evidence: float, aligned: float | None) -> None:
    """For models that suit neither of the smoother's line-ups."""
    if aligned is not None and aligned - log_evidence > _MISALIGNED:
        warn(
            f"the smoother's log evidence is {log_evidence:.1f}, and that of infer.smc "
            f"{aligned:.1f}, so its answer may be wrong. Runs of this model make different "
            "numbers of scores on the way to the same data. Use infer.smc, or sum those scores."
        )
