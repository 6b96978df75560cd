"""The loop over time, in machine code, for particles in lockstep.

Each thread has a control block and a share of the particles. The first runs the loop and posts
each stage to the others. Sums are taken by fixed blocks, so the shares never change a result.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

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
    SPREAD,
    TAKEN,
    Field,
    Status,
    Workspace,
)
from ppl.backends.native.intrinsics import acquire, borrowed, call, release, replace
from ppl.backends.native.team import commit
from ppl.numerics import resampling
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.resampling import Resampler, points_below

_SCALE, _TOTAL, _SQUARES, _FACTOR, _BEFORE = range(5)
_FEW = np.uint64(4)
_SPINS_BEFORE_YIELDING = 2_000_000  # about a millisecond

# Once glibc has freed a block this large, it keeps smaller ones instead of handing them back to
# the system, which would make each resampling fault its temporary arrays in afresh.
np.empty(30 << 20, np.uint8)


def _offspring_before(weight: float, w: Workspace) -> Any:
    size, total = len(w.ancestors), w.summary[2]
    below = np.int64(points_below(weight / total * size, w.uniforms[0]))
    return np.uint64(size if weight == total else below)  # rounding could lose the last one


def _spread(start: int, stop: int, w: Workspace) -> None:
    """Give a block's particles their offspring, by the systematic scheme."""
    sums, size, place, total = w.sums[start // BLOCK], len(w.ancestors), w.uniforms[0], w.summary[2]
    # Neighbours work out the edge between them alike, so each child gets exactly one ancestor.
    before, after = sums[_BEFORE], sums[_BEFORE] + sums[_FACTOR] * sums[_TOTAL]
    child, end = _offspring_before(before, w), _offspring_before(after, w)
    if child >= end:
        return
    while w.weights[stop - 1] == 0:
        stop -= 1
    edge, stretch, running = before / total * size, sums[_FACTOR] / total * size, 0.0
    for slot in range(np.uint64(start), np.uint64(stop - 1)):
        running += w.weights[slot]
        following = min(np.uint64(np.int64(points_below(edge + running * stretch, place))), end)
        if child + _FEW <= end:  # a loop over the offspring would be mispredicted
            for offset in range(_FEW):
                w.ancestors[child + offset] = slot
            child += _FEW
        for other in range(child, following):
            w.ancestors[other] = slot
        child = following
    w.ancestors[child:end] = stop - 1


def _do_share(job: int, control: Ints, w: Workspace) -> None:
    first, stop = control[Field.FIRST.value], control[Field.STOP.value]
    control[Field.STATUS.value] = Status.OK.value
    if job == ADVANCE:
        control[Field.STATUS.value] = call(w.advance, control.ctypes.data, 0, 0, 0)
    elif job == DECIDE:
        given = w.uniforms if control[Field.HAS_HUGE.value] else w.log_weights
        for start in range(first, stop, BLOCK):
            logs, weights = given.ctypes.data + 8 * start, w.weights.ctypes.data + 8 * start
            call(
                w.weigh, logs, min(BLOCK, stop - start), weights, w.sums[start // BLOCK].ctypes.data
            )
    elif job == SPREAD:
        for start in range(first, stop, BLOCK):
            _spread(start, min(start + BLOCK, stop), w)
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
        if control[Field.HAS_HUGE.value]:
            w.huge_weights[first:stop] = w.summary[3]
            control[Field.HAS_HUGE.value] = w.summary[3] != 0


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


def _add_huge_weights(controls: Ints, w: Workspace) -> None:
    """Put in `uniforms` the logs that `Population.relative_weights` gives."""
    common = -math.inf
    for slot in range(len(w.ancestors)):
        if w.log_weights[slot] > -math.inf:
            common = max(common, w.huge_weights[slot])
    w.summary[3] = common = common if common > -math.inf else 0.0
    for slot in range(len(w.uniforms)):
        w.uniforms[slot] = w.log_weights[slot] + (w.huge_weights[slot] - common)
    controls[:, Field.HAS_HUGE.value] = 1  # for every thread to read them there


def _is_due(threshold: float, step: int, w: Workspace) -> bool:
    """If so, fill in the summary."""
    top, total, squares, size = -math.inf, 0.0, 0.0, len(w.ancestors)
    for block in w.sums:
        top = max(top, block[_SCALE])
    for block in w.sums:
        factor = 1.0 if block[_SCALE] == top else math.exp(block[_SCALE] - top)
        block[_FACTOR], block[_BEFORE] = factor, total
        total, squares = total + factor * block[_TOTAL], squares + factor * factor * block[_SQUARES]
    w.sizes[step] = total * total / squares if total else 0.0
    if total == 0 or not (threshold == 1 or total * total < threshold * size * squares):
        return False
    w.summary[0], w.summary[1], w.summary[2] = top + math.log(total / size), w.sizes[step], total
    return True


def _on_one_scale(w: Workspace) -> Floats:
    for index, block in enumerate(w.sums):
        weights = w.weights[index * BLOCK : (index + 1) * BLOCK]
        for slot in range(len(weights)):
            weights[slot] *= block[_FACTOR]
    return w.weights[: len(w.ancestors)]


def _by_python(weights: Floats, uniforms: Floats) -> Ints:
    return np.empty(0, np.int64)


for _function in (
    _offspring_before,
    _spread,
    _on_one_scale,
    _add_huge_weights,
    _do_share,
    _do_all,
    commit,
    _is_due,
    _by_python,
    *vars(resampling).values(),
):
    if inspect.isfunction(_function):
        register_jitable(forceinline=True)(_function)


@functools.cache
def driver(resampler: Resampler | None) -> Callable[..., int]:
    """For a built-in scheme, or for None, which returns to Python to have ancestors drawn."""
    in_blocks = resampler is resampling.systematic
    draw = _by_python if in_blocks or not resampler else resampler
    # numba's cache notices changes to this file and to closures, so other source goes in one.
    version = inspect.getsource(resampling) + inspect.getsource(commit) + repr([*Field, *Status])

    @cached_kernel(nogil=True, error_model="numpy")
    def drive(controls: Ints, stages: Ints, most: int, threshold: float, w: Workspace) -> int:
        """Go round the stages, from where the last call stopped. Any thread may need attention."""
        controls, w = borrowed((controls, w))
        size, control = len(w.ancestors), controls[0]
        while len(version):
            stage, following = stages[control[Field.STAGE.value]], control[Field.STAGE.value] + 1
            if stage == DECIDE and control[Field.HAS_HUGE.value]:
                _add_huge_weights(controls, w)
            _do_all(stage, controls, w)
            if stage == ADVANCE:
                for thread in range(len(controls)):
                    if controls[thread, Field.STATUS.value] != Status.OK.value:
                        return int(controls[thread, Field.STATUS.value])
                commit(controls, w.common)
            elif stage == DECIDE and not _is_due(threshold, control[Field.ROUNDS.value], w):
                following += 1
            elif stage == DECIDE and in_blocks:
                call(w.draw_uniforms, control[Field.STREAMS.value], 1, w.uniforms.ctypes.data, 0)
                _do_all(SPREAD, controls, w)
            elif stage == DECIDE:
                call(w.draw_uniforms, control[Field.STREAMS.value], size, w.uniforms.ctypes.data, 0)
                drawn = draw(_on_one_scale(w), w.uniforms[:size])
                if len(drawn) == 0:
                    control[Field.STAGE.value] = following
                    return Status.RESAMPLE.value
                for slot in range(size):
                    w.ancestors[slot] = drawn[slot]
            control[Field.STAGE.value] = following % len(stages)
            if following == len(stages):
                control[Field.ROUNDS.value] += 1
                if control[Field.ROUNDS.value] == most or control[Field.LABEL.value] == DONE:
                    break
        return Status.OK.value

    return drive
