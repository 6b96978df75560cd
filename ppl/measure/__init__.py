"""Finite measures, and samplers that read fair bits."""

from ppl.measure.bits import (
    BitSampler,
    BitStream,
    OutOfBitsError,
    bisection,
    constant,
    pushforward,
    sequenced,
    split,
)
from ppl.measure.mass import Mass

__all__ = [
    "BitSampler",
    "BitStream",
    "Mass",
    "OutOfBitsError",
    "bisection",
    "constant",
    "pushforward",
    "sequenced",
    "split",
]
