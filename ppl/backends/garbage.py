"""Keep CPython's garbage collector out of the way of jobs that hold many objects."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_PER_COLLECTION = 200_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """The garbage collector would search the paused runs over and over."""
    before = gc.get_threshold()
    if not 0 < before[0] < _ALLOCATIONS_PER_COLLECTION:
        yield
        return
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*before)
