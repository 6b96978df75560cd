"""Run independent chains, and gather their draws."""

import functools
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ppl.backends.outcome import Column, Visits
from ppl.backends.pooling import joined
from ppl.backends.progress import SILENT, Progress
from ppl.errors import ModelError, NotNative, warn
from ppl.kernels import Kernel, State
from ppl.kernels.run import keep
from ppl.results import ChainPosterior, Site

_NAMES_SHOWN = 8


class Draws(NamedTuple):
    """What one chain gives."""

    size: int
    values: Callable[[], Column]
    sites: dict[str, Callable[[], Visits]]
    tallies: dict[str, tuple[int, int]]
    backend: str
    resume: "Callable[[int, Progress], Draws] | None" = None
    """Gives the same chain with so many draws in all, while its state is in this process."""


def checked_init(init: Any) -> Mapping[str, Any]:
    if init is not None and not (
        isinstance(init, Mapping) and all(isinstance(name, str) for name in init)
    ):
        raise ModelError(f"init must be a dict from sites' names to values, not {init!r}.")
    return init or {}


def drawn(state: State, kernel: Kernel, draws: int, progress: Progress = SILENT) -> Draws:
    """One draw after each sweep. Ctrl-C ends it early, with fewer."""
    engine = state.engine

    def sweep(most: int) -> list[int]:
        kernel.move(state)
        return [engine.run(keep, state.run)]

    return drawn_by(sweep, state.take_tallies, engine.results, engine.backend, draws, progress)


def drawn_by(
    sweep: Callable[[int], Iterable[Any]],
    take_tallies: Callable[[], dict[str, tuple[int, int]]],
    results: Callable[[Sequence[Any]], tuple[Callable[[], Any], dict[str, Any]]],
    backend: str,
    draws: int,
    progress: Progress,
) -> Draws:
    """`sweep(most)` gives from one to so many draws, for `results` to read."""
    rows: list[Any] = []
    tallies: dict[str, tuple[int, int]] = {}
    intact = True
    refusal: NotNative | None = None

    def resume(draws: int, progress: Progress) -> Draws:
        nonlocal intact, refusal
        if refusal:  # so that the caller starts again, as it did the first time
            raise refusal
        if not intact:
            raise ModelError("this chain was stopped in mid-sweep, so it cannot go on. Fit again.")
        intact = False
        with _deferred_interrupt() as interrupts:
            while len(rows) < draws and not (interrupts and rows):
                had = len(rows)
                try:
                    rows.extend(sweep(draws - had))
                except NotNative as error:
                    refusal = error
                    raise
                progress.update(len(rows) - had)
        intact = True
        for move, (accepted, tried) in take_tallies().items():
            before = tallies.get(move, (0, 0))
            tallies[move] = before[0] + accepted, before[1] + tried
        kept = rows[:draws]
        return Draws(len(kept), *results(kept), dict(tallies), backend, resume)

    return resume(draws, progress)


@contextmanager
def _deferred_interrupt() -> Iterator[list[int]]:
    """The first Ctrl-C is only noted, so that it cannot leave a table half changed."""
    interrupts: list[int] = []
    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )

    def note(number: int, frame: object) -> None:
        interrupts.append(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)

    if ours:
        signal.signal(signal.SIGINT, note)
    try:
        yield interrupts
    finally:
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def run_chains(chain: Callable[[int], Draws], starts: Sequence[int], draws: int) -> list[Draws]:
    """`chain` takes the start of its own random stream. After Ctrl-C, those that have draws."""
    done: list[Draws] = []
    try:
        for start in starts:
            done.append(chain(start))
            if done[-1].size < draws:
                break
    except KeyboardInterrupt:
        if not done:
            raise
    return done


def posterior_of_chains(done: Sequence[Draws], chains: int, draws: int) -> ChainPosterior[Any]:
    """It warns if the chains were interrupted, or have not converged."""
    size = done[-1].size
    if len(done) < chains or size < draws:
        # Chains must be equally long, so either the last is dropped or the others are cut.
        if (len(done) - 1) * draws >= len(done) * size:
            done, size = done[:-1], draws
        warn(f"interrupted, so this is {len(done)} x {size:,} draws, not {chains} x {draws:,}.")
    names = dict.fromkeys(name for chain in done for name in chain.sites)
    moves = dict.fromkeys(move for chain in done for move in chain.tallies)
    counts = {move: np.sum([c.tallies.get(move, (0, 0)) for c in done], axis=0) for move in moves}
    posterior: ChainPosterior[Any] = ChainPosterior(
        values=lambda: joined([chain.values()[:size] for chain in done]),
        sites={name: functools.partial(_site, done, name, size) for name in names},
        chains=len(done),
        draws=size,
        acceptance={move: float(accepted / tried) for move, (accepted, tried) in counts.items()},
        backend=done[0].backend,
    )
    if failed := posterior.unconverged():
        more = f" and {len(failed) - _NAMES_SHOWN} more" if len(failed) > _NAMES_SHOWN else ""
        warn(
            f"the chains have not converged for {', '.join(failed[:_NAMES_SHOWN])}{more}, so the "
            "answer may be wrong. See summary(), and use more draws and a longer warm-up."
        )
    return posterior


def _site(done: Sequence[Draws], name: str, size: int) -> Site:
    visits = [chain.sites[name]() if name in chain.sites else None for chain in done]
    counts = [one.counts[:size] if one else np.zeros(size, np.int64) for one in visits]
    flat = joined([one.flat[: count.sum()] for one, count in zip(visits, counts) if one])
    return Site(flat, np.concatenate(counts), any(one.repeats for one in visits if one))
