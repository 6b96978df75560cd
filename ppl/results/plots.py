"""Pictures of a posterior: bars for a table, a histogram for a density, a band for a path."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ppl.numerics.arrays import Floats
from ppl.results import statistics
from ppl.results.collapse import FEW_DRAWS
from ppl.results.columns import Column, tally
from ppl.results.extras import require
from ppl.results.quantity import Quantity, Sample
from ppl.results.summary import INTERVAL, Basis, Judge, Row, describe

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Panel: TypeAlias = "tuple[str, Callable[[Axes], None]]"

_MOST_PANELS = 12
_MOST_BARS = 30
_MOST_VISITS = 2000
_SHORTEST_PATH = 5
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_ALARM = "tab:red"


def _fit_a_ruler(values: Column) -> bool:
    """Whether they are integers, close enough together for a bar at each."""
    if isinstance(values, list) or values.dtype.kind not in "iu":
        return False
    return int(values.max()) - int(values.min()) < 200


def _bars(sample: Sample, axes: "Axes") -> None:
    values, probabilities = tally(sample.values, sample.weights)
    if _fit_a_ruler(sample.values):
        axes.bar(values, probabilities)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    else:
        shown = np.sort(np.argsort(-probabilities, kind="stable")[:_MOST_BARS])
        labels = [f"{v:.4g}" if isinstance(v, float) else f"{v!s:.20}" for v in values]
        labels = [labels[index] for index in shown]
        slant: dict[str, Any] = {"rotation": 45, "ha": "right"}
        crowded = sum(map(len, labels)) > 30
        axes.bar(range(len(shown)), probabilities[shown])
        axes.set_xticks(range(len(shown)), labels, **_AS_TEXT, **(slant if crowded else {}))
        if len(shown) < len(values):
            axes.set_xlabel(f"the likeliest {len(shown)} of {len(values):,} values")
    axes.set_ylabel("probability")


def _histogram(sample: Sample, ess: float, axes: "Axes") -> None:
    values, weights = np.asarray(sample.values, float), np.asarray(sample.weights, float)
    finite = np.isfinite(values)
    # Far tails, and particles of negligible weight, would squeeze the rest into one bin.
    tails = np.array([0.002, 0.998])
    low, high = statistics.quantile(values[finite], weights[finite] / weights[finite].sum(), tails)
    bins = int(np.clip(np.nan_to_num(2 * ess ** (1 / 3)), 10, 60))
    edges = np.histogram_bin_edges([], bins, (low, high))
    if (values == np.rint(values)).all():  # each bin must span equally many integers
        width = np.ceil(edges[1] - edges[0])
        edges = np.arange(low - 0.5, high + width, width)
    mass, _ = np.histogram(values[finite], edges, weights=weights[finite])
    axes.stairs(mass / np.diff(edges), edges, fill=True)
    axes.set_ylabel("density")
    if mass.sum() < 0.99:
        axes.set_xlabel(f"{1 - mass.sum():.0%} of the probability is not shown")


def _distribution(sample: Sample, judge: Judge, axes: "Axes") -> None:
    ess, _, collapsed = judge(sample)
    values = sample.values
    if isinstance(values, list) or len(np.unique(values)) <= _MOST_BARS or _fit_a_ruler(values):
        _bars(sample, axes)
    else:
        _histogram(sample, ess, axes)
    if collapsed:
        axes.set_xlabel(f"collapsed (effective size {ess:.1f}): use more particles", color=_ALARM)


def _band(rows: dict[int, Row], unit: str, basis: Basis, axes: "Axes") -> None:
    steps = np.array(list(rows))
    low, mean, high, collapsed = np.array(
        [(row.low, row.mean, row.high, row.collapsed) for row in rows.values()]
    ).T
    axes.fill_between(steps, low, high, alpha=0.3, linewidth=0, label=f"{INTERVAL:.0%} interval")
    axes.plot(steps, mean, marker="." if len(steps) < 30 else "", label=f"{basis} mean")
    if collapsed.any():
        flagged = np.where(collapsed, mean, np.nan)
        axes.plot(steps, flagged, ".-", ms=2, color=_ALARM, label="collapsed: use more particles")
    axes.set_xlabel(unit)
    axes.locator_params(axis="x", integer=True)
    axes.legend(fontsize="small")


def _sizes(rows: dict[int, Row], unit: str, axes: "Axes") -> None:
    axes.semilogy(list(rows), [row.ess for row in rows.values()])
    axes.axhline(FEW_DRAWS, color=_ALARM, linestyle=":")
    axes.set(xlabel=unit, ylabel="effective size of this visit", ylim=(0.8, None))
    axes.locator_params(axis="x", integer=True)


def _filter_sizes(sizes: Floats, axes: "Axes") -> None:
    axes.plot(sizes, marker="." if len(sizes) < 30 else "", linewidth=1)
    axes.set(xlabel="step", ylabel="effective size before resampling", ylim=(0, None))
    axes.locator_params(axis="x", integer=True)


def _traces(sample: Sample, chains: int, runs: int, axes: "Axes") -> None:
    series = np.full(runs, np.nan)
    series[slice(None) if sample.runs is None else sample.runs] = sample.values
    axes.plot(series.reshape(chains, -1).T, linewidth=0.5, alpha=0.8)
    axes.set_xlabel("draw")


def _paths(quantity: Quantity) -> tuple[str, Iterable[tuple[str, int, Sample]]]:
    """What a path runs over ("" for no path), and each number with its panel's title and step."""
    if quantity.visits > 1:
        visits = np.linspace(0, quantity.visits - 1, min(quantity.visits, _MOST_VISITS))
        return "visit", (
            (title, visit, part)
            for visit in visits.round().astype(int).tolist()
            for title, part in quantity.at(visit).scalars(quantity.name)
        )
    sample = quantity.at(0)
    parts = list(sample.scalars(quantity.label(0)))
    first = sample.values[0]
    if isinstance(first, list | np.ndarray) and len(parts) == len(first) >= _SHORTEST_PATH:
        return "index", ((quantity.name, index, part) for index, (_, part) in enumerate(parts))
    return "", ((title, 0, part) for title, part in parts)


