"""Refuse a job that cannot fit in memory before it starts to."""

import functools
import os


@functools.cache
def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def check_memory(needed: int, what: str) -> None:
    if needed > physical_memory():
        raise MemoryError(
            f"{what} would take about {needed / 2**30:,.0f} GiB, and this machine has "
            f"{physical_memory() / 2**30:,.0f} GiB. Use fewer particles, or name fewer sites."
        )
