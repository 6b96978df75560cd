"""Inference algorithms. Each builds a composite of the stack's steps, and runs it."""

from ppl.infer.conditional import csmc, particle_gibbs
from ppl.infer.enumeration import exact
from ppl.infer.importance_sampling import importance, prior
from ppl.infer.marginal import pmmh
from ppl.infer.metropolis import mh
from ppl.infer.nested import smc2
from ppl.infer.online import filtering
from ppl.infer.pipelines import run
from ppl.infer.prediction import predict
from ppl.infer.sequential import smc
from ppl.infer.smoothing import smooth
from ppl.infer.tempering import tempered

__all__ = [
    "csmc",
    "exact",
    "filtering",
    "importance",
    "mh",
    "particle_gibbs",
    "pmmh",
    "predict",
    "prior",
    "run",
    "smc",
    "smc2",
    "smooth",
    "tempered",
]
