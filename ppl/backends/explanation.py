"""Say how a model will run, and why."""

import ast
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from ppl.backends.lookahead import lasting_variables
from ppl.backends.plan import NoPlan, Pauses, Plan, plan_of
from ppl.backends.size import LARGE, is_large
from ppl.errors import Line, NotNative
from ppl.lang.effects import SCORES
from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.calls import sub_model
from ppl.lang.lowering.lower import Lowered
from ppl.lang.lowering.source import NeedsReplay
from ppl.lang.lowering.syntax import is_hidden
from ppl.lang.messages import Done, Messenger, Sample, Weigh
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.lang.segments import segments_of
from ppl.numerics.streams import Stream
from ppl.stack import InferenceTransformation

_TRIAL_RUNS, _TRIAL_EFFECTS = 5, 400


class Explanation(str):
    """Text that shows as it is at a prompt."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def explain(
    m: Model[Any, Any], pipeline: InferenceTransformation[Any, Any] | None = None
) -> Explanation:
    """Which back ends can run the model, under `infer.smc` or a pipeline, and where it pauses.

    The model is run a few times, to find the sub-models and objects that its source does not show.
    """
    prepared = Prepared(m)
    try:
        plan = Plan(0, (), Pauses.AT_NEEDED_STATIONS) if pipeline is None else plan_of(pipeline)
        not_native = _native_obstacle(prepared, plan)
    except NoPlan as step:
        aligned = getattr(pipeline and pipeline.source, "aligned", False)
        plan = Plan(0, (), Pauses.AT_STATIONS if aligned else Pauses.AT_SCORES)
        not_native = f"{step} runs only through its own `apply`."
    functions: dict[Line, Lowered] = {}
    not_lowered = _lowering_obstacle(prepared, functions)

    interpreted = "replay" if not_lowered else "python"
    if not_native or (plan.particles and not is_large(prepared, plan.largest)):
        choice = f"the {interpreted} back end"
    else:
        small = f", or on {interpreted} if particles x steps is under {LARGE:,}"
        choice = "the native back end" + ("" if plan.particles else small)
    lines = [
        f"{prepared.model.name} runs on {choice}.",
        "",
        f"native: {f'no, because of {not_native}' if not_native else 'yes'}",
        f"python: {f'no, because of {not_lowered}' if not_lowered else 'yes'}",
        "replay: yes, in time that grows with the square of the number of scores",
    ]
    if plan.pauses is not Pauses.NEVER and not not_lowered:
        pauses = [text for f in functions.values() for text in _pauses(f, plan.pauses)]
        heading = "Particles wait for each other, and may be resampled:"
        lines += ["", heading, *pauses] if pauses else ["", "It makes no scores."]
    if pipeline is None and not not_lowered:
        lines += _backward_cost(prepared)
    return Explanation("\n".join(lines))


def _backward_cost(prepared: Prepared) -> list[str]:
    try:
        lasting = lasting_variables(prepared)
    except NeedsReplay:
        return []
    start = "Backward sampling (infer.csmc, infer.smooth)"
    if not lasting:
        return [] if lasting is None else ["", f"{start} is linear: the past is soon forgotten."]
    return [
        "",
        f"{start} must look far ahead, so a sweep of N particles over T steps costs O(N T^2).",
        "Runs that make the same later choices still differ in:",
        *(f"  {name}, at {line}: {line.text}" for name, line in lasting.items()),
        "If that is a fixed unknown, name its site in the params of infer.particle_gibbs.",
    ]


def _native_obstacle(prepared: Prepared, plan: Plan) -> str | None:
    from ppl.backends.native.programs import bound_program

    try:
        bound_program(prepared.model, plan.pauses, plan.weighted)
    except NotNative as error:
        return str(error)
    return None


def _lowering_obstacle(prepared: Prepared, functions: dict[Line, Lowered]) -> str | None:
    """Also collects the lowered form of the model and of its sub-models."""
    try:
        if isinstance(prepared.model.function, FunctionType):
            _collect(prepared.model.function, functions)
        for seed in range(_TRIAL_RUNS):
            _try_forking(prepared, Stream(seed), functions)
    except NeedsReplay as error:
        return str(error)
    return None


def _add(lowered: Lowered, functions: dict[Line, Lowered]) -> bool:
    key = Line(lowered.code.co_filename, lowered.code.co_firstlineno)
    return functions.setdefault(key, lowered) is lowered


def _collect(function: FunctionType, functions: dict[Line, Lowered]) -> None:
    lowered = segments_of(function).lowered
    if lowered not in functions.values() and _add(lowered, functions):
        for exit in (block.exit for block in lowered.blocks):
            if isinstance(exit, b.Perform) and (
                callee := sub_model(function, ast.YieldFrom(exit.call))
            ):
                _collect(callee, functions)


def _try_forking(prepared: Prepared, stream: Stream, functions: dict[Line, Lowered]) -> None:
    with prepared.guarded(repeatable=False):
        messenger, run = Messenger(prepared.setting.shared), prepared.machine()
        for _ in range(_TRIAL_EFFECTS):
            message = messenger.next(run)
            if isinstance(message, Done) or (isinstance(message, Weigh) and not message.weight):
                return
            _add(run.segments.lowered, functions)
            if isinstance(message, Sample):
                run.sent = (message.proposal or message.dist).sample(stream)
            elif isinstance(message, Weigh):
                run = run.fork()


def _pauses(lowered: Lowered, pauses: Pauses) -> Iterator[str]:
    for label in sorted(lowered.bound):
        exit, line = lowered.blocks[label].exit, lowered.line(label)
        if pauses is Pauses.AT_SCORES and isinstance(exit, b.Perform) and exit.kind in SCORES:
            when = "after"
        elif pauses is not Pauses.AT_SCORES and isinstance(exit, b.Meet):
            when = "after each iteration of" if exit.rejoins else "after"
        else:
            continue
        live = sorted(
            name for name in lowered.live[exit.then] | lowered.captured if not is_hidden(name)
        )
        yield f"  {when} {line}: {line.text}\n    live: {', '.join(live) or 'nothing'}"
