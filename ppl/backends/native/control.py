"""The block of words through which compiled code and its caller talk."""

from enum import IntEnum
from typing import NamedTuple

from ppl.numerics.arrays import Floats, Ints

LANES, MOST_LANES = 16, 64
BLOCK = 1024
"""The particles whose weights are summed together, and the unit of a thread's share."""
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
    FIRST = 30
    STATUS = 31
    JOB = 32
    CANCEL = 33


class Status(IntEnum):
    OK = 0
    HEAP_FULL = 1
    FAULT = 2
    INTERRUPTED = 3
    RESAMPLE = 4


IDLE, TAKEN, QUIT, ADVANCE, DECIDE, GATHER, SPREAD = range(7)
"""A thread's jobs. DECIDE draws ancestors if it is time to, or else skips the GATHER after it.
SPREAD is its share of systematic resampling."""


class Workspace(NamedTuple):
    """What the fused loop works on."""

    banks: Ints
    """The columns, twice: resampling copies from one bank to the other."""
    common: Ints
    """The words that all particles share, and then each thread's next such row."""
    log_weights: Floats
    huge_weights: Floats
    weights: Floats
    uniforms: Floats
    ancestors: Ints
    sums: Floats
    """For each block: the log of its scale, its total weight, and the total of the squares. If
    resampling is due, also the factor that brings it to one scale, and the weight before it."""
    summary: Floats
    """At the last resampling: each offspring's log weight, the effective size, and the total.
    Then the huge log weight that the particles have in common."""
    sizes: Floats
    """The effective size in each round, or 0 if it was not measured."""
    # Addresses of functions.
    advance: int
    weigh: int
    draw_uniforms: int
    yield_processor: int
