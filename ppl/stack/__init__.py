"""The typed stack: representations of a model, and the transformations between them."""

from ppl.numerics.resampling import Resampler
from ppl.numerics.streams import Stream
from ppl.stack.bits import BitRun, Bits
from ppl.stack.enumeration import Aggr, Enum
from ppl.stack.interpret import interpret
from ppl.stack.kinds import K
from ppl.stack.listing import List
from ppl.stack.pauses import Done, Yield
from ppl.stack.population import Pop, Population
from ppl.stack.population_steps import Resample, Spawn
from ppl.stack.representation import InferenceRepresentation, ScoreRefusedError
from ppl.stack.sampler import Sampler
from ppl.stack.selection import Weighted, dwrand, dwsample
from ppl.stack.sequential import UntilDone, resample_move, smc, until_done
from ppl.stack.suspension import Sus
from ppl.stack.suspension_steps import Advance, Align, Finish, TmapFirst
from ppl.stack.term import Flip, Return, Term
from ppl.stack.trace import Trace
from ppl.stack.trace_steps import Marginal, Move
from ppl.stack.traces import Traced
from ppl.stack.transformation import (
    Chain,
    Identity,
    InferenceTransformation,
    Repeat,
    identity,
    repeat,
)
from ppl.stack.transformer import InferenceTransformer, Lift, Tmap
from ppl.stack.weighting import W

__all__ = [
    "Advance",
    "Aggr",
    "Align",
    "BitRun",
    "Bits",
    "Chain",
    "Done",
    "Enum",
    "Finish",
    "Flip",
    "Identity",
    "InferenceRepresentation",
    "InferenceTransformation",
    "InferenceTransformer",
    "K",
    "Lift",
    "List",
    "Marginal",
    "Move",
    "Pop",
    "Population",
    "Repeat",
    "Resample",
    "Resampler",
    "Return",
    "Sampler",
    "ScoreRefusedError",
    "Spawn",
    "Stream",
    "Sus",
    "Term",
    "Tmap",
    "TmapFirst",
    "Trace",
    "Traced",
    "UntilDone",
    "W",
    "Weighted",
    "Yield",
    "dwrand",
    "dwsample",
    "identity",
    "interpret",
    "repeat",
    "resample_move",
    "smc",
    "until_done",
]
