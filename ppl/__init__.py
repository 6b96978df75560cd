"""Typed, composable probabilistic programming."""

from ppl import infer
from ppl.backends.explanation import explain
from ppl.errors import InferenceWarning, ModelError
from ppl.lang.effects import (
    DiscreteProgram,
    Program,
    condition,
    factor,
    observe,
    record,
    sample,
    score,
)
from ppl.lang.model import Model, model
from ppl.measure import Mass

__all__ = [
    "DiscreteProgram",
    "InferenceWarning",
    "Mass",
    "Model",
    "ModelError",
    "Program",
    "condition",
    "explain",
    "factor",
    "infer",
    "model",
    "observe",
    "record",
    "sample",
    "score",
]
