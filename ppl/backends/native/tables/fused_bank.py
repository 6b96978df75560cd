"""Run the inner filter of PMMH as the fused loop of `infer.smc`, several times a table's speed.

That suits a long model in lockstep whose parameters come before its other choices. Any unbiased
estimate of the likelihood will do, so the table takes over whenever this does not apply.
"""

import functools
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl.backends.executor import Executor
from ppl.backends.native.compiler.values import Slot
from ppl.backends.native.population import Native
from ppl.backends.native.programs import bound_program, lanes_for
from ppl.backends.native.tables.pinning import pinned, pinned_inputs
from ppl.backends.outcome import Part
from ppl.backends.plan import FINISH, Advance, Align, Loop, Pauses, Plan, Resample
from ppl.backends.pooling import detached, joined_parts
from ppl.backends.sites import Repeating
from ppl.backends.size import is_large
from ppl.errors import BeyondFloats, NotNative
from ppl.kernels import marginal
from ppl.kernels.bank import Bank
from ppl.kernels.marginal import TO_THE_END
from ppl.kernels.table import Table
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.numerics.resampling import systematic
from ppl.numerics.streams import Stream
from ppl.numerics.weights import log_total, scaled

_RESAMPLE = Resample(None, systematic, 0.5)
_FILTER = (Loop((Align((_RESAMPLE,)),), None), FINISH)
_FROM_THE_START = Loop((Advance(), _RESAMPLE), None)
_PAUSES = Pauses.AT_NEEDED_STATIONS
_NUMBERS = (bool, int, float, np.number, np.bool_, np.ndarray)


class _Filter:
    """A finished fused filter. Its population may be used again once nothing needs it."""

    def __init__(self, population: Native, place: float, repeating: Repeating) -> None:
        self.population, self._place, self._repeating = population, place, repeating
        self.log_weights, self.log_huge = population.relative_weights(slice(None))

    @functools.cached_property
    def run(self) -> Part:
        """One of its runs, by weight."""
        population = self.population
        slot = systematic(scaled(self.log_weights)[0], np.array([self._place]))
        return detached(
            Part(lambda: population.values(slot), population.sites(slot, self._repeating))
        )


