"""A pipeline's effect, stage by stage."""

from collections.abc import Iterator
from typing import Any

import attrs

from ppl.check.inputs import Checkable, computation_of
from ppl.check.tables import columns, rational
from ppl.measure import Mass
from ppl.numerics.weights import Weight
from ppl.stack import (
    Chain,
    Done,
    Enum,
    InferenceRepresentation,
    InferenceTransformation,
    K,
    Pop,
    Repeat,
    Sus,
    Trace,
    Weighted,
)
from ppl.stack.transformation import require_transformation

_ROWS_SHOWN = 8


@attrs.frozen(repr=False)
class Paused:
    """Stands for a particle that has not returned yet."""

    def __repr__(self) -> str:
        return "paused"


@attrs.frozen
class Snapshot:
    """A computation between two stages: each population that it can be, with its probability."""

    populations: Mass[tuple[Weighted[Any], ...]]
    meaning: Mass[Any]

    @property
    def total(self) -> Weight:
        """The expected total weight so far. A paused particle has more scores to come."""
        total: Weight = self.populations.integral(lambda particles: sum(w for w, _ in particles))
        return total

    def __str__(self) -> str:
        rows = [["probability", "total", "population"]]
        for particles, chance in list(self.populations.items())[:_ROWS_SHOWN]:
            cells = ", ".join(f"({weight}, {value!r})" for weight, value in particles)
            rows.append([str(chance), str(sum(w for w, _ in particles)), f"[{cells}]"])
        if (hidden := len(self.populations) - _ROWS_SHOWN) > 0:
            rows.append(["", "", f"and {hidden} more"])
        return f"{columns(rows)}\n  total weight {self.total}, meaning {self.meaning!r}"


@attrs.frozen
class Stage:
    name: str
    before: Snapshot
    after: Snapshot

    @property
    def preserves_meaning(self) -> bool:
        return self.before.meaning == self.after.meaning


@attrs.frozen
class Report:
    start: Snapshot
    stages: tuple[Stage, ...]

    def __str__(self) -> str:
        blocks = [f"start\n{self.start}"]
        for stage in self.stages:
            verdict = "preserved" if stage.preserves_meaning else "CHANGED"
            blocks.append(f"{stage.name}: meaning {verdict}\n{stage.after}")
        return "\n".join(blocks)


def stages(pipeline: InferenceTransformation[Any, Any], m: Checkable) -> Report:
    """The population, total weight and meaning before and after each step. Print it."""
    require_transformation(pipeline, "stages")
    computation = computation_of(m, pipeline.source)
    start = before = _snapshot(pipeline.source, computation)
    done = []
    for step in _steps(pipeline):
        computation = step.apply(computation)
        done.append(Stage(repr(step), before, _snapshot(step.target, computation)))
        before = done[-1].after
    return Report(start, tuple(done))


def _steps(step: InferenceTransformation[Any, Any]) -> Iterator[InferenceTransformation[Any, Any]]:
    if isinstance(step, Chain | Repeat):
        for part in step.steps if isinstance(step, Chain) else [step.step] * step.times:
            yield from _steps(part)
    else:
        yield step


def _snapshot(representation: InferenceRepresentation, computation: K[Any, Any]) -> Snapshot:
    meaning = rational(representation.meaning(computation))
    return Snapshot(_populations(representation, computation), meaning)


def _populations(
    representation: InferenceRepresentation, computation: K[Any, Any]
) -> Mass[tuple[Weighted[Any], ...]]:
    if isinstance(representation, Sus):
        below, segment = representation.inner, representation.segment(computation)
        shown = below.map(segment, lambda s: s.value if isinstance(s, Done) else Paused())
        return _populations(below, shown)
    if isinstance(representation, Trace):
        return _populations(representation.inner, representation.marginal().apply(computation))
    if isinstance(representation, Pop):
        lists: Mass[Any] = representation.inner.meaning(representation.unwrap(computation))
        return lists.map(tuple)
    if isinstance(representation, Enum):
        return Mass.dirac(tuple(representation.entries(computation)))
    table = representation.meaning(computation)
    return Mass.dirac(tuple(Weighted(weight, value) for value, weight in table.items()))
