"""Markov kernels on the runs of a model."""

from ppl.kernels.combinators import cycle, mixture
from ppl.kernels.conditional import conditional_smc
from ppl.kernels.correlated import joint
from ppl.kernels.indices import Rule
from ppl.kernels.local import blocks, pairs, random_walk, single_site, whole_run
from ppl.kernels.state import Kernel, State

__all__ = [
    "Kernel",
    "Rule",
    "State",
    "blocks",
    "conditional_smc",
    "cycle",
    "joint",
    "mixture",
    "pairs",
    "random_walk",
    "single_site",
    "whole_run",
]
