"""A native table whose rows also pause where particles wait. See `ppl.kernels.lineage`."""

from ppl.backends.native.compiler.state import LABELS
from ppl.backends.native.decoding import rows
from ppl.backends.native.reading import Addresses
from ppl.backends.native.tables.engine import NativeEngine
from ppl.backends.plan import Pauses
from ppl.lang.addresses import Station
from ppl.lang.prepared import Prepared

_PLACES = 1
_WITH_SAMPLES = {
    Pauses.NEVER: Pauses.BEFORE_SAMPLES,
    Pauses.AT_SCORES: Pauses.BEFORE_SAMPLES_AND_AT_SCORES,
    Pauses.AT_STATIONS: Pauses.BEFORE_SAMPLES_AND_AT_STATIONS,
}


class NativeWaitingEngine(NativeEngine):
    def __init__(self, prepared: Prepared, start: int, pauses: Pauses) -> None:
        self.pauses, self._addresses = _WITH_SAMPLES[pauses], Addresses()
        super().__init__(prepared, start, wide=False, names=())

    def station(self, row: int) -> Station:
        label = int(self._columns[LABELS, row])
        places = rows(self._read(label, [_PLACES], [row]))[0]
        return self._addresses.station(self._decoder, places, self._program.stops[label].rejoins)
