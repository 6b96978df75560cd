"""Tables in CPython whose rows also pause where particles wait. See `ppl.kernels.lineage`."""

import math
from typing import Any

from ppl.backends.plan import Pauses
from ppl.backends.tables.exact import ExactEngine
from ppl.backends.tables.python import PythonEngine
from ppl.dist.forms import OPAQUE
from ppl.kernels.chooser import Chooser
from ppl.kernels.lineage import WAITING, is_waiting
from ppl.kernels.table import DONE
from ppl.lang.addresses import Station
from ppl.lang.prepared import Prepared


class WaitingEngine(PythonEngine):
    def __init__(self, prepared: Prepared, chooser: Chooser, backend: str, pauses: Pauses) -> None:
        super().__init__(prepared, chooser, backend)
        self._handler.aligned = pauses is Pauses.AT_STATIONS
        self._handler.at_scores = pauses is Pauses.AT_SCORES

    def station(self, row: int) -> Station | None:
        station: Station | None = self._rows[row][0].station
        return station

    def step(self, source: int, target: int, way: int, donor: Any) -> None:
        table = self.table
        if not is_waiting(table, source):
            return super().step(source, target, way, donor)
        table.log_prior[target] = table.log_proposal[target] = table.log_jacobian[target] = 0.0
        run, _, self._handler.records, _, _ = self._rows[source]
        self._handler.recording = True
        return self._advance(run.fork(), target, None, None)

    def _advance(self, run: Any, target: int, value: Any, coordinates: Any) -> None:
        table, extinction = self.table, self.extinction
        super()._advance(run, target, value, coordinates)
        if table.site[target] != DONE or run.done or table.log_score[target] == -math.inf:
            return
        site = self._sites.setdefault((run.place, WAITING), len(self._forms))
        if site == len(self._forms):
            self._forms.append(OPAQUE)
        table.site[target], table.dimension[site], self.extinction = site, WAITING, extinction


class ExactWaitingEngine(WaitingEngine, ExactEngine):
    """For checking moves in rational arithmetic."""