class FusedBank(Bank):
    def __init__(
        self, prepared: Prepared, names: Sequence[str], table: Table, capacity: int, particles: int
    ) -> None:
        super().__init__(table, capacity, particles)
        self._names, self._repeating = names, Repeating(prepared.model)
        self._pinned = Prepared(Model(pinned, ({}, prepared.model), {}), prepared.max_steps)
        self._is_large = functools.cache(functools.partial(is_large, prepared))
        self._applies = not any(name in self._repeating for name in names)
        self._proven = False
        """Whether a fused run has shown that the compiler pins each parameter."""
        self._runs: dict[int, _Filter] = {}
        """By filter, for those that were fused."""
        self._populations: deque[Native] = deque(maxlen=2)

    @property
    def _fuses(self) -> bool:
        """Not before the table has run a whole filter, and met each parameter once."""
        met = self._parameters.site[0] == len(self._names)
        met = met and (self._proven or len(self.names_met) == len(self._names))
        return self._applies and met and self._is_large(self.particles)

    def _share_of_walks(self, kind: str) -> float:
        """A draw from the prior seldom fits a long series."""
        return 1.0 if kind == "continuous" and self._fuses else super()._share_of_walks(kind)

    def align(self) -> bool:
        return 0 not in self._runs and super().align()  # a fused filter is in lockstep

    def advance(self, count: int, rounds: int = TO_THE_END) -> bool:
        for which in range(count):
            self._estimate(which)
        return False

    def move(self, count: int, rounds: int = TO_THE_END) -> None:
        if not self._fuses and not self._runs:
            return super().move(count)
        spare = self._parameters.filters - 1
        for which in range(count):
            walked = self._run(marginal.propose, self._proposal, which)
            self._estimate(spare)
            if self._run(marginal.decide, self._proposal, which, walked):
                self._hand_over(spare, which)
        return None

    def copy(self, sources: Sequence[int], targets: Sequence[int], restart: bool = False) -> None:
        super().copy(sources, targets, restart)
        for source, target in zip(sources, targets):
            self._hand_over(source, target)

    def _hand_over(self, source: int, target: int) -> None:
        if source in self._runs:
            self._runs[target] = self._runs[source]
        else:
            self._runs.pop(target, None)

    def _estimate(self, which: int) -> None:
        self._runs.pop(which, None)
        if self._fuses and self._run(marginal.settle_leading, which, self._sources) == len(
            self._names
        ):
            try:
                if self._fuse(which):
                    return
                self._applies = False
            except NotNative:
                self._applies = False
            except (OverflowError, BeyondFloats):
                pass  # the table can drop the particles at fault
        self._run(marginal.advance, which, TO_THE_END)

    def _fuse(self, which: int) -> bool:
        table = self.table
        if not self._proven and not self._suits(self._given()):
            return False
        population = self._population()
        if population.program.rejoins:
            Executor(population).run(_FILTER)
        while population.is_paused():  # the same, in fewer calls
            population.run_fused(_FROM_THE_START, TO_THE_END)
        self._populations.append(population)  # only now, since an error may leave it in any state
        fused, root = (
            _Filter(population, table.chooser.uniform(), self._repeating),
            self._filters.root,
        )
        self._filters.log_mean[which] = log_total(fused.log_weights) - table.log_score[root]
        self._filters.log_huge[which] = fused.log_huge - table.huge_score[root]
        if not self._proven and self._filters.log_mean[which] > -math.inf:
            sites, given = fused.run.sites, self._given()
            if not all(np.array_equal(sites[name]().flat, [given[name]]) for name in given):
                return False
            self._proven = True
        self._runs[which] = fused
        return True

    def _parameter_rows(self) -> dict[str, tuple[int, int]]:
        """For each name, the rows before and after its choice."""
        table, rows = self.table, self._sources
        return {
            self._names[table.named[table.site[rows[index]]] - 1]: (rows[index], rows[index + 1])
            for index in range(len(self._names))
        }

    def _given(self) -> dict[str, Any]:
        given: dict[str, Any] = self._pinned.model.args[0]
        given |= {name: self._engine.value(*rows) for name, rows in self._parameter_rows().items()}
        return given

    def _population(self) -> Native:
        """Making one costs as much as running it, so an idle one is used again if it can be."""
        busy = [fused.population for fused in self._runs.values()]
        idle = next((p for p in self._populations if p not in busy), None)
        if idle is not None:
            self._populations.remove(idle)
            if len(idle) == self.particles and (words := self._words_for(idle)):
                idle.restart(words)
                return idle
        self._given()
        stream = Stream(self.table.chooser.rng.key())
        return Native(self._pinned, Plan(self.particles, _FILTER, _PAUSES), stream.child(1))

    def _words_for(self, population: Native) -> dict[int, int] | None:
        """The parameters as inputs to its code, if each is one number."""
        engine: Any = self._engine
        inputs, words = pinned_inputs(population.program.inputs), {}
        for name, (_, row) in self._parameter_rows().items():
            slot = inputs[name]
            if not isinstance(slot, Slot) or (word := engine.word(row, slot.kind)) is None:
                return None
            words[slot.origin or 0] = word
        return words

    def _suits(self, given: dict[str, Any]) -> bool:
        numeric = all(isinstance(value, _NUMBERS) for value in given.values())
        return (
            numeric
            and bound_program(
                self._pinned.model, _PAUSES, True, lanes_for(self.particles)
            ).program.lockstep
        )

    def draw(self, filters: Sequence[int]) -> list[Any]:
        return [self._runs[f].run if f in self._runs else Bank.draw(self, [f])[0] for f in filters]

    def results(self, drawn: Sequence[Any]) -> tuple[Callable[[], Any], dict[str, Any]]:
        if all(isinstance(one, int) for one in drawn):
            return super().results(drawn)
        read = super().results
        runs = [detached(Part(*read([one]))) if isinstance(one, int) else one for one in drawn]
        return joined_parts(runs, [1] * len(runs))
