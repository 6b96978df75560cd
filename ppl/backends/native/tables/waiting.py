"""A native table whose rows also pause where particles wait. See `ppl.kernels.lineage`."""

from ppl.backends.native.tables.engine import NativeEngine
from ppl.backends.plan import Pauses
from ppl.lang.prepared import Prepared

_WITH_SAMPLES = {
    Pauses.NEVER: Pauses.BEFORE_SAMPLES,
    Pauses.AT_SCORES: Pauses.BEFORE_SAMPLES_AND_AT_SCORES,
    Pauses.AT_STATIONS: Pauses.BEFORE_SAMPLES_AND_AT_STATIONS,
}


class NativeWaitingEngine(NativeEngine):
    def __init__(self, prepared: Prepared, start: int, pauses: Pauses) -> None:
        self.pauses = _WITH_SAMPLES[pauses]
        super().__init__(prepared, start, wide=False, names=())
