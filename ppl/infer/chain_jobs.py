"""Run an algorithm's chains here or on workers, with a progress bar, and extend them later."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import attrs

from ppl.backends.attempts import Backend
from ppl.backends.parallel import check_count, check_jobs, is_serial, run_until_interrupted
from ppl.backends.pooling import detached
from ppl.backends.progress import SILENT, Progress
from ppl.errors import ModelError, NotNative
from ppl.infer.chains import Draws, posterior_of_chains, run_chains
from ppl.lang.guards import Watch, argument_watches
from ppl.lang.model import Model
from ppl.lang.prepared import own_effects
from ppl.numerics.streams import Seed, Stream
from ppl.results import ChainPosterior

_SLOWEST_FIRST: tuple[Backend, ...] = ("replay", "python", "native")


class Order(NamedTuple):
    """Chains to run, by the starts of their random streams. `progress` counts their sweeps."""

    starts: Sequence[int]
    draws: int
    backend: Backend
    progress: Progress


Work = Callable[[Order], list[Draws]]


def fit_chains(
    work: Work,
    m: Model[Any, Any],
    *,
    chains: int,
    draws: int,
    warmup: int,
    seed: Seed,
    backend: Backend,
    jobs: int | None,
    progress: bool | None,
) -> ChainPosterior[Any]:
    """`work` must make all that it needs from the order and the model, since it may be pickled."""
    check_jobs(jobs, chains, "chains")
    starts = Stream.from_seed(seed).child_starts(chains).tolist()
    fit = _Fit(work, m, starts, warmup, backend, jobs, progress, argument_watches([m]))
    return fit.posterior(fit.from_the_start(draws), draws)


@attrs.frozen
class _Fit:
    work: Work
    model: Model[Any, Any]
    starts: list[int]
    warmup: int
    backend: Backend
    jobs: int | None
    progress: bool | None
    data: list[Watch]

    def posterior(self, done: list[Draws], draws: int) -> ChainPosterior[Any]:
        posterior = posterior_of_chains(done, len(self.starts), draws)
        posterior.model = self.model
        posterior.extender = functools.partial(self._extended, done, posterior.draws)
        return posterior

    def from_the_start(self, draws: int) -> list[Draws]:
        if is_serial(self.jobs):
            with Progress(self.progress, "sweeps", len(self.starts) * (self.warmup + draws)) as bar:
                return self.work(Order(self.starts, draws, self.backend, bar))
        done = self._on_workers(draws, self.backend)
        # In one process, a back end that fails on one chain hands over them all.
        while len(used := {chain.backend for chain in done}) > 1:
            slowest = next(name for name in _SLOWEST_FIRST if name in used)
            if len(done) < len(self.starts):  # interrupted
                return [chain for chain in done if chain.backend == slowest]
            done = self._on_workers(draws, slowest)
        return done

    def _on_workers(self, draws: int, backend: Backend) -> list[Draws]:
        chain = functools.partial(_one_chain, self.work, draws, backend)
        with Progress(self.progress, "chains", len(self.starts)) as bar:
            done = run_until_interrupted(chain, self.starts, self.jobs, bar)
        # Ctrl-C in a terminal reaches the workers too, and cuts their chains short.
        return [chain for chain in done if chain.size == draws] or done[:1]

    def _extended(self, done: list[Draws], had: int, more: int) -> ChainPosterior[Any]:
        check_count(more, "draws")
        if any(watch.changed() for watch in self.data):
            raise ModelError("the model's data has changed since these chains were run. Fit again.")
        draws, resumes = had + more, [chain.resume for chain in done if chain.resume]
        if len(resumes) == len(self.starts):
            bar = Progress(self.progress, "sweeps", len(resumes) * more)
            with suppress(NotNative), bar, own_effects():
                longer = run_chains(lambda i: resumes[i](draws, bar), range(len(resumes)), draws)
                return self.posterior(longer, draws)
        return self.posterior(self.from_the_start(draws), draws)


def _one_chain(work: Work, draws: int, backend: Backend, start: int) -> Draws:
    (chain,) = work(Order([start], draws, backend, SILENT))
    return detached(chain)
