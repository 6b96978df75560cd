"""Warm up a chain of particle filters: find a start, shape the walk, and choose their size."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ppl.kernels.bank import Bank
from ppl.kernels.chooser import pick
from ppl.kernels.start import NoStart, started
from ppl.kernels.table import Table
from ppl.numerics.weights import relative, scaled

FIRST_SIZE = 96
_FEWEST, _MOST = 16, {"native": 8_192, "python": 512, "replay": 96}
_PILOTS = 32
_WANTED_VARIANCE = 1.0  # of the log likelihood (Doucet, Pitt, Deligiannidis and Kohn, 2015)
_MOST_GROWTH = 4
_RESIZE_AT = (0.2, 0.4, 0.6)  # shares of the warm-up
_BATCH = 20


def warmed_up(
    table: Table,
    particles: int | None,
    iterations: int,
    init: Mapping[str, Any],
    on_iteration: Callable[[], None] = lambda: None,
    new_bank: Callable[[Table, int, int], Bank] = Bank,
) -> Bank:
    """Filter 0 is the chain's state. Without `particles`, their number is tuned too."""
    bank = new_bank(table, _PILOTS, particles or FIRST_SIZE)
    _start(bank, init, grow=particles is None)
    if bank.align():
        _start(bank, init, grow=particles is None)
    resizings = {int(share * iterations) for share in _RESIZE_AT if particles is None}
    points, accepted = [], []
    for iteration in range(max(iterations, 1)):
        if iteration in resizings:
            _resize(bank)
        if not iterations:
            break
        bank.move(1)
        on_iteration()
        points.append(bank.coordinates(1)[0])
        if len(points) % _BATCH == 0:
            taken, tried = bank.take_tallies().get("walk", (0, 0))
            accepted.append(taken)
            width, half = len(points[-1]), len(accepted) // 2
            recent = np.array([point for point in points[half * _BATCH :] if len(point) == width])
            bank.tune(recent, sum(accepted[half:]) / 2, taken / max(tried, 1))
    bank.take_tallies()
    return bank


def _start(bank: Bank, init: Mapping[str, Any], grow: bool) -> None:
    if not init:
        bank.advance(_PILOTS)
        if _keep_one(bank):
            bank.tune(bank.coordinates(1), 0)
            return
    bank.start_from(started(bank.table, init))
    if bank.log_likelihoods(1)[0][0] > -math.inf:
        bank.tune(bank.coordinates(1), 0)
        return
    while True:
        bank.restart(_PILOTS, bank.particles)
        if _keep_one(bank):
            bank.tune(bank.coordinates(1), 0)
            return
        if not grow or bank.particles >= _MOST[bank.table.engine.backend]:
            raise NoStart(
                f"{_PILOTS} filters of {bank.particles:,} particles all died out, the last of them "
                "here. Use more particles, or pass likelier parameters as init={name: value}.",
                bank.table.engine.extinction,
            )
        bank.restart(1, bank.particles * _MOST_GROWTH)


def _keep_one(bank: Bank) -> bool:
    """Put one of the pilots, chosen by its likelihood, in filter 0."""
    weights, scale = scaled(relative(*bank.log_likelihoods(_PILOTS))[0])
    if scale > -math.inf and (chosen := pick(bank.table.chooser, weights, _PILOTS)):
        bank.copy([chosen], [0])
    return scale > -math.inf


def _resize(bank: Bank) -> None:
    """The variance falls as 1 / particles. Filters that die out call for the most growth."""
    size, most = bank.particles, _MOST[bank.table.engine.backend]
    bank.restart(_PILOTS, size)
    logs = relative(*bank.log_likelihoods(_PILOTS))[0]
    alive = logs[logs > -math.inf]
    growth: float = _MOST_GROWTH
    if 2 * len(alive) > _PILOTS:
        variance = alive.var(ddof=1) + 4 * (1 - len(alive) / _PILOTS)
        growth = min(max(variance / _WANTED_VARIANCE, 0.5), _MOST_GROWTH)
    bank.restart(1, min(_FEWEST * math.ceil(size * growth / _FEWEST), most))
    if bank.log_likelihoods(1)[0][0] == -math.inf:
        _start(bank, {}, grow=True)
