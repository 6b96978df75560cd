"""Inference algorithms. Each builds a composite of the stack's steps, and runs it."""

from ppl.infer.enumeration import exact
from ppl.infer.importance_sampling import importance, prior
from ppl.infer.pipelines import run
from ppl.infer.sequential import smc

__all__ = ["exact", "importance", "prior", "run", "smc"]
