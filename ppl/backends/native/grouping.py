"""Sort particles into groups by address."""

import numpy as np

from ppl.backends.native.caching import cached_kernel
from ppl.backends.native.control import DONE
from ppl.numerics.arrays import Floats, Ints


@cached_kernel()
def grouped(slots: Ints, log_weights: Floats, labels: Ints, digests: Ints) -> tuple[Ints, Ints]:
    """The live slots that have yet to return, with equal digests adjacent; and each group's end."""
    room = 1
    while room < 2 * len(slots):
        room *= 2
    table, groups = np.zeros(room, np.int32), np.zeros(len(slots), np.int64)
    keys, ends, count = np.empty(len(slots) + 1, np.int64), np.zeros(len(slots) + 1, np.int64), 0
    for index, slot in enumerate(slots):
        if log_weights[slot] > -np.inf and labels[slot] != DONE:
            place = digests[slot] & (room - 1)
            while table[place] and keys[table[place]] != digests[slot]:
                place = (place + 1) & (room - 1)
            if not table[place]:
                count += 1
                table[place], keys[count] = count, digests[slot]
            groups[index] = table[place]
            ends[table[place]] += 1
    for group in range(count):
        ends[group + 1] += ends[group]
    ordered = np.empty(ends[count], np.int64)
    for index, own in enumerate(groups):
        if own:
            ordered[ends[own - 1]] = slots[index]
            ends[own - 1] += 1
    return ordered, ends[:count]
