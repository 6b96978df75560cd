"""The threads that share a large population in lockstep."""

import ctypes
import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ppl.backends.native.control import BLOCK, DONE, IDLE, QUIT, START, Field, Workspace
from ppl.numerics.arrays import Ints

_WORTH_THREADS = 400_000  # particles x steps
_BLOCKS_PER_THREAD = 2


def thread_count(particles: int, steps: int) -> int:
    """numba's setting is used: all the cores that the process may run on, or NUMBA_NUM_THREADS."""
    most = particles // (_BLOCKS_PER_THREAD * BLOCK)
    if most < 2 or particles * steps < _WORTH_THREADS:
        return 1
    from numba import config

    return min(most, int(vars(config)["NUMBA_NUM_THREADS"]))


@functools.cache
def yield_processor() -> int:
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value or 0


def share_particles(controls: Ints, size: int) -> None:
    """Give each thread the first one's settings, and whole blocks of particles."""
    own = controls[:, [Field.TOP, Field.CAPACITY, Field.NEXT_COMMON, Field.OPERANDS]]
    controls[1:] = controls[0]
    controls[:, [Field.TOP, Field.CAPACITY, Field.NEXT_COMMON, Field.OPERANDS]] = own
    edges = np.linspace(0, -(-size // BLOCK), len(controls) + 1).round() * BLOCK
    controls[:, Field.FIRST] = controls[:, Field.POSITION] = edges[:-1].clip(max=size)
    controls[:, Field.STOP] = edges[1:].clip(max=size)


def share_heap(controls: Ints) -> None:
    """Divide the first thread's free space among all."""
    top, capacity = controls[0, [Field.TOP, Field.CAPACITY]]
    edges = top + (capacity - top) // len(controls) * np.arange(len(controls) + 1)
    controls[:, Field.TOP], controls[:, Field.CAPACITY] = edges[:-1], edges[1:]
    controls[1:, Field.HEAP] = controls[0, Field.HEAP]


_LABEL, _NEXT_LABEL, _HAS_HUGE, _POSITION, _FIRST = (
    Field[name].value for name in ("LABEL", "NEXT_LABEL", "HAS_HUGE", "POSITION", "FIRST")
)


def commit(controls: Ints, common: Ints) -> None:
    """After every thread has advanced: take the label and common words from one that saved any."""
    label = DONE
    for thread in range(len(controls)):
        if controls[thread, _NEXT_LABEL] != START:
            label = controls[thread, _NEXT_LABEL]
            for index in range(common.shape[1]):
                common[0, index] = common[thread + 1, index]
        controls[0, _HAS_HUGE] |= controls[thread, _HAS_HUGE]
    for control in controls:
        (
            control[_LABEL],
            control[_NEXT_LABEL],
            control[_POSITION],
        ) = label, START, control[_FIRST]


@contextmanager
def serving(controls: Ints, workspace: Workspace) -> Iterator[None]:
    """Keep a thread waiting on each control block but the first."""
    from ppl.backends.native.driver import serve

    controls[:, Field.JOB] = QUIT
    serve(controls[0], workspace)  # compiled here, where an error or Ctrl-C can be seen
    controls[:, Field.JOB] = IDLE
    threads = [
        threading.Thread(target=serve, args=(row, workspace), daemon=True) for row in controls[1:]
    ]
    try:
        for thread in threads:
            thread.start()
        yield
    finally:
        controls[:, Field.JOB] = QUIT
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join()
