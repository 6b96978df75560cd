"""Metropolis-Hastings."""

import functools
from collections.abc import Mapping
from typing import Any, TypeVar

from ppl.backends.attempts import Backend
from ppl.backends.size import step_cost
from ppl.backends.tables.jobs import TableMaker, with_tables
from ppl.errors import ModelError, warn
from ppl.infer.chain_jobs import Order, fit_chains
from ppl.infer.chains import Draws, checked_init, drawn, run_chains
from ppl.kernels import Kernel, State, blocks, cycle, joint, pairs, random_walk, whole_run
from ppl.kernels.local import checked_count
from ppl.kernels.overflow import Overflows
from ppl.kernels.run import SIZE, unload
from ppl.kernels.start import started
from ppl.kernels.state import require_kernel
from ppl.kernels.warmup import warm_up
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Seed
from ppl.results import ChainPosterior

A = TypeVar("A")

DEFAULT_KERNEL = cycle(random_walk(), blocks(), pairs(), joint(), whole_run())

_STEPS_IN_A_SWEEP = {"native": 5_000, "python": 120, "replay": 30}
"""The most that warm-up will lengthen a sweep to, if steps are cheap."""


def mh(
    m: Model[A, Any],
    draws: int = 1_000,
    *,
    warmup: int = 1_000,
    chains: int = 4,
    kernel: Kernel | None = None,
    init: Mapping[str, Any] | None = None,
    seed: Seed = None,
    backend: Backend = "auto",
    jobs: int | None = None,
    progress: bool | None = None,
    max_steps: int = MAX_STEPS,
) -> ChainPosterior[A]:
    """Markov chains over the model's runs. Each draw follows one sweep of the kernel.

    The default kernel tunes itself during the `warmup` sweeps, and is then fixed. `init` gives
    starting values by name. An `InferenceWarning` names the sites that have not converged.
    """
    draws, chains = checked_count("draws", draws), checked_count("chains", chains)
    warmup, init = checked_count("warmup", warmup, 0), checked_init(init)
    chosen = DEFAULT_KERNEL if kernel is None else kernel
    require_kernel(chosen, "infer.mh")

    def job(prepared: Prepared, order: Order, new_table: TableMaker) -> list[Draws]:
        sought, found = set[str | None](), set[str | None]()
        overflows = Overflows()

        def chain(start: int) -> Draws:
            overflows.watch(table := new_table(start))
            state = State(started(table, init, overflows))
            state.names_sought, state.names_found = sought, found
            most_steps = _affordable(state, prepared) if kernel is None else 0
            warm_up(state, chosen, warmup, most_steps, order.progress.update)
            return drawn(state, chosen, order.draws, order.progress)

        done = run_chains(chain, order.starts, order.draws)
        if missing := sorted(name for name in sought - found if name):
            raise ModelError(
                f"the kernel moves {missing[0]!r}, but no run sampled a site of that name. "
                "Check its spelling."
            )
        if overflows.count:
            warn(overflows.describe())
        return done

    def work(order: Order) -> list[Draws]:
        prepared, runs = Prepared(m, max_steps), chains * (warmup + draws)
        return with_tables(functools.partial(job, prepared, order), prepared, order.backend, runs)

    return fit_chains(
        work,
        m,
        chains=chains,
        draws=draws,
        warmup=warmup,
        seed=seed,
        backend=backend,
        jobs=jobs,
        progress=progress,
    )


def _affordable(state: State, prepared: Prepared) -> float:
    """Steps in a sweep. It goes by the work in sight and not by time, so a seed has one answer."""
    run = state.run
    scores = sum(state.table.scores[run.made[index]] for index in range(unload(run, run.made)))
    cost = step_cost(prepared, scores, int(run.facts[SIZE]), wide=False)
    return _STEPS_IN_A_SWEEP[state.engine.backend] / cost
