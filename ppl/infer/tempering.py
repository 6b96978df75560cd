"""Tempered sequential Monte Carlo."""

import functools
import statistics
from numbers import Real
from typing import Any, NamedTuple, TypeVar

from ppl.backends.attempts import Backend
from ppl.backends.limits import check_memory
from ppl.backends.outcome import Particles
from ppl.backends.progress import Progress
from ppl.backends.size import step_cost
from ppl.backends.tables.jobs import TableMaker, with_tables
from ppl.errors import warn
from ppl.infer.pipelines import posterior_of, replicated
from ppl.infer.populations import extinct
from ppl.kernels.overflow import Overflows
from ppl.kernels.tempering import CHAIN_LENGTH, Tempering, typical_run
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Seed, Stream
from ppl.results import Posterior
from ppl.results.collapse import FEW_DRAWS
from ppl.stack.transformation import checked_count

A = TypeVar("A")


class _Allowance(NamedTuple):
    """What a back end can afford. The first three count bare steps from one site to the next."""

    population: int
    """For one run of each particle, when their number is left to us."""
    search: int
    """For finding runs that have weight."""
    stage: int
    """For a stage's chains, if they mix slowly."""
    coordinates: int
    """To move together."""
    fewest_particles: int


_ALLOWANCES = {
    "native": _Allowance(500_000, 30_000_000, 10_000_000, 128, 4_000),
    "python": _Allowance(20_000, 200_000, 120_000, 32, 2_000),
    "replay": _Allowance(5_000, 30_000, 30_000, 32, 1_000),
}
_MOST_PARTICLES, _TRIAL_RUNS = 20_000, 8
_RUNS_PER_PARTICLE, _BYTES_PER_CHOICE = 20, 200
_STUCK = 0.75 * CHAIN_LENGTH


def tempered(
    m: Model[A, Any],
    particles: int | None = None,
    *,
    ess_threshold: float = 0.5,
    replicates: int = 1,
    jobs: int | None = None,
    seed: Seed = None,
    backend: Backend = "auto",
    progress: bool | None = None,
    max_steps: int = MAX_STEPS,
) -> Posterior[A]:
    """For static parameters: go from the prior to the posterior by raising the scores' power.

    Each stage keeps `ess_threshold` of the effective size, and renews the particles by MH moves
    that it tunes. So the evidence is consistent, but not unbiased. By default there are 1,000 to
    20,000 particles: the cheaper a run of the model is, the more.
    """
    if particles is not None:
        particles = checked_count(particles, "the number of particles", least=2 * CHAIN_LENGTH)
    threshold: object = ess_threshold
    if not isinstance(threshold, Real) or not 0 < float(threshold) < 1:
        raise ValueError(
            "ess_threshold is the share of the effective size that each stage keeps, so it must "
            f"lie strictly between 0 and 1, but it is {ess_threshold!r}."
        )
    work = functools.partial(_temper, particles, ess_threshold, backend)
    prepared = Prepared(m, max_steps)
    posterior = posterior_of(replicated(work, m, prepared, replicates, jobs, seed, progress))
    posterior.model = m
    return posterior


def _temper(
    particles: int | None,
    ess_threshold: float,
    backend: Backend,
    prepared: Prepared,
    seed: Seed,
    progress: bool | None,
) -> Particles:
    start = Stream.from_seed(seed).start

    def job(new_table: TableMaker) -> Particles:
        table = new_table(start)
        engine, allowance = table.engine, _ALLOWANCES[table.engine.backend]
        (overflows := Overflows()).watch(table)
        scores, choices = typical_run(table, _TRIAL_RUNS)
        cost = step_cost(prepared, scores, choices, wide=False)
        affordable = round(allowance.population / (cost * max(choices, 1)) / 1_000) * 1_000
        usual = min(max(affordable, allowance.fewest_particles), _MOST_PARTICLES)
        count = particles or usual
        check_memory(count * (choices + 1) * _BYTES_PER_CHOICE, f"{count:,} particles")
        state = Tempering(table, count, ess_threshold, int(allowance.search / cost))
        if not state.found:
            return extinct(engine)
        with Progress(progress, "stages") as bar:
            state.reweigh()
            while state.power < 1:
                bar.update()
                state.renew(allowance.stage / (usual * cost), allowance.coordinates)
                state.reweigh()
        if problem := _problem(state, overflows):
            warn(problem)
        values, sites = engine.results(state.finished_rows().tolist())
        return Particles(
            values=values,
            log_weights=state.log_weights,
            sites=sites,
            log_evidence=state.log_evidence,
            ess=state.ess,
            backend=engine.backend,
            extinction=None,
            resampled=bool(state.likelihood_times),
            ess_by_step=state.ess_by_step,
        )

    return with_tables(job, prepared, backend, (particles or _MOST_PARTICLES) * _RUNS_PER_PARTICLE)


def _problem(state: Tempering, overflows: Overflows) -> str | None:
    if state.found < FEW_DRAWS:
        return (
            f"only {state.found} of the runs drawn from the prior had any weight, so the evidence "
            "and the posterior are rough. Use infer.smc, which meets constraints one at a time."
        )
    if state.likelihood_times and statistics.median(state.likelihood_times) > _STUCK:
        return (
            "the moves hardly changed the particles' likelihoods, so the evidence and the "
            "posterior may be off. Compare replicates=4, use more particles, or for a long "
            "sequence of hidden states use infer.smc or infer.pmmh."
        )
    return overflows.describe() if overflows.count else None
