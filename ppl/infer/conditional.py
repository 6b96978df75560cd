"""Chains of conditional SMC: alone, or by turns with moves of the parameters."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from ppl.backends.attempts import Backend
from ppl.backends.outcome import Part
from ppl.backends.pooling import joined_parts
from ppl.backends.tables.jobs import TableMaker, with_tables
from ppl.errors import ModelError, warn
from ppl.infer.chain_jobs import Order, fit_chains
from ppl.infer.chains import Draws, checked_init, drawn, drawn_by, run_chains
from ppl.kernels import Rule, State, conditional_smc, cycle, whole_run
from ppl.kernels.conditional import TALLY, NamedWalk, WithEffort, checked_names
from ppl.kernels.local import checked_count
from ppl.kernels.offspring import ConditionalResampler
from ppl.kernels.overflow import Overflows
from ppl.kernels.start import started
from ppl.kernels.table import Lattice, Table
from ppl.kernels.warmup import warm_up
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Seed
from ppl.results import ChainPosterior

A = TypeVar("A")

_STEPS_IN_A_DRAW = {"native": 20_000, "python": 0, "replay": 0}
"""The most particle-steps that warm-up will lengthen a draw of particle Gibbs to."""


def csmc(
    m: Model[A, Any],
    particles: int = 32,
    *,
    rule: str | Rule = "cm-bs",
    resampling: str | ConditionalResampler = "systematic",
    draws: int = 1_000,
    warmup: int = 200,
    chains: int = 4,
    init: Mapping[str, Any] | None = None,
    seed: Seed = None,
    backend: Backend = "auto",
    jobs: int | None = None,
    progress: bool | None = None,
    max_steps: int = MAX_STEPS,
) -> ChainPosterior[A]:
    """Markov chains over whole runs. Each draw follows one sweep of conditional SMC.

    The result's `update_rate(name)` and `squared_jump(name)` show how well each step mixes.
    """
    kernel, init = conditional_smc(particles, rule=rule, resampling=resampling), checked_init(init)

    def chain(table: Table, prepared: Prepared, order: Order) -> Draws:
        state = State(started(table, init))
        with kernel.on_lattice(state) as lattice:
            if lattice:
                return _drawn_on(lattice, state, warmup, order)
        warm_up(state, kernel, warmup, 0, order.progress.update)
        return drawn(state, kernel, order.draws, order.progress)

    return wide_chains(
        chain,
        m,
        (),
        particles,
        draws=draws,
        warmup=warmup,
        chains=chains,
        seed=seed,
        backend=backend,
        jobs=jobs,
        progress=progress,
        max_steps=max_steps,
    )


def _drawn_on(lattice: Lattice, state: State, warmup: int, order: Order) -> Draws:
    """Many sweeps at a time, since a call from Python can cost as much as a sweep."""
    tally, parts, sizes = state.tally(TALLY), list[Part](), list[int]()
    lattice.leave_table()
    for done in range(0, warmup, lattice.batch):
        lattice.sweep(count := min(lattice.batch, warmup - done), tally)
        order.progress.update(count)
    state.take_tallies()

    def sweep(most: int) -> range:
        lattice.sweep(count := min(lattice.batch, most), tally)
        parts.append(lattice.results(count))
        sizes.append(count)
        return range(count)

    def results(drawn: object) -> Part:
        return joined_parts(list(parts), list(sizes))

    return drawn_by(sweep, state.take_tallies, results, "native", order.draws, order.progress)


def particle_gibbs(
    m: Model[A, Any],
    params: Sequence[str],
    particles: int = 16,
    *,
    rule: str | Rule = "cm-bs",
    resampling: str | ConditionalResampler = "systematic",
    draws: int = 1_000,
    warmup: int = 500,
    chains: int = 4,
    init: Mapping[str, Any] | None = None,
    seed: Seed = None,
    backend: Backend = "auto",
    jobs: int | None = None,
    progress: bool | None = None,
    max_steps: int = MAX_STEPS,
) -> ChainPosterior[A]:
    """Conditional SMC given the sites named in `params`, by turns with adaptive MH on those sites.

    If the chain mixes slowly, warm-up settles on several such turns for each draw.
    """
    names, init = checked_params(params), checked_init(init)
    sweep = conditional_smc(particles, rule=rule, resampling=resampling, fixed=names)
    kernel = WithEffort(cycle(sweep, NamedWalk(names), whole_run()))

    def chain(table: Table, prepared: Prepared, order: Order) -> Draws:
        state, most_steps = State(started(table, init)), _STEPS_IN_A_DRAW[table.engine.backend]
        warm_up(state, kernel, warmup, most_steps, order.progress.update)
        found = drawn(state, kernel, order.draws, order.progress)
        require_met(names, state.names_found)
        return found

    return wide_chains(
        chain,
        m,
        (),
        particles,
        draws=draws,
        warmup=warmup,
        chains=chains,
        seed=seed,
        backend=backend,
        jobs=jobs,
        progress=progress,
        max_steps=max_steps,
    )


def checked_params(params: Any) -> tuple[str, ...]:
    if not (names := checked_names("params", params)):
        raise ModelError("params must name at least one site. For paths alone, use infer.csmc.")
    return names


def require_met(names: Sequence[str], met: Container[str | None]) -> None:
    if missing := [name for name in names if name not in met]:
        raise ModelError(
            f"params names {missing[0]!r}, but no run sampled a site of that name. Check its "
            f"spelling, and that the model has sample(dist, {missing[0]!r})."
        )


def wide_chains(
    chain: Callable[[Table, Prepared, Order], Draws],
    m: Model[A, Any],
    watched: Sequence[str],
    particles: int,
    *,
    draws: int,
    warmup: int,
    chains: int,
    max_steps: int,
    **options: Any,
) -> ChainPosterior[A]:
    """Each chain has a table of its own, compiled to step many particles at once."""
    sweeps = checked_count("draws", draws) + checked_count("warmup", warmup, 0)
    runs = checked_count("chains", chains) * sweeps * particles

    def work(order: Order) -> list[Draws]:
        prepared = Prepared(m, max_steps)

        def job(new_table: TableMaker) -> list[Draws]:
            with tolerating_overflows(new_table) as tolerant:
                return run_chains(
                    lambda start: chain(tolerant(start), prepared, order), order.starts, order.draws
                )

        return with_tables(job, prepared, order.backend, runs, wide=True, names=watched)

    return fit_chains(work, m, chains=chains, draws=draws, warmup=warmup, **options)


@contextmanager
def tolerating_overflows(new_table: TableMaker) -> Iterator[TableMaker]:
    """Parameters from far out in a prior's tail lose their weight, with a warning."""
    overflows = Overflows()

    def tolerant(start: int) -> Table:
        overflows.watch(table := new_table(start))
        return table

    try:
        yield tolerant
    except ModelError as error:
        if overflows.first:
            error.add_note(overflows.describe())
        raise
    if overflows.count:
        warn(overflows.describe())
