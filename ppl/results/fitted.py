"""Whole runs of a posterior, in the form in which a model can be run on them again."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ppl.backends.rerun import Fitted
from ppl.numerics.arrays import Ints
from ppl.results.columns import unpack
from ppl.results.site import Site


class FittedRuns(Sequence[Fitted]):
    """The chosen runs' named values, each unpacked only when it is asked for."""

    def __init__(self, sites: Mapping[str, Site], runs: Ints) -> None:
        self.sites, self.runs = sites, runs
        self._ends = {name: np.cumsum(site.counts) for name, site in sites.items()}

    def __len__(self) -> int:
        return len(self.runs)

    def __iter__(self) -> Iterator[Fitted]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return {name: unpack(s.flat[self.rows(name, index)]) for name, s in self.sites.items()}

    def rows(self, name: str, index: int) -> slice:
        """Where a chosen run's visits lie in the site's `flat`."""
        run = self.runs[index]
        return slice(self._ends[name][run] - self.sites[name].counts[run], self._ends[name][run])
