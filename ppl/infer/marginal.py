"""Particle marginal Metropolis-Hastings."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ppl.backends.attempts import Backend
from ppl.errors import ModelError
from ppl.infer.chain_jobs import Order
from ppl.infer.chains import Draws, checked_init, drawn_by
from ppl.infer.conditional import checked_params, require_met, wide_chains
from ppl.kernels.bank import Bank
from ppl.kernels.local import checked_count
from ppl.kernels.table import Table
from ppl.kernels.tuning import FIRST_SIZE, warmed_up
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.numerics.streams import Seed
from ppl.results import ChainPosterior

A = TypeVar("A")


def pmmh(
    m: Model[A, Any],
    params: Sequence[str],
    particles: int | None = None,
    *,
    draws: int = 3_000,
    warmup: int = 1_000,
    chains: int = 4,
    init: Mapping[str, Any] | None = None,
    seed: Seed = None,
    backend: Backend = "auto",
    jobs: int | None = None,
    progress: bool | None = None,
    max_steps: int = MAX_STEPS,
) -> ChainPosterior[A]:
    """MH on the sites named in `params`, with a particle filter over all the other choices.

    Warm-up tunes the proposal and, unless it is given, the number of particles: so many that the
    log likelihood has a variance near 1. Each draw is a whole run from the current filter.
    """
    names, init = checked_params(params), checked_init(init)
    size = None if particles is None else checked_count("particles", particles)
    if others := [name for name in init if name not in names]:
        raise ModelError(
            f"init gives a value for {others[0]!r}, which the filter draws afresh each time. "
            "Give values only for the names in params."
        )

    def chain(table: Table, prepared: Prepared, order: Order) -> Draws:
        new_bank: Callable[[Table, int, int], Bank] = Bank
        if table.engine.backend == "native":
            from ppl.backends.native.tables.fused_bank import FusedBank

            new_bank = functools.partial(FusedBank, prepared, names)
        bank = warmed_up(table, size, warmup, init, order.progress.update, new_bank)

        def sweep(most: int) -> list[Any]:
            bank.move(1)
            return bank.draw([0])

        def tallies() -> dict[str, tuple[int, int]]:
            tuned = "" if size else f" with {bank.particles:,} particles"
            counts = bank.take_tallies().items()
            return {move + tuned * (move == "walk"): pair for move, pair in counts}

        used = table.engine.backend
        found = drawn_by(sweep, tallies, bank.results, used, order.draws, order.progress)
        require_met(names, {names[index] for index in bank.names_met})
        return found

    return wide_chains(
        chain,
        m,
        names,
        size or FIRST_SIZE,
        draws=draws,
        warmup=warmup,
        chains=chains,
        seed=seed,
        backend=backend,
        jobs=jobs,
        progress=progress,
        max_steps=max_steps,
    )