def _panels(
    quantity: Quantity, judge: Judge, chains: int | None, runs: int, basis: Basis
) -> Iterator[Panel]:
    unit, parts = _paths(quantity)
    paths: dict[str, dict[int, Row]] = defaultdict(dict)
    for title, step, part in parts:
        numeric = isinstance(part.values, np.ndarray)
        if unit and numeric:
            paths[title][step] = describe(title, part, judge)
        elif numeric or any(value is not None for value in part.values):
            title += f", {unit} {step}" if unit else ""
            title += f" (reached with probability {part.reach:.2g})" if part.reach < 0.995 else ""
            yield title, partial(_distribution, part, judge)
            if chains and numeric:
                yield title, partial(_traces, part, chains, runs)
    for title, rows in paths.items():
        yield title, partial(_band, rows, unit, basis)
        if any(np.isfinite(row.ess) for row in rows.values()):
            yield title, partial(_sizes, rows, unit)


def plot(
    quantities: Iterable[Quantity],
    judge: Judge,
    chains: int | None,
    runs: int,
    sizes: Floats,
    basis: Basis,
) -> "Figure":
    pyplot = require("matplotlib.pyplot")
    every_panel = (
        panel
        for quantity in quantities
        if quantity.visits
        for panel in _panels(quantity, judge, chains, runs, basis)
    )
    last: list[Panel] = [("the filter", partial(_filter_sizes, sizes))] * (len(sizes) > 1)
    panels = [*islice(every_panel, _MOST_PANELS - len(last)), *last]
    if not panels:
        raise ValueError("there is nothing to plot. Return a value from the model, or name a site.")
    columns = min(2, len(panels))
    rows = -(-len(panels) // columns)
    figure: Figure = pyplot.figure(figsize=(5 * columns, 3 * rows), layout="constrained")
    for index, (title, draw) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, index)
        axes.set_title(title, **_AS_TEXT)
        draw(axes)
    if next(every_panel, None):
        figure.suptitle(f"The first {_MOST_PANELS} panels. Choose others with plot(name, ...).")
    elif basis != "smoothed":
        figure.suptitle(f"{basis} distributions")
    return figure
