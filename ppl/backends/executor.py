"""Carry out a plan on a population, whichever back end holds it."""

import heapq
import math
from collections.abc import Callable

import numpy as np

from ppl.backends.plan import FINISH, Advance, Align, Loop, Move, Operation, Resample
from ppl.backends.population import Population
from ppl.backends.progress import SILENT, Progress
from ppl.lang.addresses import Station
from ppl.lang.loops import StepLimit
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.resampling import checked_ancestors
from ppl.numerics.weights import effective_size, scaled

# A crowd takes very long to reach the step limit, so one particle goes ahead to find out.
_SCOUT_AFTER_ROUNDS = 100
_SCOUT_FOR_PARTICLES = 50
# Machine code comes back this often to report: particles times rounds, and rounds.
_FUSED_WORK, _FUSED_ROUNDS = 50_000_000, 10_000
_NO_STATION = Station(None, ())


class Executor:
    def __init__(
        self,
        population: Population,
        check: Callable[[], None] = lambda: None,
        progress: Progress = SILENT,
    ) -> None:
        self.population, self._progress = population, progress
        self._check = check  # run ever less often, to stop early a model that breaks the rules
        self._next_check = 1
        self._scouted = len(population) < _SCOUT_FOR_PARTICLES or not population.may_not_end
        self._queue: _Queue | None = None

    def run(self, operations: tuple[Operation, ...]) -> None:
        self.population.advance()
        self._all((*operations, FINISH))

    def _all(self, operations: tuple[Operation, ...]) -> None:
        for operation in operations:
            match operation:
                case Loop():
                    self._loop(operation)
                case Align(resamples):
                    self._align(resamples)
                case Resample():
                    self.resample_all(operation)
                case Move():
                    self.population.move(operation)
                case Advance():
                    self._queue = None
                    self.population.advance()

    def _loop(self, loop: Loop) -> None:
        population, done = self.population, 0
        while self._is_paused() if loop.times is None else done < loop.times:
            most = min(_FUSED_WORK // len(population) + 1, _FUSED_ROUNDS)
            most = most if loop.times is None else min(most, loop.times - done)
            fused = population.run_fused(
                loop, most if self._scouted else min(most, _SCOUT_AFTER_ROUNDS)
            )
            if fused:
                self._queue = None
            else:
                self._all(loop.body)
            done += fused or 1
            self._progress.update(fused or 1)
            self._look_ahead()

    def _is_paused(self) -> bool:
        return bool(self._queue.stations) if self._queue else self.population.is_paused()

    def _look_ahead(self) -> None:
        rounds = self.population.rounds
        if rounds >= self._next_check:
            self._next_check = 8 * rounds
            self._check()
        if rounds >= _SCOUT_AFTER_ROUNDS and not self._scouted:
            self._scouted = True
            try:
                Executor(self.population.scout()).run(())
            except StepLimit:
                raise
            except Exception:
                return  # it went where the weights would not have let the population go

    def _align(self, resamples: tuple[Resample | Move, ...]) -> None:
        population = self.population
        queue = self._queue = self._queue or _Queue(population)
        if not queue.stations:
            return
        station, group = queue.pop()
        steps = len(population.ess_by_step)
        is_idle = False
        # Moves are never left to the weights.
        if station.rejoins and not any(isinstance(step, Move) for step in resamples):
            weights, _ = population.relative_weights(group)
            is_idle = bool((weights == weights[0]).all())
        for resample in () if is_idle else resamples:
            if isinstance(resample, Move):
                population.move(resample, group)
                continue
            size = len(group)
            group = self._resample_group(resample, group)
            if len(group) != size:
                self._queue = None
        # The end of an iteration is no step of its own, and several resamplers make one.
        del population.ess_by_step[steps + (not station.rejoins) :]
        population.advance(group)
        if self._queue:
            queue.add(group)

    def _resample_group(self, resample: Resample, group: Ints) -> Ints:
        """Gives the group's new slots: surplus particles go last, and missing ones drop out."""
        population = self.population
        drawn = self._draw(resample, group)
        if drawn is None:
            return group
        sources, small, huge = drawn
        if len(sources) == len(group):
            population.copy(group, sources)
        else:
            kept, everyone = min(len(sources), len(group)), np.arange(len(population))
            everyone[group[:kept]] = sources[:kept]
            everyone = np.concatenate([np.delete(everyone, group[kept:]), sources[kept:]])
            self._replace(
                everyone, population.log_weights[everyone], population.huge_weights[everyone]
            )
            surplus = np.arange(len(everyone) - len(sources) + kept, len(everyone))
            group = np.concatenate([group[:kept], surplus])
        population.log_weights[group], population.huge_weights[group] = small, huge
        return group

    def resample_within(self, resample: Resample, group: Ints) -> Ints | None:
        """For a step that keeps the group's size. Gives the sources, if resampling was due."""
        if (drawn := self._draw(resample, group)) is None:
            return None
        population = self.population
        population.copy(group, drawn[0])
        population.log_weights[group], population.huge_weights[group] = drawn[1:]
        return drawn[0]

    def resample_all(self, resample: Resample) -> Ints | None:
        """Gives each new particle's source, if resampling was due."""
        population = self.population
        islands = np.array_split(np.arange(len(population)), resample.islands)
        drawn = [self._draw(resample, island) for island in islands]
        if not any(drawn):
            return None
        parts = [
            (part[0], np.full(len(part[0]), part[1]), np.full(len(part[0]), part[2]))
            if part
            else (island, population.log_weights[island], population.huge_weights[island])
            for island, part in zip(islands, drawn)
        ]
        sources: Ints
        sources, log_weights, huge_weights = map(np.concatenate, zip(*parts))
        self._replace(sources, log_weights, huge_weights)
        self._queue = None
        return sources

    def _replace(self, sources: Ints, log_weights: Floats, huge_weights: Floats) -> None:
        self.population.copy(None, sources)
        self.population.set_weights(log_weights, huge_weights)

    def _draw(self, resample: Resample, slots: Ints) -> tuple[Ints, float, float] | None:
        """The ancestors' slots and each offspring's log weight, if resampling is due."""
        population, threshold = self.population, resample.ess_threshold
        whole = len(slots) == len(population)
        log_weights, huge = population.relative_weights(slice(None) if whole else slots)
        weights, scale = scaled(log_weights)
        size = effective_size(weights)
        if size:
            population.ess_by_step.append(size)
        if not size or not (threshold == 1 or size < threshold * len(slots)):
            return None
        if whole:
            population.last_ess = size
        count = resample.count or len(slots)
        uniforms = population.uniforms(int(slots[0]) if resample.islands > 1 else 0, count)
        result = population.ancestors(resample.resampler, weights, uniforms)
        ancestors = checked_ancestors(resample.resampler, result, weights, count)
        return slots[ancestors], scale + math.log(weights.sum() / count), huge


class _Queue:
    """The paused particles by station, earliest first, and the dead ones."""

    def __init__(self, population: Population) -> None:
        self.population = population
        self.stations: list[Station] = []
        self.groups: dict[Station, list[Ints]] = {}
        self.add(np.arange(len(population)))

    def add(self, slots: Ints) -> None:
        # The dead are in every group, so these slots hold all of them.
        population = self.population
        self.dead = (
            [slots[population.log_weights[slots] == -math.inf]] if population.has_dead() else []
        )
        for found, members in population.waiting(slots):
            station = found or _NO_STATION
            if not (group := self.groups.setdefault(station, [])):
                heapq.heappush(self.stations, station)
            group.append(members)
        self._added = slots

    def pop(self) -> tuple[Station, Ints]:
        station = heapq.heappop(self.stations)
        parts = self.groups.pop(station) + self.dead
        if len(parts) == 1 and parts[0] is self._added:  # they are in order already
            return station, parts[0]
        return station, np.sort(np.concatenate(parts), kind="stable")
