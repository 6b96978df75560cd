"""SMC over parameters, each with a particle filter (Chopin, Jacob and Papaspiliopoulos, 2013)."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from ppl.backends.attempts import Backend
from ppl.backends.outcome import Particles
from ppl.backends.progress import Progress
from ppl.backends.tables.jobs import TableMaker
from ppl.errors import warn
from ppl.infer.conditional import checked_params, require_met, tolerating_overflows
from ppl.infer.populations import extinct, run_on_tables
from ppl.kernels.bank import Bank
from ppl.kernels.local import checked_count
from ppl.kernels.start import NoStart
from ppl.kernels.table import Table
from ppl.kernels.tuning import FIRST_SIZE, warmed_up
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.numerics.arrays import Floats
from ppl.numerics.resampling import systematic
from ppl.numerics.streams import Seed, Stream
from ppl.numerics.weights import effective_size, log_total, relative, scaled
from ppl.results import Posterior

A = TypeVar("A")

_PILOT_ITERATIONS = 300
_MOVES_ACCEPTED, _MOST_MOVES = 1.5, 20  # for each particle, after a resampling
_FEW = 10


def smc2(
    m: Model[A, Any],
    params: Sequence[str],
    particles: int = 1_000,
    inner_particles: int | None = None,
    *,
    replicates: int = 1,
    jobs: int | None = None,
    seed: Seed = None,
    backend: Backend = "auto",
    progress: bool | None = None,
    max_steps: int = MAX_STEPS,
) -> Posterior[A]:
    """A population of values for the sites in `params`, each weighed by its own particle filter.

    After each resampling they move by `pmmh`'s steps. A short pilot chain chooses
    `inner_particles` unless it is given. The result has whole runs, and the evidence.
    """
    names, particles = checked_params(params), checked_count("particles", particles)
    inner = None if inner_particles is None else checked_count("inner_particles", inner_particles)

    def algorithm(new_table: TableMaker, stream: Stream, bar: Progress) -> Particles:
        with tolerating_overflows(new_table) as tolerant:
            first, second = (stream.child(index).start for index in (1, 2))
            size = inner or _piloted_size(tolerant(first))
            bank = Bank(tolerant(second), particles, size)
            found = _filtered(bank, particles, stream, bar)
        if len(found.log_weights):
            require_met(names, {names[index] for index in bank.names_met})
        return found

    return run_on_tables(
        algorithm,
        m,
        particles * (inner or FIRST_SIZE),
        names,
        replicates=replicates,
        jobs=jobs,
        seed=seed,
        backend=backend,
        progress=progress,
        max_steps=max_steps,
    )


def _piloted_size(table: Table) -> int:
    try:
        return warmed_up(table, None, _PILOT_ITERATIONS, {}).particles
    except NoStart:
        return FIRST_SIZE  # the data may be impossible, which is an answer and not an error


def _filtered(bank: Bank, count: int, stream: Stream, bar: Progress) -> Particles:
    """A particle's weight is its filter's likelihood, over that at the last resampling."""
    engine, sizes = bank.table.engine, list[float]()
    log_evidence, before, unfinished = bank.log_constant, np.zeros((2, count)), True
    while unfinished:
        unfinished = bank.advance(count, len(sizes) + 1)
        bar.update()
        log_weights, huge = relative(*(np.array(bank.log_likelihoods(count)) - before))
        weights, scale = scaled(log_weights)
        if scale == -math.inf:
            return extinct(engine)
        sizes.append(effective_size(weights))
        if not unfinished or sizes[-1] < count / 2:
            log_evidence += huge + log_total(log_weights) - math.log(count)
        if sizes[-1] < count / 2:
            _resample(bank, weights, stream)
            _rejuvenate(bank, count, len(sizes), sizes[-1])
            before, log_weights = np.array(bank.log_likelihoods(count)), np.zeros(count)
    if min(sizes) < min(_FEW, count / 4):
        warn(
            f"one step left an effective size of {min(sizes):.1f} among the parameters, so the "
            "answer may be wrong. Use more particles and inner_particles, or narrower priors."
        )
    alive = np.flatnonzero(log_weights > -math.inf)
    values, sites = engine.results(bank.draw(alive.tolist()))
    return Particles(
        values,
        log_weights[alive],
        sites,
        log_evidence,
        sizes[-1],
        engine.backend,
        None,
        ess_by_step=sizes,
    )


def _resample(bank: Bank, weights: Floats, stream: Stream) -> None:
    """Survivors stay where they are, and their extra copies replace the others."""
    count = len(weights)
    offspring = np.bincount(systematic(weights, stream.uniforms(count)), minlength=count)
    sources = np.repeat(np.arange(count), np.maximum(offspring - 1, 0))
    bank.copy(sources.tolist(), np.flatnonzero(offspring == 0).tolist())


def _rejuvenate(bank: Bank, count: int, rounds: int, size: float) -> None:
    accepted = 0
    for _ in range(_MOST_MOVES):
        bank.tune(bank.coordinates(count), size + accepted)
        bank.move(count, rounds)
        accepted += sum(taken for taken, _ in bank.take_tallies().values())
        if accepted >= _MOVES_ACCEPTED * count:
            return
    if accepted < count / 4:
        warn(
            f"the parameters hardly moved at step {rounds}, so the answer may be wrong. "
            f"Use more than {bank.particles:,} inner_particles."
        )
