"""Many particle filters over one table, driven from Python, with a proposal that can be tuned."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ppl.kernels import marginal
from ppl.kernels.alignment import align
from ppl.kernels.marginal import TO_THE_END, new_filters, new_proposal
from ppl.kernels.parameters import KEPT, NotShared, not_shared, take_from_run
from ppl.kernels.run import Run, unload
from ppl.kernels.table import Memory, Table
from ppl.numerics.arrays import Floats

A = TypeVar("A")

_BEST_SCALE = 2.2**2  # over the dimension; less than without noise in the likelihood
_WALKS = {"continuous": 0.97, "mixed": 0.6, "opaque": 0.0}
_FIRST_VARIANCE, _LEAST_FOR_A_COUNT = 0.1, 0.3
_LOW_RATE, _HIGH_RATE = 0.05, 0.45


class Bank:
    """Its filters begin with no parameters, and draw them from the prior."""

    def __init__(self, table: Table, capacity: int, particles: int) -> None:
        self.table, self._engine = table, table.engine
        self._filters = new_filters(table, capacity, particles)
        self._parameters = self._filters.forest.parameters
        self._proposal = new_proposal(self._engine, 0.0)
        self._covariance: Floats = np.zeros((0, 0))
        self._sources, self._targets = self._engine.ints(), self._engine.ints()
        self._numbers = self._engine.floats()
        if tolerates := self._engine.tolerates:
            self._engine.tolerates = functools.partial(_counted, tolerates, self._filters.overflows)

    @property
    def particles(self) -> int:
        return self._filters.forest.size

    @property
    def log_constant(self) -> float:
        """The scores before the first choice, which the filters leave out."""
        root = self._filters.root
        return float(self.table.log_score[root] + self.table.huge_score[root])

    @property
    def names_met(self) -> set[int]:
        """Positions among the names that the table watches."""
        sites = self._parameters.site
        return {self.table.named[sites[number]] - 1 for number in range(1, sites[0] + 1)}

    def _run(self, function: Callable[..., A], *arguments: Any) -> A:
        try:
            return self._engine.run(function, self.table, self._filters, *arguments)
        except NotShared:
            raise not_shared(self._engine, self._parameters) from None

    def advance(self, count: int, rounds: int = TO_THE_END) -> bool:
        """The first `count` filters. True if any has further to go."""
        return self._run(marginal.advance_all, count, rounds)

    def log_likelihoods(self, count: int) -> tuple[Floats, Floats]:
        """The ordinary and the huge parts of each estimate."""
        return _read(self._filters.log_mean, count), _read(self._filters.log_huge, count)

    def copy(self, sources: Sequence[int], targets: Sequence[int], restart: bool = False) -> None:
        for index, (source, target) in enumerate(zip(sources, targets)):
            self._sources[index], self._targets[index] = source, target
        self._run(marginal.copy_all, len(targets), self._sources, self._targets, restart)

    def restart(self, count: int, particles: int) -> None:
        """Run the first `count` filters afresh, all with the parameters of filter 0."""
        self.copy([0] * count, range(count - 1, -1, -1), restart=True)
        self._filters = self._filters._replace(forest=self._filters.forest._replace(size=particles))
        self.advance(count)

    def align(self) -> bool:
        """Choose how to line up particles, under filter 0's parameters. True if by address."""
        try:
            align(self.table, self._filters.root, self._parameters)
        except NotShared:  # a trial met a parameter that filter 0 has not
            self.table.by_address[0] = 0
        return bool(self.table.by_address[0])

    def start_from(self, run: Run) -> None:
        """Run filter 0 with the parameters of this run."""
        take_from_run(self.table, self._parameters, run.made, unload(run, run.made), KEPT)
        self._filters.rounds[0] = 0
        self.advance(1)

    def move(self, count: int, rounds: int = TO_THE_END) -> None:
        self._run(marginal.move_all, self._proposal, count, rounds)

    def take_tallies(self) -> dict[str, tuple[int, int]]:
        """How often each move was accepted and tried, since the last call."""
        tally = self._proposal.tally
        counts = {"walk": (tally[1], tally[0]), "redraw": (tally[3], tally[2])}
        tally[0] = tally[1] = tally[2] = tally[3] = 0
        return {move: pair for move, pair in counts.items() if pair[1]}

    def results(self, drawn: Sequence[Any]) -> tuple[Callable[[], Any], dict[str, Any]]:
        return self._engine.results(drawn)

    def draw(self, filters: Sequence[int]) -> list[Any]:
        """A finished run from each, for `results`."""
        for index, which in enumerate(filters):
            self._sources[index] = which
        self._run(marginal.draw_all, len(filters), self._sources)
        return [self._sources[index] for index in range(len(filters))]

    def coordinates(self, count: int) -> Floats:
        """By filter. There are more columns once more parameters have been met."""
        arguments = self.table, self._parameters, count, self._numbers
        width = self._engine.run(marginal.read_coordinates, *arguments)
        return _read(self._numbers, count * width).reshape(count, width)

    def tune(self, points: Floats, worth: float, rate: float = 0.25) -> None:
        """Shape the walk like these points, which count as `worth` independent ones.

        The old shape makes up for too few, scaled by what its `rate` of acceptance suggests.
        """
        width, known = points.shape[1], len(self._covariance)
        old = np.eye(width) * _FIRST_VARIANCE
        old[:known, :known] = self._covariance
        old *= 0.25 if rate < _LOW_RATE else 3.0 if rate > _HIGH_RATE else 1.0
        present = np.isfinite(points)
        means = np.where(present, points, 0.0).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
        offsets = np.where(present, points - means, 0.0)
        offsets /= np.sqrt(np.maximum(present.sum(axis=0), 1))
        share = worth / (worth + 2 * width + 4)
        new = offsets.T @ offsets * _BEST_SCALE / max(width, 1)
        self._covariance = share * new + (1 - share) * old
        self._set_proposal()

    def _set_proposal(self) -> None:
        table, parameters = self.table, self._parameters
        sites = [parameters.site[number] for number in range(1, parameters.site[0] + 1)]
        floors = [
            _LEAST_FOR_A_COUNT if table.counts[site] else 1e-200
            for site in sites
            for _ in range(table.dimension[site] + table.counts[site])
        ]
        floor = np.diag(floors + 1e-9 * self._covariance.diagonal())
        factor = np.linalg.cholesky(self._covariance + floor)
        for index, entry in enumerate(factor[np.tril_indices(len(factor))].tolist()):
            self._proposal.factor[index] = entry
        continuous = all(table.dimension[site] for site in sites)
        kind = "opaque" if not floors else "continuous" if continuous else "mixed"
        self._proposal = self._proposal._replace(walk=self._share_of_walks(kind))

    def _share_of_walks(self, kind: str) -> float:
        return _WALKS[kind]


def _counted(tolerates: Callable[[Exception], bool], count: Memory, error: Exception) -> bool:
    count[0] += 1
    return tolerates(error)


def _read(memory: Memory, count: int) -> Floats:
    return np.array([memory[index] for index in range(count)], float)
