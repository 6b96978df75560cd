"""The block of words through which compiled code and its caller talk."""

from enum import IntEnum

LANES = 16
START, DONE = 0, 1
"""The labels of a particle that has not begun, and of one that has returned."""
RESERVED = 8
"""The heap's first words are zero, so that a null reference reads as empty."""
SIZE_BITS = 32
"""A heap block's first word holds its size, and above that, its layout's number."""


class Field(IntEnum):
    # Addresses of arrays.
    HEAP = 0
    COLUMNS = 1
    COMMON = 2
    NEXT_COMMON = 3
    STREAMS = 4
    LOG_WEIGHTS = 5
    HUGE_WEIGHTS = 6
    SLOTS = 7
    OPERANDS = 8
    # What to run.
    STRIDE = 9
    LABEL = 10
    POSITION = 11
    STOP = 12
    PENDING = 13
    MAX_STEPS = 14
    TOP = 15
    CAPACITY = 16
    # What happened.
    NEXT_LABEL = 17
    DEATH = 18
    HAS_HUGE = 19
    FAULT = 20
    LANE = 21
    WANTED = 22
    TICKS = 23
    EXCEPTION = 24  # three words, as PyErr_Fetch leaves them
    # For the fused loop.
    ROUNDS = 27
    STAGE = 28
    BANK = 29


class Status(IntEnum):
    OK = 0
    HEAP_FULL = 1
    FAULT = 2
    INTERRUPTED = 3
    RESAMPLE = 4


ADVANCE, DECIDE, GATHER = range(3)
"""The stages of the fused loop. DECIDE draws ancestors if it is time to, or else skips GATHER."""
