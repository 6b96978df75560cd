"""Moves of many continuous sites at once, shaped by their covariance in warm-up."""

import math
from typing import Any, NamedTuple

import attrs
import numpy as np

from ppl.kernels.chooser import normal, uniform
from ppl.kernels.local import scales_of
from ppl.kernels.run import FIRST, SIZE, WORK, Run, plan, propose, settle
from ppl.kernels.state import Kernel, State
from ppl.kernels.table import PLACE, Engine, Memory, coordinate
from ppl.numerics.arrays import Floats

_TARGET_RATE = 0.25
_HALF_DEGREES = 4  # of freedom, of the independent proposal
_MOST_COORDINATES = {"native": 128, "python": 32, "replay": 32}
_FIRST_WINDOW, _WINDOW_GROWTH = 8, 1.25
_SITES, _DIMENSION, _SAMPLES, _MOVES, _UPDATES = range(5)


class Shape(NamedTuple):
    """A normal approximation over some sites' coordinates, and the sums for the next one."""

    counts: Memory
    sites: Memory
    mean: Memory
    factor: Memory
    """Of the covariance: lower triangular, row after row."""
    log_scale: Memory
    here: Memory
    noise: Memory
    sums: Memory
    products: Memory


def new_shape(engine: Engine) -> Shape:
    return Shape(engine.ints(), engine.ints(), *(engine.floats() for _ in range(7)))


def set_shape(shape: Shape, sites: list[int], mean: Floats, factor: Floats) -> None:
    """Use this approximation, and start tuning afresh."""
    counts, size = shape.counts, len(mean)
    counts[_SITES], counts[_DIMENSION] = len(sites), size
    _write(shape.sites, sites)
    _write(shape.mean, mean.tolist())
    _write(shape.factor, factor.ravel().tolist())
    _write(shape.sums, [0.0] * size)
    _write(shape.products, [0.0] * (size * size))
    counts[_SAMPLES] = counts[_MOVES] = counts[_UPDATES] = 0
    shape.log_scale[0] = math.log(2.38)


def joint_moves(
    run: Run, steps: int, shape: Shape, adapting: bool, walks: Memory, jumps: Memory
) -> None:
    """A random walk and an independent Student t proposal, by turns."""
    table, size = run.table, shape.counts[_DIMENSION]
    for turn in range(steps):
        if not read_point(run, shape):
            return  # no move here leads to or from a run that lacks one of the sites
        if adapting:
            _add_sample(shape, size)
        walking, squares = turn % 2 == 0, 0.0
        scale = math.exp(shape.log_scale[0]) / math.sqrt(size)
        if not walking:
            product = 1.0
            for _ in range(_HALF_DEGREES):
                product *= uniform(table.chooser)
            scale = math.sqrt(-_HALF_DEGREES / math.log(product))
        log_ratio = 0.0 if walking else _log_student(_distance(shape, size), size)
        for i in range(size):
            shape.noise[i] = scale * normal(table.chooser)
            squares += shape.noise[i] ** 2
            total = shape.here[i] if walking else shape.mean[i]
            for j in range(i + 1):
                total += shape.factor[i * size + j] * shape.noise[j]
            table.given[i] = total
        log_ratio -= 0.0 if walking else _log_student(squares, size)
        log_ratio += propose_given(run, shape)
        accepted = settle(run, log_ratio, walks if walking else jumps)
        shape.counts[_MOVES] += accepted
        if adapting and walking:
            shape.counts[_UPDATES] += 1
            shape.log_scale[0] += (accepted - _TARGET_RATE) / math.sqrt(shape.counts[_UPDATES])


def propose_given(run: Run, shape: Shape) -> Any:
    """`propose`, with the shape's sites at the coordinates in `table.given`."""
    first = 0
    for index in range(shape.counts[_SITES]):
        plan(run, shape.sites[index], PLACE, first)
        first += run.table.dimension[shape.sites[index]]
    return propose(run, run.facts[FIRST], 0)


def read_point(run: Run, shape: Shape) -> bool:
    """Into `shape.here`, if the run passes all of the shape's sites."""
    position = 0
    for index in range(shape.counts[_SITES]):
        site = shape.sites[index]
        if not run.holder[site]:
            return False
        for entry in range(run.table.dimension[site]):
            shape.here[position] = coordinate(run.table, run.following[run.holder[site]], entry)
            position += 1
    return True


