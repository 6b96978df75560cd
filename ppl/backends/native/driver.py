"""The loop over time, in machine code, for particles in lockstep."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import int64, njit
from numba.core.errors import NumbaError
from numba.extending import intrinsic, register_jitable

from ppl.backends.native.control import ADVANCE, DECIDE, DONE, Field, Status
from ppl.numerics import resampling
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.resampling import Resampler

for _function in vars(resampling).values():
    if inspect.isfunction(_function) and _function.__module__ == resampling.__name__:
        register_jitable(_function)


# Once glibc has freed a block this large, it keeps smaller ones instead of handing them back to
# the system, which would make each resampling fault its temporary arrays in afresh.
np.empty(30 << 20, np.uint8)


def _call_address(context: Any, address: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Call machine code, which takes words and may ignore some of them."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = ir.IntType(64)
        function = builder.inttoptr(args[0], ir.FunctionType(word, [word] * 4).as_pointer())
        return builder.call(function, args[1:])

    return int64(int64, int64, int64, int64, int64), generate


_call: Any = intrinsic(_call_address)


def _by_python(weights: Floats, uniforms: Floats) -> Ints:
    return np.empty(0, np.int64)


register_jitable(_by_python)


@functools.cache
def driver(resampler: Resampler | None) -> Callable[..., int]:
    """For a built-in scheme, or for None, which returns to Python to have ancestors drawn."""
    draw = resampler or _by_python
    # numba's cache notices changes to this file and to closures, so their source goes in one.
    version = inspect.getsource(resampling) + repr([*Field, *Status])

    @njit(cache=True, error_model="numpy")
    def drive(
        control: Ints,
        stages: Ints,
        most: int,
        threshold: float,
        functions: Ints,
        banks: Ints,
        common: Ints,
        floats: Floats,
        ancestors: Ints,
        summary: Floats,
    ) -> int:
        """Go round the stages, from where the control block says that the last call stopped."""
        size, where = len(ancestors), control.ctypes.data
        log_weights, weights, uniforms = floats[0], floats[1], floats[2]
        while len(version):
            stage, following = stages[control[Field.STAGE.value]], control[Field.STAGE.value] + 1
            if stage == ADVANCE:
                status: int = _call(functions[0], where, 0, 0, 0)
                if status != Status.OK.value:
                    return status
                for index in range(common.shape[1]):
                    common[0, index] = common[1, index]
                control[Field.LABEL.value] = control[Field.NEXT_LABEL.value]
                control[Field.NEXT_LABEL.value] = DONE
                control[Field.POSITION.value] = 0
            elif stage == DECIDE:
                _call(
                    functions[1],
                    log_weights.ctypes.data,
                    size,
                    weights.ctypes.data,
                    summary.ctypes.data,
                )
                ess = summary[1] * summary[1] / summary[2]
                if (
                    ess > 0
                    and (threshold == 1 or ess < threshold * size)
                    and not control[Field.HAS_HUGE.value]
                ):
                    summary[3] = ess
                    _call(functions[2], control[Field.STREAMS.value], size, uniforms.ctypes.data, 0)
                    drawn = draw(weights[:size], uniforms[:size])
                    if len(drawn) == 0:
                        control[Field.STAGE.value] = following
                        return Status.RESAMPLE.value
                    for slot in range(size):
                        ancestors[slot] = drawn[slot]
                else:
                    following += 1
            else:
                old, new = banks[control[Field.BANK.value]], banks[1 - control[Field.BANK.value]]
                for column in range(len(old)):
                    source, target = old[column], new[column]
                    for slot in range(size):
                        target[slot] = source[np.uint64(ancestors[slot])]
                control[Field.BANK.value] ^= 1
                control[Field.COLUMNS.value] = new.ctypes.data
                log_weights[:size] = summary[0] + math.log(summary[1] / size)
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


_compiled: dict[Any, tuple[list[Any], Resampler]] = {}


def compiled(resampler: Resampler) -> Resampler:
    """A user's resampler under numba, if it compiles, and otherwise as it is."""
    if not inspect.isfunction(resampler):
        return resampler
    # numba freezes the values of outer names.
    names = inspect.getclosurevars(resampler)
    outer = [
        value if np.isscalar(value) else id(value)
        for value in {**names.globals, **names.nonlocals}.values()
    ]
    frozen_data = any(
        isinstance(value, np.ndarray) for value in {**names.globals, **names.nonlocals}.values()
    )
    if resampler not in _compiled or _compiled[resampler][0] != outer:
        try:
            version = (
                resampler
                if frozen_data
                else njit("int64[:](float64[::1], float64[::1])", boundscheck=True)(resampler)
            )
        except NumbaError:
            version = resampler
        _compiled[resampler] = outer, version
    return _compiled[resampler][1]
