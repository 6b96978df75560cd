"""Waste-free SMC from the prior to the posterior, through prior * likelihood ** power.

Each stage raises the power until the effective size has fallen to a threshold, resamples a few
seeds, and keeps every state of a chain from each. The moves are tuned to the last stage's runs.
"""

import math

import numpy as np

from ppl.errors import ModelError
from ppl.kernels import cloud as clouds
from ppl.kernels.cloud import HUGE_SCORE, LOG_PRIOR, LOG_SCORE, STRUCTURE, Cloud, Sweep, Tuning
from ppl.kernels.correlated import new_shape, set_shape
from ppl.kernels.moves import Scales
from ppl.kernels.run import ACCEPTED, TRIED, WORK, empty_run
from ppl.kernels.schedule import autocorrelation_times, next_gap
from ppl.kernels.table import Table
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.resampling import systematic
from ppl.numerics.weights import effective_size, log_total, scaled

CHAIN_LENGTH = 20
_PILOT_CHAINS, _PILOT_STATES = 20, 200
_WANTED_TIME = 3.0  # states of a chain for each effective draw
_MOST_STAGES, _MOST_EFFORT = 2_000, 50.0
_GOOD_JUMP_RATE = 0.15
_MOST_POINTS = 1_000
_TRIAL_STEPS = 1_000


def typical_run(table: Table, count: int) -> tuple[int, int]:
    """The average number of scores, and of choices, in up to `count` runs from the prior."""
    cloud = _empty_cloud(table.engine.ints(), count)
    found, _ = table.engine.run(clouds.draw_prior, table, cloud, _TRIAL_STEPS)
    rows = [cloud.rows[at] for at in range(cloud.bounds[found])]
    scores = sum(table.scores[row] for row in rows)
    table.engine.run(clouds.discard, table, cloud, np.arange(found))
    return scores // max(found, 1), (len(rows) - found) // max(found, 1)