def _add_sample(shape: Shape, size: int) -> None:
    shape.counts[_SAMPLES] += 1
    for i in range(size):
        offset = shape.noise[i] = shape.here[i] - shape.mean[i]
        shape.sums[i] += offset
        for j in range(i + 1):
            shape.products[i * size + j] += offset * shape.noise[j]


def _distance(shape: Shape, size: int) -> float:
    """The squared Mahalanobis distance of the current point from the mean."""
    squares = 0.0
    for i in range(size):
        rest = shape.here[i] - shape.mean[i]
        for j in range(i):
            rest -= shape.factor[i * size + j] * shape.noise[j]
        shape.noise[i] = rest / shape.factor[i * size + i]
        squares += shape.noise[i] * shape.noise[i]
    return squares


def _log_student(squares: float, size: int) -> float:
    return -(_HALF_DEGREES + size / 2) * math.log1p(squares / (2 * _HALF_DEGREES))


class _Tuner:
    """Refits the shape at the end of each window, to the sites that were there throughout it."""

    def __init__(self, state: State) -> None:
        engine = state.engine
        self.shape = new_shape(engine)
        self.steps = 2
        self._sites: list[int] = []
        self._lasting = state.sites()
        self._window, self._sweeps = float(_FIRST_WINDOW), 0
        self.work = state.run.facts[WORK]

    def observe(self, state: State) -> None:
        run, table = state.run, state.table
        self._lasting = [s for s in self._lasting if table.dimension[s] and run.holder[s]]
        # About as much work as the rest of the sweep, and no more moves than coordinates.
        runs = (run.facts[WORK] - self.work) // max(run.facts[SIZE] * state.effort, 1)
        self.steps = 2 * max(1, min(runs, self.shape.counts[_DIMENSION]) // 2)
        self._sweeps += 1
        last = state.warmup_left == 1
        if (self._sweeps >= self._window and state.warmup_left > self._window) or last:
            self._refit(state, self._chosen(state))
            self._lasting, self._sweeps = state.sites(), 0
            self._window *= _WINDOW_GROWTH

    def _chosen(self, state: State) -> list[int]:
        chosen, room = [], _MOST_COORDINATES[state.engine.backend]
        for site in self._lasting:
            if state.table.dimension[site] <= room:
                chosen.append(site)
                room -= state.table.dimension[site]
        return chosen

    def _refit(self, state: State, sites: list[int]) -> None:
        shape, scales, counts = self.shape, scales_of(state), self.shape.counts
        steps = [
            scales.log_scale[scales.first[site] + index] if scales.first[site] else 0.0
            for site in sites
            for index in range(state.table.dimension[site])
        ]
        size, samples = len(steps), counts[_SAMPLES]
        # One coordinate's step measures its spread given the others, which is a lower bound.
        floor = np.diag(np.exp(2 * np.array(steps)) / 6)
        fitted = sites == self._sites and samples > 1
        self._sites, counts[_SITES], counts[_DIMENSION] = sites, len(sites), size
        _write(shape.sites, sites)
        if fitted:
            shift = _numbers(shape.sums, size) / samples
            lower = _numbers(shape.products, size * size).reshape(size, size) / samples
            covariance = lower + np.tril(lower, -1).T - np.outer(shift, shift)
            covariance += floor * size / (size + counts[_MOVES]) + 1e-10 * np.diag(lower.diagonal())
            mean = _numbers(shape.mean, size) + shift
        else:
            read_point(state.run, shape)
            mean, covariance = _numbers(shape.here, size), floor
        try:
            factor = np.linalg.cholesky(covariance)
        except np.linalg.LinAlgError:
            factor = np.sqrt(floor)
        set_shape(shape, sites, mean, factor)


def _numbers(memory: Memory, count: int) -> Floats:
    return np.array([memory[index] for index in range(count)], float)


def _write(memory: Memory, numbers: list[int] | list[float]) -> None:
    for index, number in enumerate(numbers):
        memory[index] = number


@attrs.frozen
class Joint:
    def move(self, state: State) -> None:
        tuner = state.own(self, lambda: _Tuner(state))
        if state.adapting:
            tuner.observe(state)
        if tuner.shape.counts[_DIMENSION]:
            state.engine.run(
                joint_moves,
                state.run,
                tuner.steps * state.effort,
                tuner.shape,
                state.warmup_left > 1,
                state.tally("joint walk"),
                state.tally("joint jump"),
            )
        tuner.work = state.run.facts[WORK]


def joint() -> Kernel:
    """Move the continuous sites together, along the correlations that warm-up finds."""
    return Joint()
