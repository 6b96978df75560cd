"""Checkpoints that also pause where particles wait for each other."""

from ppl.backends.native.compiler.checkpoints import Checkpoints
from ppl.backends.native.compiler.emitter import Cell
from ppl.backends.native.compiler.state import Stop
from ppl.backends.native.compiler.values import NONE
from ppl.backends.plan import Pauses
from ppl.kernels.lineage import WAITING
from ppl.lang.lowering import blocks as b


class Waits(Checkpoints):
    def meet(self, station: b.Meet) -> None:
        if self.e.pauses is Pauses.BEFORE_SAMPLES_AND_AT_STATIONS:
            if station.observed:
                self._seen.set(self.e.number(self.seen()) + 1)
            self._wait(station.rejoins)

    def scored(self) -> None:
        super().scored()
        if self.e.pauses is Pauses.BEFORE_SAMPLES_AND_AT_SCORES:
            self._wait(rejoins=False)

    def _comparisons(self, stop: Stop) -> list[tuple[int, int]]:
        return []  # moves on these tables never look for a rejoin

    def _wait(self, rejoins: bool) -> None:
        e = self.e
        self._waiting_for = Cell(e, "no choice")
        self._waiting_for.set(NONE)
        self._identity = [e.code.literal(0), e.code.literal(WAITING)]
        self.pause(rejoins)
