"""How a lattice is laid out, for the model's code and for the sweep."""

from ppl.backends.native.tables.rows import CONTROL_SIZE as _TABLE_SIZE

GROW, WEIGH, REPLAY = range(3)
"""Ways to run. One step of new particles, among them the reference; one step of a given path after
each past; and whole paths, one in each lane, keeping their named sites."""

(
    SOURCES,  # the columns of the level before
    PARENTS,
    PAST_WEIGHTS,
    BACKWARD_WEIGHTS,
    PATH,
    LENGTH,  # of a path
    CURSOR,  # where in it the step starts
    NEXT_CURSOR,
    KEPT_SLOT,
    HELD,  # by word of a path: whether every particle keeps it
    CHOICES,  # by word of a path, then slot
    CONTROL_SIZE,
) = range(_TABLE_SIZE, _TABLE_SIZE + 12)
"""Words of the control block, after those of a table, which it shares in part."""
