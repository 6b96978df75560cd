"""What the executor needs of a back end's particles."""

import math
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Container, Iterable

import numpy as np

from ppl.backends.outcome import Column, Visits
from ppl.backends.plan import Loop, Move
from ppl.errors import Line
from ppl.lang.addresses import Station
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.resampling import Resampler
from ppl.numerics.weights import relative

HUGE = 2.0**24
"""Log weights beyond this are summed apart, or rounding would wipe out the others."""


class Population(ABC):
    """Particles in numbered slots. A slot keeps its random stream when its particle is replaced.

    A particle's log weight is the sum of its entries in `log_weights` and `huge_weights`.
    """

    backend: str
    log_weights: Floats
    huge_weights: Floats
    extinction: Line | None = None
    """Where a particle last lost its weight."""
    rounds = 0
    may_not_end = True
    last_ess: float | None = None
    """The effective size just before the whole population was last resampled."""

    def __init__(self) -> None:
        self.ess_by_step = array("d")
        """The effective size wherever resampling was considered."""

    def __len__(self) -> int:
        return len(self.log_weights)

    def relative_weights(self, slots: Ints | slice) -> tuple[Floats, float]:
        return relative(self.log_weights[slots], self.huge_weights[slots])

    def alive(self) -> Ints:
        return np.flatnonzero(self.log_weights > -math.inf)

    def has_dead(self) -> bool:
        return bool(self.log_weights[self.log_weights.argmin()] == -math.inf)

    def set_weights(self, log_weights: Floats, huge_weights: Floats) -> None:
        self.log_weights, self.huge_weights = log_weights, huge_weights

    def run_fused(self, loop: Loop, most: int) -> int:
        """Run up to `most` whole iterations of the loop in one go, if possible, and count them."""
        return 0

    def move(self, move: Move, slots: Ints | None = None) -> None:
        """Take MH steps on the particles in these slots (by default all)."""
        raise TypeError("these particles keep no choices, so they cannot be moved")

    def ancestors(self, resampler: Resampler, weights: Floats, uniforms: Floats) -> object:
        return resampler(weights.copy(), uniforms)

    @abstractmethod
    def advance(self, slots: Ints | None = None) -> None:
        """Run the live, paused particles in these slots (by default all) to their next pause."""

    @abstractmethod
    def is_paused(self) -> bool:
        """Whether any live particle has yet to return."""

    @abstractmethod
    def waiting(self, slots: Ints) -> Iterable[tuple[Station | None, Ints]]:
        """The live, paused particles among these, by station."""

    @abstractmethod
    def uniforms(self, slot: int, count: int) -> Floats:
        """`Rng.uniforms` on the slot's stream."""

    @abstractmethod
    def copy(self, slots: Ints | None, sources: Ints) -> None:
        """Put copies of the sources in the slots, or make them the whole population.

        The caller then sets the weights.
        """

    @abstractmethod
    def values(self, slots: Ints) -> Column: ...

    @abstractmethod
    def sites(self, slots: Ints, repeating: Container[str]) -> dict[str, Callable[[], Visits]]: ...

    @abstractmethod
    def take_sites(self, slots: Ints) -> dict[str, Callable[[], Visits]]:
        """These particles' visits so far, to be read at once. All particles then forget theirs."""

    @abstractmethod
    def scout(self) -> "Population":
        """One separate particle."""
