"""The effects: draw, weigh, record, and pause where the plan says."""

import functools
import math
from string import Formatter
from typing import Any

from ppl.backends.native.compiler import (
    arithmetic,
    calls,
    distributions,
    heap,
    operators,
)
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.emitter import Emitter
from ppl.backends.native.compiler.values import (
    NONE,
    Array,
    Const,
    History,
    Struct,
    Text,
    Token,
    Unsupported,
    Value,
    describe,
    kind_of,
    within,
)
from ppl.backends.native.tables.pinning import pinned_inputs
from ppl.backends.population import HUGE
from ppl.lang.effects import EFFECTS, SCORES
from ppl.lang.messages import checked_truth
from ppl.numerics.weights import as_weight, checked_log_weight


def perform(e: Emitter, kind: str, args: list[Value], kwargs: dict[str, Value]) -> Value:
    given = calls.bind(e, EFFECTS[kind], args, kwargs)
    result: Value = NONE
    name = given.get("name", NONE)
    if kind == "sample" and (chosen := e.state.choose(given["dist"], given["proposal"], name)):
        result, name = chosen
    elif kind == "sample" and (value := _pinned_value(e, name)) is not None:
        result = value
    elif kind == "sample":
        result = _sample(e, given["dist"], given["proposal"] if e.weighted else NONE)
    elif kind in SCORES and e.weighted:
        weigh(
            e,
            e.number(
                e.split(
                    functools.partial(_LOG_WEIGHTS[kind], e),
                    *(v for k, v in given.items() if k != "name"),
                )
            ),
        )
    if name != NONE:
        with e.state.recording():
            e.split(lambda option: _record(e, option, given.get("value", result)), name)
    if kind in SCORES:
        e.state.scored()
    return result


def _pinned_value(e: Emitter, name: Value) -> Value | None:
    shape = pinned_inputs(e.inputs).get(name.value) if isinstance(name, Const) else None
    return None if shape is None else e.build(shape, lambda _: e.code.literal(0))


def _sample(e: Emitter, dist: Value, proposal: Value) -> Value:
    if proposal == NONE:
        return e.split(functools.partial(distributions.draw, e), dist)

    def propose(dist: Value, proposal: Value) -> Value:
        if proposal == NONE:
            return Struct((distributions.draw(e, dist), Const(0.0)))
        distributions.check_covers(e, dist, proposal)
        value = distributions.draw(e, proposal)
        densities = [
            e.number(distributions.log_density(e, d, value)).to("float") for d in (dist, proposal)
        ]
        return Struct((value, densities[0] - densities[1]))

    e.mark("proposes")
    pair = e.split(propose, dist, proposal)
    assert isinstance(pair, Struct)
    weigh(e, e.number(pair.parts[1]))
    return pair.parts[0]


def _score(e: Emitter, weight: Value) -> Value:
    x = e.number(arithmetic.as_float_if_fraction(weight)).to("float")
    e.check(~((x >= 0.0) & (x < math.inf)), as_weight, weight)
    return Const(math.log(x.literal)) if x.literal else arithmetic.function(e, "log", x)


def _condition(e: Emitter, holds: Value) -> Value:
    x = e.number(holds)
    e.check(e.code.literal(True) if x.kind == "float" else (x < 0) | (x > 1), checked_truth, holds)
    return x.to("bool").choose(0.0, -math.inf)


_LOG_WEIGHTS: dict[str, Any] = {
    "observe": lambda e, *args: distributions.observed(e, *args),
    "score": _score,
    "factor": lambda e, log_weight: e.number(arithmetic.as_float_if_fraction(log_weight)),
    "condition": _condition,
}


def weigh(e: Emitter, log_weight: Scalar) -> None:
    state, log_weight = e.state, log_weight.to("float")
    lanes, added = e.code.variable("bool", True), e.code.variable("float", True)
    lanes.set(e.mask)
    added.set(log_weight)
    ordinary = abs(log_weight) < HUGE
    with e.code.only_if((e.mask & ~ordinary).any(), rare=True):
        e.check(~(log_weight < math.inf), checked_log_weight, log_weight)
        dead = log_weight.equals(-math.inf)
        state.huge_weight.set(state.huge_weight.get() + log_weight, e.mask & ~ordinary & ~dead)
        state.any_huge.set(True)
        state.kill(dead)
        lanes.set(e.mask & ~dead)
        added.set(ordinary.choose(log_weight, 0.0))
    e.mask = lanes.get()
    state.log_weight.set(state.log_weight.get() + added.get(), e.mask)
    e.stack[-1].stop_unless_any()


def check_readable(e: Emitter, value: Value) -> None:
    """Refuse a result that could not be turned back into the object that Python would give."""
    for part in within(value):
        match part:
            case Const(Token()):
                raise Unsupported("a function made in the model is not compiled as a result.")
            case Struct(parts, cls, keys) if cls is Text:
                styles = [f[2] for f in Formatter().parse(keys[0]) if f[1] is not None]
                # An int that shares a variable with floats would be written as one.
                if any(kind_of(p) == "float" and not style for p, style in zip(parts, styles)):
                    raise Unsupported("a float in an f-string needs a format, such as `:.3f`.")
            case History(_, site) if element := e.shape((site, "element")):
                check_readable(e, element)
            case Array(_, element) if element:
                check_readable(e, element)


def _record(e: Emitter, name: Value, value: Value) -> Value:
    if name == NONE:
        return NONE
    numbered = (
        isinstance(name, Struct)
        and name.cls is Text
        and all(kind_of(p) == "int" or operators.is_foldable(p) for p in name.parts)
    )
    if not numbered and not (isinstance(name, Const) and isinstance(name.value, str)):
        raise Unsupported(
            f"a site's name must be a string or an f-string of ints, not {describe(name)}."
        )
    check_readable(e, value)
    link = Struct((e.state.records.get(), name, heap.persist(e, value, snapshot=True)))
    e.state.records.set(heap.new_block(e, "record", link, heap.stored_shape(link), True))
    return NONE
