"""The loop over time, in machine code, for particles in lockstep.

Each thread has a control block and a share of the particles. The first runs the loop and posts
each stage to the others. Sums are taken by fixed blocks, so the shares never change a result.
"""

import functools
import inspect
import math
from collections.abc import Callable

import numpy as np
from numba.extending import register_jitable

from ppl.backends.native.caching import cached_kernel
from ppl.backends.native.control import (
    ADVANCE,
    BLOCK,
    DECIDE,
    DONE,
    IDLE,
    QUIT,
    TAKEN,
    Field,
    Status,
    Workspace,
)
from ppl.backends.native.intrinsics import acquire, borrowed, call, release, replace
from ppl.backends.native.team import commit
from ppl.numerics import resampling
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.resampling import Resampler

_SPINS_BEFORE_YIELDING = 2_000_000  # about a millisecond

# Once glibc has freed a block this large, it keeps smaller ones instead of handing them back to
# the system, which would make each resampling fault its temporary arrays in afresh.
np.empty(30 << 20, np.uint8)


def _do_share(job: int, control: Ints, w: Workspace) -> None:
    first, stop = control[Field.FIRST.value], control[Field.STOP.value]
    control[Field.STATUS.value] = Status.OK.value
    if job == ADVANCE:
        control[Field.STATUS.value] = call(w.advance, control.ctypes.data, 0, 0, 0)
    elif job == DECIDE:
        for start in range(first, stop, BLOCK):
            logs, weights = w.log_weights.ctypes.data + 8 * start, w.weights.ctypes.data + 8 * start
            call(
                w.weigh, logs, min(BLOCK, stop - start), weights, w.sums[start // BLOCK].ctypes.data
            )
    else:
        for column in range(w.banks.shape[1]):
            old, new = (
                w.banks[control[Field.BANK.value], column],
                w.banks[1 - control[Field.BANK.value], column],
            )
            for slot in range(np.uint64(first), np.uint64(stop)):
                new[slot] = old[np.uint64(w.ancestors[slot])]
        control[Field.BANK.value] ^= 1
        control[Field.COLUMNS.value] = w.banks[control[Field.BANK.value]].ctypes.data
        w.log_weights[first:stop] = w.summary[0]


@cached_kernel(nogil=True)
def serve(control: Ints, w: Workspace) -> None:
    """Do each job that is posted, until told to quit."""
    control, w = borrowed((control, w))
    mailbox = control[Field.JOB.value :].ctypes.data
    while True:
        job = acquire(mailbox)
        if job == QUIT:
            return
        if job != IDLE and replace(mailbox, job, TAKEN):
            _do_share(job, control, w)
            release(mailbox, IDLE)
        else:
            call(w.yield_processor, 0, 0, 0, 0)


def _do_all(job: int, controls: Ints, w: Workspace) -> None:
    for thread in range(1, len(controls)):
        release(controls[thread, Field.JOB.value :].ctypes.data, job)
    _do_share(job, controls[0], w)
    for thread in range(1, len(controls)):
        mailbox, status = (
            controls[thread, Field.JOB.value :].ctypes.data,
            controls[thread - 1, Field.STATUS.value],
        )
        if status != Status.OK.value and status != Status.HEAP_FULL.value:
            release(controls[thread, Field.CANCEL.value :].ctypes.data, 1)
        # On a busy machine the thread may not be running, and waiting would cost a time slice.
        if replace(mailbox, job, IDLE):
            _do_share(job, controls[thread], w)
        spins = 0
        while acquire(mailbox) != IDLE:
            spins += 1
            if spins > _SPINS_BEFORE_YIELDING:
                call(w.yield_processor, 0, 0, 0, 0)


def _is_due(threshold: float, step: int, w: Workspace) -> bool:
    """If so, put the weights on one scale, and note the offspring's log weight and the ESS."""
    top, total, squares, size = -math.inf, 0.0, 0.0, len(w.ancestors)
    for block in w.sums:
        top = max(top, block[0])
    for block in w.sums:
        if block[0] > -math.inf:
            factor = 1.0 if block[0] == top else math.exp(block[0] - top)
            total, squares = total + factor * block[1], squares + factor * factor * block[2]
    w.sizes[step] = total * total / squares if total else 0.0
    if total == 0 or not (threshold == 1 or total * total < threshold * size * squares):
        return False
    for index, block in enumerate(w.sums):
        if block[0] != top:
            factor, weights = (
                math.exp(block[0] - top),
                w.weights[index * BLOCK : (index + 1) * BLOCK],
            )
            for slot in range(len(weights)):
                weights[slot] = weights[slot] * factor if factor else 0.0
    w.summary[0], w.summary[1] = top + math.log(total / size), total * total / squares
    return True


def _by_python(weights: Floats, uniforms: Floats) -> Ints:
    return np.empty(0, np.int64)


for _function in (_do_share, _do_all, commit, _is_due, _by_python, *vars(resampling).values()):
    if inspect.isfunction(_function):
        register_jitable(forceinline=True)(_function)


@functools.cache
def driver(resampler: Resampler | None) -> Callable[..., int]:
    """For a built-in scheme, or for None, which returns to Python to have ancestors drawn."""
    draw = resampler or _by_python
    # numba's cache notices changes to this file and to closures, so other source goes in one.
    version = inspect.getsource(resampling) + inspect.getsource(commit) + repr([*Field, *Status])

    @cached_kernel(nogil=True, error_model="numpy")
    def drive(controls: Ints, stages: Ints, most: int, threshold: float, w: Workspace) -> int:
        """Go round the stages, from where the last call stopped. Any thread may need attention."""
        controls, w = borrowed((controls, w))
        size, control = len(w.ancestors), controls[0]
        while len(version):
            stage, following = stages[control[Field.STAGE.value]], control[Field.STAGE.value] + 1
            _do_all(stage, controls, w)
            if stage == ADVANCE:
                for thread in range(len(controls)):
                    if controls[thread, Field.STATUS.value] != Status.OK.value:
                        return int(controls[thread, Field.STATUS.value])
                commit(controls, w.common)
            elif stage == DECIDE and (
                control[Field.HAS_HUGE.value]
                or not _is_due(threshold, control[Field.ROUNDS.value], w)
            ):
                following += 1
            elif stage == DECIDE:
                call(w.draw_uniforms, control[Field.STREAMS.value], size, w.uniforms.ctypes.data, 0)
                drawn = draw(w.weights[:size], w.uniforms[:size])
                if len(drawn) == 0:
                    control[Field.STAGE.value] = following
                    return Status.RESAMPLE.value
                for slot in range(size):
                    w.ancestors[slot] = drawn[slot]
            control[Field.STAGE.value] = following % len(stages)
            if following == len(stages):
                control[Field.ROUNDS.value] += 1
                if (
                    control[Field.ROUNDS.value] == most
                    or control[Field.LABEL.value] == DONE
                    or control[Field.HAS_HUGE.value]
                ):
                    break
        return Status.OK.value

    return drive
