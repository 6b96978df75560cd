"""Keep compiled programs, and find one that fits a model's present arguments and globals."""

from collections import defaultdict
from typing import Any, NamedTuple

from ppl.backends.native.compiler.jit import floats_in_a_vector
from ppl.backends.native.compiler.program import WIDE, Program, compile_model
from ppl.backends.native.control import LANES
from ppl.backends.plan import Pauses
from ppl.errors import NotNative
from ppl.lang.model import Model
from ppl.numerics.arrays import Ints

_KEPT_PER_MODEL = 8
_VECTORS = 8  # for each number; more would not fit in the registers
_programs: defaultdict[object, list[Program]] = defaultdict(list)


class Bound(NamedTuple):
    program: Program
    inputs: Ints
    objects: dict[int, Any]


def lanes_for(particles: int) -> int:
    """Code in lockstep is bound by latency, which more lanes hide, unless many would be idle."""
    widths = (lanes for lanes in WIDE if lanes <= _VECTORS * floats_in_a_vector())
    return next((lanes for lanes in widths if -particles % lanes < 0.3 * particles), LANES)


def bound_program(m: Model[Any, Any], pauses: Pauses, weighted: bool, lanes: int = LANES) -> Bound:
    """Raises NotNative."""
    known = _programs[id(getattr(m.function, "__code__", None)), pauses, weighted, lanes]
    for program in reversed(known):
        if encoded := program.inputs.encode(m):
            return Bound(program, *encoded)
    program = compile_model(m, pauses, weighted, lanes)
    known[:] = [*known[1 - _KEPT_PER_MODEL :], program]
    if not (encoded := program.inputs.encode(m)):
        raise NotNative(
            "a global that this model reads keeps changing. Pass it as an argument.", m.line
        )
    return Bound(program, *encoded)
