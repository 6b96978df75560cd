"""Particle marginal Metropolis-Hastings."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from ppl.backends.choice import Backend
from ppl.errors import ModelError
from ppl.infer.chains import Draws, checked_init
from ppl.infer.conditional import checked_params, require_met, wide_chains
from ppl.kernels.local import checked_count
from ppl.kernels.table import Table
from ppl.kernels.tuning import FIRST_SIZE, warmed_up
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.numerics.streams import Seed
from ppl.results import ChainPosterior

A = TypeVar("A")


def pmmh(
    m: Model[A, Any],
    params: Sequence[str],
    particles: int | None = None,
    *,
    draws: int = 2_000,
    warmup: int = 1_000,
    chains: int = 4,
    init: Mapping[str, Any] | None = None,
    seed: Seed = None,
    backend: Backend = "auto",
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

    def chain(table: Table) -> Draws:
        bank, rows = warmed_up(table, size, warmup, init), []
        for _ in range(draws):
            bank.move(1)
            rows += bank.draw([0])
        require_met(names, {names[index] for index in bank.names_met})
        return Draws(
            len(rows), *table.engine.results(rows), bank.take_tallies(), table.engine.backend
        )

    guess = size or FIRST_SIZE
    return wide_chains(chain, m, names, guess, draws, warmup, chains, seed, backend, max_steps)
