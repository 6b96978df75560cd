"""How a native table of checkpoints is laid out, for the model's code and for compiled kernels."""

from ppl.backends.native.control import Field

PUBLIC = 16
(
    SITE,
    LOG_PRIOR,
    LOG_PROPOSAL,
    LOG_JACOBIAN,
    LOG_SCORE,
    HUGE_SCORE,
    SCORES,
    COORDINATE,
    IDENTITY,
    DIMENSION,
    VALUE_SHAPE,
    SOURCE,
    DONOR,
    STREAM,
    BATCH,
    WAITING,
) = range(-PUBLIC, 0)
"""Columns before those of the saved state. The last two are working space, not by row.

IDENTITY tells sites at one address apart, and DIMENSION is -1 for a count.
"""

COORDINATES = False, True, -1
"""The key, among a program's columns, of the one that refers to an array of coordinates."""


def value_column(is_reference: bool, ordinal: int) -> tuple[bool, bool, int]:
    return False, is_reference, -2 - ordinal


WORD, BLOCK = -1, 0
"""How to compare a column: by itself, by all that it refers to, or if k > 0, by k links."""

(
    WAY,
    GIVEN,
    CHOOSER,
    ADVANCE,
    SERVE,
    SERVED,
    ROOM,
    FIXED,
    COORDINATES_COLUMN,
    WIDTH,
    COMPARISONS,
    PERIODS,
    REFERENCES,
    WIDEST_LAYOUT,
    STACK,
    SITES,
    BUCKETS,
    BUCKET_COUNT,
    ADDRESSES,
    DIMENSIONS,
    COUNTS,
    WATCHING,
    CONTROL_SIZE,
) = range(max(Field) + 1, max(Field) + 24)
"""Words of the control block, after those that every program has."""

NEW_SITE, NO_ROOM, NOT_PAUSED, RANK = -1, -2, -3, -4
"""What compiled code can ask of Python, besides dealing with a Status."""
