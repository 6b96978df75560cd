"""Weighted statistics over an array's first axis.

Weights sum to 1. They are floats, or Fractions in an array of objects.
"""

from collections.abc import Callable
from numbers import Rational
from typing import Any

import numpy as np

from ppl.numerics.arrays import Floats
from ppl.numerics.weights import scaled
from ppl.results.columns import Array, read_only

_BLOCK_SIZE = 2**21
_ROUNDING = 1e-10


def normalised(log_weights: Floats) -> Floats:
    weights, _ = scaled(log_weights)
    return read_only(weights / weights.sum())


def by_blocks(statistic: Callable[[Array], Array], values: Array, size: int = _BLOCK_SIZE) -> Any:
    """Apply a statistic to a few components at a time, to bound its temporary arrays."""
    table = values.reshape(len(values), -1)
    width = max(8, size // len(table))
    starts = range(0, max(table.shape[1], 1), width)
    with np.errstate(invalid="ignore"):
        blocks = [statistic(table[:, start : start + width]) for start in starts]
    joined = np.concatenate(blocks, axis=-1)
    result = joined.reshape(joined.shape[:-1] + values.shape[1:])
    return result if result.ndim else result.item()


def _common_type(values: Array, weights: Array) -> tuple[Array, Array]:
    """Both exact if both are rational, and otherwise both floats."""
    if weights.dtype == object:
        exact = values.astype(object)
        if all(isinstance(value, Rational) for value in exact.flat):
            return exact, weights
    return values.astype(float, copy=False), weights.astype(float, copy=False)


def _weighted(weights: Array, block: Array) -> Array:
    """Not by `@`, whose threads take milliseconds to wake on a busy machine."""
    sums: Array = np.einsum("i,ij->j", weights, block)
    return sums


def mean(values: Array, weights: Array) -> Any:
    values, weights = _common_type(values, weights)
    return by_blocks(lambda block: _weighted(weights, block), values)


def sd(values: Array, weights: Array) -> Any:
    values, weights = _common_type(values, weights)

    def of_block(block: Array) -> Array:
        shifted = block - block[weights.argmax()]  # so that a constant has an sd of exactly 0
        shifted -= _weighted(weights, shifted)
        spread: Array = np.sqrt(_weighted(weights, shifted * shifted).astype(float))
        return spread

    return by_blocks(of_block, values)


def quantile(values: Array, weights: Array, levels: Floats) -> Any:
    """The least value whose cumulative weight reaches each level. The levels' axis comes first."""
    weights = weights.astype(float, copy=False)

    def of_block(block: Array) -> Array:
        rows = np.ascontiguousarray(block.T, dtype=int if block.dtype == bool else None)
        order = rows.argsort(axis=1)
        cumulative = weights[order].cumsum(axis=1)
        each = np.arange(len(rows))
        last = rows[each, order[:, -1]]
        found = []
        for level in levels.flat:
            below = (cumulative[:, :-1] < level * (1 - _ROUNDING)).sum(axis=1)
            # NaN sorts last, and spoils every quantile.
            found.append(
                np.where((last != last) | (level == 1), last, rows[each, order[each, below]])
            )
        return np.reshape(found, (*levels.shape, len(rows)))

    return by_blocks(of_block, values)
