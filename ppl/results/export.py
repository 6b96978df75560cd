"""Conversion to pandas and ArviZ. A table is a labelled array whose first axis runs over runs."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ppl.errors import InferenceWarning
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.streams import Seed
from ppl.results.columns import Array, as_numbers
from ppl.results.extras import require

if TYPE_CHECKING:
    from pandas import DataFrame

FEWEST_DRAWS = 4000


class Table(NamedTuple):
    label: str
    array: Array
    repeats: bool


class Pointwise(NamedTuple):
    """The names that observations had, and a table of log likelihoods: runs by observations."""

    names: set[str | None]
    table: Floats


def equally_weighted(weights: Floats, draws: int | None, seed: Seed = 0) -> Ints:
    """Runs to stand for the weighted ones, by default the same at every call.

    Copies stay side by side, so that ArviZ's effective sizes do not take them for new draws.
    """
    if draws is None:
        if weights.min() == weights.max():
            return np.arange(len(weights))
        draws = max(len(weights), FEWEST_DRAWS)
    if not isinstance(draws, int | np.integer) or draws < 1:
        raise ValueError(f"draws must be a whole number, 1 or more, but it is {draws!r}")
    # Stratified: evenly spaced points could fall in step with a pattern in the weights.
    points = (np.arange(draws) + np.random.default_rng(seed).random(draws)) / draws
    cumulative = np.cumsum(weights)
    return np.asarray(np.searchsorted(cumulative, points * cumulative[-1]))


def _filled(array: Array) -> Array:
    """NaN, or None among objects, where a run has no value."""
    if not isinstance(array, np.ma.MaskedArray):
        return array
    missing: Any = None if array.dtype == object else np.nan
    return np.where(array.mask, missing, array.data)


def _add(columns: dict[str, Array], label: str, column: Array) -> None:
    if label in columns:
        raise ValueError(
            f"two columns would be named {label!r}. Rename the site, or give the column of "
            "weights another name with to_pandas(weight=...)."
        )
    columns[label] = column


def to_pandas(tables: Iterable[Table], weights: Floats, weight: str) -> "DataFrame":
    pandas = require("pandas")
    columns: dict[str, Array] = {weight: weights}
    for label, array, _ in tables:
        filled = _filled(array)
        for index in np.ndindex(array.shape[1:]):
            _add(columns, f"{label}{list(index) or ''}", filled[:, *index])
    frame: DataFrame = pandas.DataFrame(columns)
    return frame


def _plain_numbers(array: Array) -> Array | None:
    if array.dtype == object:
        present = [value for value in np.ma.compressed(array).tolist() if value is not None]
        if as_numbers(present) is None:
            return None
        return _filled(array).astype(float)
    return _filled(array.astype(int) if array.dtype == bool else array)


def _variable_name(label: str) -> str:
    """Two names are ArviZ's own, and netCDF takes a slash for a path."""
    return f"{label}_" if label in ("chain", "draw") else label.replace("/", "_")


def to_arviz(
    tables: Iterable[Table],
    runs: Ints,
    chains: int,
    facts: Mapping[str, Any],
    likelihood: Pointwise | None,
) -> Any:
    arviz = require("arviz")
    variables: dict[str, Array] = {}
    dims, left_out = {}, []
    for label, array, repeats in tables:
        numbers = _plain_numbers(array)
        if numbers is None:
            left_out.append(label)
            continue
        name = _variable_name(label)
        _add(variables, name, numbers[runs].reshape(chains, len(runs) // chains, *array.shape[1:]))
        dims[name] = [f"{name}_dim_{axis}" for axis in range(array.ndim - 1 - repeats)]
        dims[name][:0] = [f"{name}_visit"] * repeats
    if not variables:
        raise TypeError(
            "ArviZ takes numbers, and neither the return value nor a site is numeric. "
            "Use to_pandas(), or record(name, number) in the model."
        )
    if left_out:
        message = (
            f"ArviZ takes numbers only, in arrays of one shape, so {', '.join(left_out)} is left "
            "out; see to_pandas()"
        )
        warnings.warn(message, InferenceWarning, stacklevel=3)
    observed = _take_data(variables, likelihood.names) if likelihood else {}
    data = _group(arviz, "posterior", variables, dims)
    if observed:
        data["observed_data"] = _group(arviz, "observed_data", observed, dims)["observed_data"]
    if likelihood:
        only, *others = likelihood.names  # with several variables, ArviZ would ask which to use
        name = _variable_name(only) if only and not others else "observations"
        terms = {name: likelihood.table.reshape(chains, len(runs) // chains, -1)}
        group = _group(arviz, "log_likelihood", terms, {name: ["observation"]})
        data["log_likelihood"] = group["log_likelihood"]
    data.posterior.attrs.update(facts, inference_library="ppl")
    return data


def _group(arviz: Any, group: str, variables: dict[str, Array], dims: dict[str, list[str]]) -> Any:
    if arviz.__version__.startswith("0."):
        return arviz.from_dict(**{group: variables}, dims=dims)
    return arviz.from_dict({group: variables}, dims=dims)


def _take_data(variables: dict[str, Array], names: set[str | None]) -> dict[str, Array]:
    """Remove the named observations that are the same in all draws, unless nothing else is left."""
    data = {}
    for name in sorted({_variable_name(name) for name in names if name} & variables.keys()):
        first = (table := variables[name])[0, 0]
        if len(variables) > 1 and ((table == first) | np.isnan(table) & np.isnan(first)).all():
            data[name] = np.atleast_1d(variables.pop(name)[0, 0])
    return data
