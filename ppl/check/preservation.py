"""Does a transformation preserve the meaning of what it is applied to?"""

from typing import Any

from ppl.check.inputs import Checkable, computation_of, populations, variants
from ppl.check.tables import rational, require_equal
from ppl.stack import Chain, InferenceTransformation, K, Spawn, Tmap, TmapFirst
from ppl.stack.transformation import require_transformation


def preserves_meaning(
    step: InferenceTransformation[Any, Any], m: Checkable, *, model_only: bool = False
) -> None:
    """Raise `MeaningError`, with both tables, unless `step` leaves the measure exactly as it is.

    It is tried on `m`, and then, unless `model_only`, on `m` spawned and advanced and on fixed
    populations with unequal and zero weights. The step's stack must have an exact base.
    """
    require_transformation(step, "preserves_meaning")
    computation = computation_of(m, step.source)
    _require_preserved(step, computation, repr(m))
    if not model_only:
        rest = _after_spawning(step)
        for name, other in (
            *variants(rest.source, computation, repr(m)),
            *populations(rest.source),
        ):
            _require_preserved(rest, other, name)


def _require_preserved(
    step: InferenceTransformation[Any, Any], computation: K[Any, Any], name: str
) -> None:
    before = rational(step.source.meaning(computation))
    try:
        after = step.target.meaning(step.apply(computation))
    except Exception as error:
        error.add_note(f"This arose in applying {step!r} to {name}.")
        raise
    require_equal(f"{step!r} changes the meaning of {name}", before, after)


def _after_spawning(step: InferenceTransformation[Any, Any]) -> InferenceTransformation[Any, Any]:
    """Drop a leading spawn, which would multiply the size of a ready-made population."""
    if isinstance(step, Chain) and len(step.steps) > 1:
        first = step.steps[0]
        while isinstance(first, TmapFirst | Tmap):
            first = first.inner
        if isinstance(first, Spawn):
            return Chain(step.steps[1:])
    return step
