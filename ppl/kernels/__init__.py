"""Markov kernels on the runs of a model."""

from ppl.kernels.combinators import cycle, mixture
from ppl.kernels.correlated import joint
from ppl.kernels.local import blocks, random_walk, single_site, whole_run
from ppl.kernels.state import Kernel, State

__all__ = [
    "Kernel",
    "State",
    "blocks",
    "cycle",
    "joint",
    "mixture",
    "random_walk",
    "single_site",
    "whole_run",
]
