"""A posterior's figures, one row for each number in the return value and the sites."""

import math
from collections.abc import Callable, Iterable, Iterator
from html import escape
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import attrs
import numpy as np

from ppl.results import statistics
from ppl.results.collapse import collapse_message
from ppl.results.columns import tally
from ppl.results.extras import require
from ppl.results.quantity import Quantity, Sample

if TYPE_CHECKING:
    from pandas import DataFrame

INTERVAL = 0.9
_ENDS = 3
_COMMONEST = 5

Basis: TypeAlias = Literal["smoothed", "filtered", "prior", "predictive"]
"""Which data the figures are conditional on."""
_BASES: dict[Basis, str] = {
    "smoothed": "Each visit is conditional on all the data: smoothed, not filtered.",
    "filtered": "Each name's latest value, given the data up to this step: filtered, not smoothed.",
    "prior": "These draws are from the prior: no data is used.",
    "predictive": "Fitted sites are smoothed; observations and all other draws are simulated.",
}


class Precision(NamedTuple):
    ess: float
    r_hat: float = math.nan
    collapsed: bool = False


Judge: TypeAlias = Callable[[Sample], Precision]


@attrs.frozen
class Row:
    """One number's figures, given that a run reaches it. `mcse` is the mean's Monte Carlo error."""

    label: str
    mean: float
    sd: float
    low: float
    high: float
    ess: float
    mcse: float
    r_hat: float
    reach: float
    collapsed: bool


def describe(label: str, sample: Sample, judge: Judge, interval: float = INTERVAL) -> Row:
    values, weights = np.asarray(sample.values, float), np.asarray(sample.weights, float)
    levels = np.array([1 - interval, 1 + interval]) / 2
    low, high = statistics.quantile(values, weights, levels).tolist()
    mean, sd = statistics.mean(values, weights), statistics.sd(values, weights)
    ess, r_hat, collapsed = judge(sample)
    mcse = math.nan if collapsed else sd / math.sqrt(ess)  # a collapse shrinks the sd too
    return Row(label, mean, sd, low, high, ess, mcse, r_hat, sample.reach, collapsed)


def _number(number: float, digits: int) -> str:
    if math.isnan(number):
        return "-"
    return f"{number:.0f}" if 10**digits <= abs(number) < 1e9 else f"{number:.{digits}g}"


@attrs.frozen(repr=False)
class Summary:
    """Prints as a table. `summary["level[0]"]` is a row."""

    heading: str
    rows: tuple[Row, ...]
    notes: tuple[str, ...]
    interval: float = INTERVAL

    def __getitem__(self, label: str) -> Row:
        for row in self.rows:
            if row.label == label:
                return row
        labels = ", ".join(repr(row.label) for row in self.rows[:20])
        raise KeyError(f"no row is labelled {label!r}. The first labels are {labels}.")

    def to_pandas(self) -> "DataFrame":
        frame: DataFrame = require("pandas").DataFrame(
            map(attrs.astuple, self.rows), columns=list(attrs.fields_dict(Row))
        )
        return frame.set_index("label")

    def _cells(self) -> list[list[str]]:
        rows = self.rows
        columns = [
            ("mean", "mean", 5),
            ("sd", "sd", 3),
            (f"{50 - 50 * self.interval:g}%", "low", 5),
            (f"{50 + 50 * self.interval:g}%", "high", 5),
        ]
        if any(row.ess != math.inf for row in rows):
            columns += [("ess", "ess", 2), ("mcse", "mcse", 2)]
        if any(not math.isnan(row.r_hat) for row in rows):
            columns.append(("r_hat", "r_hat", 4))
        if any(row.reach < 1 - 1e-9 for row in rows):
            columns.append(("reach", "reach", 3))
        body = [
            [
                row.label,
                *(_number(getattr(row, field), digits) for _, field, digits in columns),
                "collapsed" if row.collapsed else "",
            ]
            for row in rows
        ]
        return [["", *(title for title, _, _ in columns), ""], *body] if rows else []

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells)]
        lines = [
            "  ".join([label.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]).rstrip()
            for label, *figures in cells
        ]
        return "\n".join([self.heading, *lines, *self.notes])

    def _repr_html_(self) -> str:
        def element(tag: str, text: str) -> str:
            return f"<{tag}>{escape(text)}</{tag}>"

        rows = "".join(
            f"<tr>{''.join(element('td' if index else 'th', cell) for cell in cells)}</tr>"
            for index, cells in enumerate(self._cells())
        )
        notes = "".join(element("p", note) for note in self.notes)
        # The classes stop notebooks from typesetting text between dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"{element('p', self.heading)}<table>{rows}</table>{notes}</div>"
        )


def _ends(items: "range | list[Any]") -> Iterable[Any]:
    return items if len(items) <= 3 * _ENDS else [*items[:_ENDS], *items[-_ENDS:]]


def _frequencies(label: str, sample: Sample) -> Iterator[str]:
    values, probabilities = tally(sample.values, sample.weights)
    if len(values) > 1 or values[0] is not None:
        commonest = np.argsort(-probabilities, kind="stable")[:_COMMONEST]
        listed = ", ".join(f"{values[i]!r:.40} {probabilities[i]:.4g}" for i in commonest)
        rest = len(values) - len(commonest)
        yield f"{label}: {listed}" + (f", and {rest:,} more" if rest else "")


def summarise(
    heading: str,
    quantities: Iterable[Quantity],
    judge: Judge,
    warnings: Iterable[str],
    interval: float,
    brief: bool,
    basis: Basis,
) -> Summary:
    """A brief summary has only the ends of long paths and arrays, and computes nothing else."""
    rows: list[Row] = []
    notes: list[str] = []
    has_path = shortened = False
    for quantity in quantities:
        has_path |= quantity.visits > 1
        first_row = len(rows)
        visits = _ends(range(quantity.visits)) if brief else range(quantity.visits)
        for visit in visits:
            parts = list(quantity.at(visit).scalars(quantity.label(visit)))
            shortened |= brief and max(quantity.visits, len(parts)) > 3 * _ENDS
            for label, part in _ends(parts) if brief else parts:
                if isinstance(part.values, np.ndarray):
                    rows.append(describe(label, part, judge, interval))
                    continue
                notes.extend(_frequencies(label, part))
                if part.origins is not None and (precision := judge(part)).collapsed:
                    notes.append(collapse_message(label, precision.ess))
        if collapsed := [row for row in rows[first_row:] if row.collapsed]:
            notes.append(collapse_message(collapsed[0].label, collapsed[0].ess))
        if not quantity.visits:
            notes.append(f"{quantity.name}: no run reached this site.")
    if has_path or basis != "smoothed":
        notes.append(_BASES[basis])
    if shortened:
        notes.append("Only the first and last rows of long paths are shown; summary() has all.")
    return Summary(heading, tuple(rows), (*notes, *warnings), interval)
