"""Keep compiled programs, and find one that fits a model's present arguments and globals."""

from collections import defaultdict
from typing import Any, NamedTuple

from ppl.backends.native.compiler.program import Program, compile_model
from ppl.backends.native.control import LANES, MOST_LANES
from ppl.backends.plan import Pauses
from ppl.errors import NotNative
from ppl.lang.model import Model
from ppl.numerics.arrays import Ints

WIDEST = 0
"""As a number of lanes: the most that suit the model."""
_KEPT_PER_MODEL, _SHORT_TEXT = 8, 300_000
_programs: defaultdict[object, list[Program]] = defaultdict(list)


class Bound(NamedTuple):
    program: Program
    inputs: Ints
    objects: dict[int, Any]


def bound_program(m: Model[Any, Any], pauses: Pauses, weighted: bool, lanes: int = LANES) -> Bound:
    """Raises NotNative."""
    known = _programs[id(getattr(m.function, "__code__", None)), pauses, weighted, lanes]
    for program in reversed(known):
        if encoded := program.inputs.encode(m):
            return Bound(program, *encoded)
    program = compile_model(m, pauses, weighted, lanes or MOST_LANES)
    # Short code in lockstep is bound by latency, which more lanes hide.
    if lanes == WIDEST and not (program.lockstep and len(program.text) < _SHORT_TEXT):
        program = bound_program(m, pauses, weighted).program
    known[:] = [*known[1 - _KEPT_PER_MODEL :], program]
    if not (encoded := program.inputs.encode(m)):
        raise NotNative(
            "a global that this model reads keeps changing. Pass it as an argument.", m.line
        )
    return Bound(program, *encoded)
