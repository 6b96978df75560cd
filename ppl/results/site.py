"""What the particles recorded under one name."""

import functools
from collections.abc import Callable, Mapping

import attrs
import numpy as np

from ppl.backends.outcome import Visits
from ppl.numerics.arrays import Floats, Ints
from ppl.results.columns import Array, Column, as_objects, pack, read_only
from ppl.results.quantity import Quantity, Sample
from ppl.results.statistics import normalised


@attrs.frozen(eq=False)
class Site:
    """`flat` holds every visit's value, particle by particle, and `counts` each particle's visits.

    `repeats` says whether the name can repeat in a run. `origins`, parallel to `flat`, is equal
    for visits that are copies of one ancestor's draw.
    """

    flat: Column = attrs.field(converter=pack)
    counts: Ints
    repeats: bool = False
    origins: Ints | None = None

    def __attrs_post_init__(self) -> None:
        total = int(self.counts.sum())
        if len(self.flat) != total or (self.origins is not None and len(self.origins) != total):
            raise ValueError(f"the counts add up to {total}, so flat and origins must be that long")
        object.__setattr__(self, "repeats", bool(self.repeats or self.longest > 1))

    @property
    def longest(self) -> int:
        return int(self.counts.max(initial=0))

    def table(self) -> Array:
        """Particles by visits by the value's own axes, masked where a run made no such visit."""
        flat = self.flat if isinstance(self.flat, np.ndarray) else as_objects(self.flat)
        width = self.longest if self.repeats else 1
        shape = (len(self.counts), width, *flat.shape[1:])
        if len(flat) == len(self.counts) * width:
            table = read_only(flat.reshape(shape))
        else:
            reached = np.arange(width) < self.counts[:, None]
            filler = {"f": np.nan, "O": None}.get(flat.dtype.kind, 0)
            data, mask = np.full(shape, filler, flat.dtype), np.ones(shape, bool)
            data[reached], mask[reached] = flat, False
            table = np.ma.MaskedArray(data, mask)
        return table if self.repeats else table[:, 0]

    def weighted(self, name: str, log_weights: Floats) -> Quantity:
        starts = np.cumsum(self.counts, dtype=np.int64) - self.counts
        weights = normalised(log_weights)
        shortest, flat = int(self.counts.min()), self.flat

        def at(visit: int) -> Sample:
            rows, given_reached, reach, reached = starts + visit, weights, 1.0, None
            if visit >= shortest:
                reached = np.flatnonzero(self.counts > visit)
                # From the logs, since these runs' share of the whole weight may underflow.
                given_reached = normalised(log_weights[reached])
                rows, reach = rows[reached], float(weights[reached].sum())
            values = (
                flat[rows] if isinstance(flat, np.ndarray) else [flat[r] for r in rows.tolist()]
            )
            origins = None if self.origins is None else self.origins[rows]
            return Sample(pack(values), given_reached, origins, reach, reached)

        rectangular = isinstance(flat, np.ndarray) and shortest == self.longest > 0
        whole = Sample(self.table(), weights) if rectangular else None
        return Quantity(name, at, self.longest, self.repeats, whole)


def lazy_sites(sites: Mapping[str, Callable[[], Visits]]) -> dict[str, Callable[[], Site]]:
    return {name: functools.partial(_site, visits) for name, visits in sites.items()}


def _site(visits: Callable[[], Visits]) -> Site:
    return Site(*visits())
