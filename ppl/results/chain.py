"""The result of Markov chain Monte Carlo."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ppl.numerics.arrays import Floats
from ppl.results import convergence
from ppl.results.columns import Column, distinct, leaves
from ppl.results.posterior import Posterior
from ppl.results.quantity import Quantity, Sample
from ppl.results.site import Site
from ppl.results.statistics import by_blocks
from ppl.results.summary import Precision

A = TypeVar("A")

HIGHEST_R_HAT = 1.05
LOWEST_ESS = 100
_RARELY_REACHED = 0.1
_IN_CACHE = 2**14  # numbers at a time, since the diagnostics pass over them often


def _with_gaps_ranked(part: Column) -> Column:
    """NaN, as a missing observation records, counts as one more value and not as a failure."""
    if isinstance(part, np.ndarray) and part.dtype.kind == "f" and (gaps := np.isnan(part)).any():
        return np.where(gaps, np.nanmin(part, initial=0.0) - 1, part)
    return part


def _is_one_float(part: Column) -> bool:
    return isinstance(part, np.ndarray) and part.ndim == 1 and part.dtype.kind == "f"


class ChainPosterior(Posterior[A]):
    """Equally weighted draws: `chains` chains of `draws` each, one chain after another."""

    extender: "Callable[[int], ChainPosterior[A]] | None" = None

    def __init__(
        self,
        *,
        values: Callable[[], Column],
        sites: Mapping[str, Callable[[], Site]],
        chains: int,
        draws: int,
        acceptance: Mapping[str, float],
        backend: str,
    ) -> None:
        """`acceptance` is each move's rate of acceptance, by the move's name."""
        if chains < 1 or draws < 1:
            raise ValueError(f"chains and draws must be 1 or more, but are {chains} and {draws}")
        super().__init__(
            values=values,
            log_weights=np.zeros(chains * draws),
            sites=sites,
            log_evidence=None,
            ess=math.nan,
            backend=backend,
        )
        self.chains = self._chains = chains
        self.draws = draws
        self.acceptance = dict(acceptance)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"extender": None}

    def extended(self, draws: int) -> "ChainPosterior[A]":
        """The same chains, each with so many more draws, as if they had been asked for at first."""
        if self.extender is None:
            raise ValueError(
                "the state of these chains was not kept, so they cannot go on. Run them again with "
                "the same seed and more draws."
            )
        return self.extender(draws)

    @property
    def ess(self) -> float:
        """The least bulk effective size of any number in the return value or the sites."""
        return float(np.min([ess for _, ess in self._worst.values()]))

    def r_hat(self, name: str | None = None) -> Any:
        """Rank-normalised split R-hat, shaped like `mean(name)`. It is NaN for a constant."""
        return self._quantity(name).map(
            lambda part, sample: self._diagnose(convergence.r_hat, part, sample)
        )

    def bulk_ess(self, name: str | None = None) -> Any:
        """The rank-normalised effective size, shaped like `mean(name)`."""
        return self._quantity(name).map(
            lambda part, sample: sample.reach * self._diagnose(convergence.bulk_ess, part, sample)
        )

    def update_rate(self, name: str | None = None) -> Any:
        """The share of successive draws that differ, shaped like `mean(name)`."""
        return self._between_draws(name, np.not_equal)

    def squared_jump(self, name: str | None = None) -> Any:
        """The mean squared change between successive draws, shaped like `mean(name)`."""
        return self._between_draws(name, lambda old, new: (new.astype(float) - old) ** 2)

    def _between_draws(self, name: str | None, change: Callable[[Any, Any], Any]) -> Any:
        def of_part(part: Any, sample: Sample) -> Any:
            runs = np.arange(len(part)) if sample.runs is None else sample.runs
            later = 1 + np.flatnonzero((np.diff(runs) == 1) & (runs[1:] % self.draws > 0))
            if not len(later):
                return np.full(part.shape[1:], np.nan)[()]
            return change(part[later - 1], part[later]).mean(axis=0)

        return self._quantity(name).map(of_part)

    def unconverged(self, *, r_hat: float = HIGHEST_R_HAT, ess: float = LOWEST_ESS) -> list[str]:
        """The names with an R-hat above `r_hat` or an effective size below `ess`, at any visit.

        The return value goes by its label in the summary. If no move was ever accepted, every
        name is at fault.
        """
        stuck = bool(self.acceptance) and not any(self.acceptance.values())
        return [
            name
            for name, (worst_r_hat, worst_ess) in self._worst.items()
            if stuck or worst_r_hat > r_hat or not worst_ess >= ess
        ]

    def _diagnose(
        self,
        diagnostic: Callable[[Floats], Floats],
        part: Column,
        sample: Sample,
        rows: tuple[int, ...] = (),
    ) -> Any:
        numbers = np.asarray(distinct(part)[1] if isinstance(part, list) else part, dtype=float)
        if sample.runs is not None:
            # A draw that lacks the visit stands at the median, where it moves no estimate.
            reached = numbers
            numbers = np.empty((len(self.weights), *reached.shape[1:]))
            numbers[:], numbers[sample.runs] = np.median(reached, axis=0), reached

        def of_block(block: Floats) -> Floats:
            if self.draws < convergence.FEWEST_DRAWS or not block.size:
                return np.full((*rows, block.shape[1]), np.nan)
            return diagnostic(np.ascontiguousarray(block.T).reshape(-1, self.chains, self.draws))

        return by_blocks(of_block, numbers, _IN_CACHE)

    def _extremes(self, quantity: Quantity) -> tuple[float, float]:
        r_hat, ess = 1.0, float(len(self.weights))
        samples = [quantity.whole] if quantity.whole else map(quantity.at, range(quantity.visits))
        for sample in samples:
            if sample.reach < _RARELY_REACHED:  # the tail of a loop of random length always is
                break
            parts = [_with_gaps_ranked(leaf) for _, leaf in leaves(sample.values, "")]
            # A list of many numbers would otherwise pay numpy's overhead for each.
            floats = [part for part in parts if _is_one_float(part)]
            others = [part for part in parts if not _is_one_float(part)]
            for part in [*others, *([np.stack(floats).T] if floats else [])]:
                r_hats, sizes = self._diagnose(convergence.both, part, sample, (2,))
                r_hat, ess = np.fmax.reduce(r_hats, None, initial=r_hat), np.min(sizes, initial=ess)
        return r_hat, ess

    @cached_property
    def _worst(self) -> dict[str, tuple[float, float]]:
        return {quantity.name: self._extremes(quantity) for quantity in self._quantities(())}

    def _judge(self, sample: Sample) -> Precision:
        return Precision(
            sample.reach * self._diagnose(convergence.bulk_ess, sample.values, sample),
            self._diagnose(convergence.r_hat, sample.values, sample),
        )

    def _facts(self) -> str:
        return f"{self.chains} x {self.draws:,} draws"

    def _remarks(self) -> Iterator[str]:
        if self.acceptance:
            rates = ", ".join(f"{move} {rate:.2f}" for move, rate in self.acceptance.items())
            yield f"Acceptance: {rates}."
        if names := self.unconverged():
            yield f"Not converged: {', '.join(names)}. Use more draws and a longer warm-up."
