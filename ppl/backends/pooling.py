"""Join independent populations into one, each weighted by its evidence."""

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from ppl.backends.outcome import Column, Part, Particles, Visits
from ppl.numerics.weights import log_total, scaled

T = TypeVar("T")


def _given(value: T) -> T:
    return value


def detached(runs: T) -> T:
    """A named tuple that can be pickled: `values` and `sites` read out, other closures dropped."""
    held: Any = runs
    fields: dict[str, Any] = {name: None for name in held._fields if callable(getattr(held, name))}
    fields["values"] = functools.partial(_given, held.values())
    fields["sites"] = {name: functools.partial(_given, read()) for name, read in held.sites.items()}
    read_out: T = held._replace(**fields)
    return read_out


def pooled(replicates: Sequence[Particles]) -> Particles:
    """The evidence is the mean of the replicates', counting those that died out as 0."""
    parts = [part for part in replicates if len(part.log_weights)]
    if not parts:
        return replicates[-1]
    logs = np.array([part.log_evidence for part in replicates], float)
    evidences, scale = scaled(logs)
    log_shares = logs[logs > -math.inf] - logs.max()
    shares = np.exp(log_shares) / np.exp(log_shares).sum()
    values, sites = joined_parts(parts, [len(part.log_weights) for part in parts])
    steps = [part.ess_by_step for part in parts]
    return Particles(
        values=values,
        log_weights=np.concatenate(
            [p.log_weights - log_total(p.log_weights) + s for p, s in zip(parts, log_shares)]
        ),
        sites=sites,
        log_evidence=scale + math.log(evidences.mean()),
        log_evidence_se=float(evidences.std(ddof=1) / evidences.mean() / math.sqrt(len(logs))),
        ess=float(1 / (shares**2 / [part.ess for part in parts]).sum()),
        ess_by_step=np.mean(steps, axis=0).tolist() if len(set(map(len, steps))) == 1 else (),
        backend=" and ".join(sorted({part.backend for part in parts})),
        extinction=None,
        resampled=parts[0].resampled,
    )


def joined(columns: Sequence[Column]) -> Column:
    arrays = [column for column in columns if isinstance(column, np.ndarray)]
    if len(arrays) == len(columns) and len({array.shape[1:] for array in arrays}) == 1:
        return np.concatenate(arrays)
    values: list[Any] = []
    for column in columns:
        values += (
            column.tolist() if isinstance(column, np.ndarray) and column.ndim == 1 else [*column]
        )
    return values


def joined_parts(parts: Sequence[Part | Particles], sizes: Sequence[int]) -> Part:
    """Runs one after another. `sizes` says how many each part has."""
    names = dict.fromkeys(name for part in parts for name in part.sites)
    return Part(
        lambda: joined([part.values() for part in parts]),
        {name: functools.partial(_joined_visits, parts, sizes, name) for name in names},
    )


def _joined_visits(parts: Sequence[Part | Particles], sizes: Sequence[int], name: str) -> Visits:
    found = {index: part.sites[name]() for index, part in enumerate(parts) if name in part.sites}
    counts = [
        found[index].counts if index in found else np.zeros(size, np.int64)
        for index, size in enumerate(sizes)
    ]
    return Visits(
        joined([visits.flat for visits in found.values()]),
        np.concatenate(counts),
        any(visits.repeats for visits in found.values()),
        # Origins are addresses, which two replicates may both have used.
        np.concatenate([visits.origins * len(parts) + index for index, visits in found.items()]),
    )
