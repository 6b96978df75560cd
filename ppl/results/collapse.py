"""How many independent draws stand behind a sample, once resampling has copied them."""

import numpy as np

from ppl.numerics.arrays import Ints
from ppl.numerics.weights import effective_size
from ppl.results.columns import Column
from ppl.results.quantity import Sample

FEW_DRAWS = 30
_COMMON_DENOMINATOR = 2_520_000


def ancestral_size(sample: Sample) -> float:
    """The effective size, counting all copies of an ancestor's draw as one."""
    if sample.origins is None:
        return effective_size(sample.weights)
    _, groups = np.unique(sample.origins, return_inverse=True)
    return effective_size(np.bincount(groups, sample.weights).astype(float, copy=False))


def is_collapsed(size: float, sample: Sample) -> bool:
    """Whether copying, rather than a small or unevenly weighted population, left so few draws."""
    return size < FEW_DRAWS and size < effective_size(sample.weights) / 4


def origins_from_ties(values: Column) -> Ints | None:
    """Origins for values that have none: continuous draws are equal only if they are copies.

    Round numbers such as 0, 0.25 and 1/3 tie of their own accord, so each counts as a new draw.
    """
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f":
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        multiple = values * _COMMON_DENOMINATOR
        drawn = np.abs(multiple - np.rint(multiple)) > 1e-14 * np.abs(multiple)
    _, ties = np.unique(values, return_inverse=True)
    return np.where(drawn, ties, -1 - np.arange(len(values)))


def collapse_message(label: str, size: float) -> str:
    return (
        f"{label} has collapsed: resampling left an effective size of {size:.1f}, so its figures "
        "describe a few ancestors, not the posterior. Use infer.smooth, or more particles; for a "
        "parameter that is drawn once, use infer.pmmh or infer.tempered."
    )