class Tempering:
    def __init__(self, table: Table, particles: int, ess_threshold: float, search: int) -> None:
        """Draws from the prior, for up to `search` steps if runs keep losing their weight."""
        engine = table.engine
        self.table, self._run, self._engine = table, empty_run(table), engine
        self._particles, self._threshold = particles, ess_threshold
        scales = Scales(engine.ints(), engine.floats(), engine.ints())
        self._tuning = Tuning(
            scales, new_shape(engine), np.zeros((0, 0)), engine.ints(), engine.ints()
        )
        self._spare_rows, self._effort = engine.ints(), 1.0
        cloud = _empty_cloud(engine.ints(), particles)
        self.found, tried = engine.run(clouds.draw_prior, table, cloud, search)
        self.cloud = Cloud(cloud.rows, cloud.bounds[: self.found + 1], cloud.totals[: self.found])
        self.power = 0.0
        self.log_evidence = math.log(self.found / tried) if self.found else -math.inf
        self.log_weights: Floats = np.zeros(self.found)
        self.ess_by_step: list[float] = []
        self.likelihood_times: list[float] = []
        """For each stage of chains, the states that make one independent likelihood."""
        self._longest_time = 1.0

    @property
    def ess(self) -> float:
        """It allows for the correlation within the last chains."""
        return max(self.ess_by_step[-1] / self._longest_time, 1.0)

    def reweigh(self) -> None:
        totals = self.cloud.totals
        huge = float(totals[:, HUGE_SCORE].max())
        log_likelihoods = totals[:, LOG_SCORE] + (totals[:, HUGE_SCORE] - huge)
        rest = 1.0 - self.power
        gap = next_gap(log_likelihoods, rest, self._threshold)
        self.power = 1.0 if gap == rest else self.power + gap
        self.log_weights = gap * log_likelihoods
        self.log_evidence += gap * huge + log_total(self.log_weights) - math.log(len(totals))
        self.ess_by_step.append(effective_size(scaled(self.log_weights)[0]))
        if len(self.ess_by_step) > _MOST_STAGES:
            raise ModelError(
                f"tempering has reached only the power {self.power:.3g} of the likelihood after "
                f"{_MOST_STAGES:,} stages. Check that the likelihood is bounded, narrow the "
                "priors, or lower ess_threshold."
            )

    def renew(self, most_steps: float, coordinates: int) -> None:
        """Replace the weighted runs by chains at the present power.

        Slow mixing lengthens a sweep up to `most_steps`. Up to `coordinates` move together.
        """
        old, weights = self.cloud, scaled(self.log_weights)[0]
        self._run.power[0] = self.power
        sites = self._lasting_sites(weights, coordinates)
        order = self._tune_to(sites, weights)
        seeds = self._resampled(order, weights, max(self._particles // CHAIN_LENGTH, 1))
        self._discard(old, np.setdiff1d(np.arange(len(weights)), seeds))
        sizes = np.diff(old.bounds)[seeds] - 1
        sweep = self._piloted(seeds, float(sizes.mean()), bool((sizes == len(sites)).all()))
        while not self._grow(old, seeds, sweep, sites, most_steps):
            self._discard(self.cloud, np.arange(self._particles))
        self._discard(old, np.unique(seeds))
        self._spare_rows = old.rows

    def finished_rows(self) -> Ints:
        rows = np.zeros(len(self.cloud.totals), np.int64)
        self._engine.run(clouds.finish, self._run, self.cloud, rows)
        return rows

    def _rows_of(self, index: int) -> list[int]:
        cloud = self.cloud
        return [cloud.rows[at] for at in range(cloud.bounds[index], cloud.bounds[index + 1])]

    def _lasting_sites(self, weights: Floats, room: int) -> list[int]:
        """The continuous sites that nearly all of the weight passes, while there is room."""
        table, sites = self.table, []
        for row in self._rows_of(int(weights.argmax())):
            if 0 < (size := table.dimension[table.site[row]]) <= room:
                sites.append(table.site[row])
                room -= size
        starts = np.cumsum([0, *(table.dimension[site] for site in sites)])[:-1]
        missing = weights @ np.isnan(self._points(sites)[:, starts]) / weights.sum()
        return [site for site, share in zip(sites, missing) if share < 0.05]

    def _points(self, sites: list[int]) -> Floats:
        """Each run's coordinates at these sites, or NaN."""
        ends = np.cumsum([0, *(self.table.dimension[site] for site in sites)])
        columns = np.full(max(sites, default=0) + 1, -1)
        columns[sites] = ends[:-1]
        points = np.full((len(self.cloud.totals), ends[-1]), math.nan)
        self._engine.run(clouds.read_points, self.table, self.cloud, columns, points)
        return points

    def _tune_to(self, sites: list[int], weights: Floats) -> Ints:
        """Fit the joint moves. Gives the runs in an order that keeps each mode together."""
        points, along = self._points(sites), np.zeros(len(weights))
        usable = np.flatnonzero((np.abs(points) < 1e150).all(axis=1) & (weights > 0))
        self._tuning = self._tuning._replace(points=np.zeros((0, 0)))
        if sites and len(usable):
            shares = weights[usable] / weights[usable].sum()
            mean = shares @ points[usable]
            offsets = points[usable] - mean
            spread = np.sqrt(shares @ offsets**2)
            if (spread > 0).all():
                offsets /= spread
                correlation = (shares * offsets.T) @ offsets + 1e-12 * np.eye(len(mean))
                variances, axes = np.linalg.eigh(correlation)
                along[usable] = offsets @ axes[:, -1]
                correlation -= 2 * min(variances[0], 0) * np.eye(len(mean))  # from rounding
                factor = spread[:, None] * np.linalg.cholesky(correlation)
                set_shape(self._tuning.shape, sites, mean, factor)
                chosen = self._resampled(usable, weights, _MOST_POINTS)
                self._tuning = self._tuning._replace(points=points[chosen])
        return np.lexsort((along, self.cloud.totals[:, STRUCTURE]))

    def _resampled(self, order: Ints, weights: Floats, count: int) -> Ints:
        return order[systematic(weights[order], np.full(count, self.table.chooser.uniform()))]

    def _piloted(self, seeds: Ints, length: float, all_joint: bool) -> Sweep:
        """Tune the step sizes on chains that are thrown away, and choose the mix of moves."""
        tuning, jumps = self._tuning, self._tuning.jumps
        for index in range(tuning.scales.first[0] + 1):
            tuning.scales.updates[index] = 0
        jumps[TRIED] = jumps[ACCEPTED] = 0
        pilot = _empty_cloud(self._spare_rows, min(_PILOT_STATES, self._particles))
        few = np.ascontiguousarray(seeds[:: -(-len(seeds) // _PILOT_CHAINS)])
        sweep = Sweep(length, 0.0, 1.0, 0.0, 0.0)
        self._engine.run(clouds.grow_chains, self._run, self.cloud, few, pilot, sweep, tuning, True)
        self._discard(pilot, np.arange(len(pilot.totals)))
        if all_joint and jumps[ACCEPTED] > _GOOD_JUMP_RATE * jumps[TRIED]:
            return Sweep(min(length, 0.5), 0.02, 1.0, 0.3, 0.05)
        return Sweep(length, 0.1 * length, 1.0, 1.0, 0.2)

    def _grow(
        self, old: Cloud, seeds: Ints, sweep: Sweep, sites: list[int], most_steps: float
    ) -> bool:
        """Gives False if the chains mixed badly, and are worth making again with more effort."""
        run, count, effort = self._run, self._particles, self._effort
        new, work = _empty_cloud(self._spare_rows, count), run.facts[WORK]
        sweep = Sweep(*(effort * average for average in sweep))
        self._engine.run(clouds.grow_chains, run, old, seeds, new, sweep, self._tuning, False)
        self.cloud = new
        series = np.column_stack(
            [
                new.totals[:, LOG_SCORE] + new.totals[:, HUGE_SCORE],
                new.totals[:, [LOG_PRIOR, STRUCTURE]],
                self._points(sites),
            ]
        )
        times = autocorrelation_times(series, len(seeds))
        self._longest_time = float(times.max())
        affordable = most_steps * count / max(run.facts[WORK] - work, 1)
        growth = min(self._longest_time / _WANTED_TIME, affordable, 4.0, _MOST_EFFORT / effort)
        self._effort = max(1.0, effort * max(growth, 0.7))
        if growth > 2:
            return False
        self.likelihood_times.append(float(times[0]))
        return True

    def _discard(self, cloud: Cloud, indexes: Ints) -> None:
        self._engine.run(clouds.discard, self.table, cloud, indexes)


def _empty_cloud(rows: object, count: int) -> Cloud:
    return Cloud(rows, np.zeros(count + 1, np.int64), np.zeros((count, STRUCTURE + 1)))
