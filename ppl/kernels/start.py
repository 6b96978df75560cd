"""Find a run of positive weight to start a chain from: from the prior, or else by SMC."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import ModelError
from ppl.kernels.chooser import below
from ppl.kernels.dictation import FREE, dictated
from ppl.kernels.overflow import Overflows
from ppl.kernels.run import WORK, Run, empty_run, load
from ppl.kernels.table import (
    DONE,
    FRESH,
    Memory,
    Table,
    begin,
    free_row,
    is_alive,
    new_row,
    release_row,
    step,
)

_POPULATIONS = (*[1] * 20, 30, 300, 3_000, 30_000, 300_000)
_MOST_OVERFLOWS, _MOST_IMPOSSIBLE = 200, 2_000
_MOST_STEPS = {"native": 30_000_000, "python": 500_000, "replay": 50_000}


class NoStart(ModelError):
    """No run of positive weight was found."""


class Ancestry(NamedTuple):
    parent: Memory
    holders: Memory
    """By row: its children, and one more while it is a particle."""
    particles: Memory
    children: Memory


def started(
    table: Table, init: Mapping[str, Any] | None = None, overflows: Overflows | None = None
) -> Run:
    engine, run = table.engine, empty_run(table)
    ancestry = Ancestry(*(engine.ints() for _ in Ancestry._fields))
    given = _Given(table, init or {}, ancestry)
    most = _MOST_STEPS["python" if init and engine.backend == "native" else engine.backend]
    tolerated = _MOST_OVERFLOWS + (overflows.count if overflows else 0)
    for count in _POPULATIONS:
        if overflows and overflows.first and overflows.count > tolerated:
            raise overflows.first  # it is no rare accident, and each is slow
        if init:
            last = search(run._replace(table=dictated(table, given.value_for)), ancestry, count)
        else:
            last = engine.run(search, run, ancestry, count)
        if last:
            given.check_used(last)
            return run
        if 10 * run.facts[WORK] > most:
            break
    remedy = "Check the values in init" if init else "Pass possible values as init={name: value}"
    raise NoStart(
        f"no run of positive weight was found to start from, even by SMC with {count:,} particles. "
        f"The last lost its weight here. {remedy}, or check that the data are possible.",
        engine.extinction,
    )


def search(run: Run, ancestry: Ancestry, count: int) -> int:
    """SMC that resamples evenly among the living. It loads the first run to end, and gives its
    last row, or else 0."""
    table, particles, children = run.table, ancestry.particles, ancestry.children
    root = new_row(table)
    begin(table, root, False)
    ancestry.parent[root], ancestry.holders[root], particles[0] = 0, 1, root
    living, last = int(is_alive(table, root)), 0
    if living and table.site[root] == DONE:
        last = root
    while living and not last:
        born = 0
        for index in range(count):
            source = particles[index if index < living else below(table.chooser, living)]
            row = new_row(table)
            step(table, source, row, FRESH, 0)
            run.facts[WORK] += 1
            if not is_alive(table, row):
                free_row(table, row)
                continue
            ancestry.parent[row], ancestry.holders[row] = source, 1
            ancestry.holders[source] += 1
            children[born] = row
            born += 1
            if table.site[row] == DONE:
                last = row
        for index in range(living):
            release_row(table, ancestry.holders, ancestry.parent, particles[index])
        for index in range(born):
            particles[index] = children[index]
        living = born
    for index in range(living):
        if particles[index] != last:
            release_row(table, ancestry.holders, ancestry.parent, particles[index])
    if last:
        _load_line(run, ancestry, last)
    return last


def _load_line(run: Run, ancestry: Ancestry, last: int) -> None:
    row, count = last, 0
    while row:
        row, count = ancestry.parent[row], count + 1
    row = last
    for index in range(count - 1, -1, -1):
        run.made[index], row = row, ancestry.parent[row]
    load(run, run.made, count)


class _Given:
    """The values of `init`. One with an axis more than its site's has a value for each visit."""

    def __init__(self, table: Table, init: Mapping[str, Any], ancestry: Ancestry) -> None:
        self._table, self._init, self._parent = table, init, ancestry.parent
        self._impossible = 0
        self._listed: dict[str, int] = {}
        self._visits: dict[int, Counter[str]] = {}

    def value_for(self, source: int, target: int) -> Any:
        engine = self._table.engine
        visits = self._visits[target] = self._visits[source] if self._parent[source] else Counter()
        if (name := engine.name(source)) is None or name not in self._init:
            return FREE
        self._visits[target] = visits + Counter([name])
        value, dist = self._init[name], engine.dist(source)
        shape = dist.value_shape()
        if (
            shape is not None
            and isinstance(value, list | np.ndarray)
            and np.ndim(value) > len(shape)
        ):
            self._listed[name] = len(value)
            if visits[name] >= len(value):
                return FREE
            value = value[visits[name]]
        if dist.is_numeric() and np.asarray(value).dtype.kind not in "biuf":
            raise ModelError(f"init gives {name!r} the value {value!r}. Use floats or ints.")
        if not dist.log_density(value) > -math.inf:
            self._impossible += 1
            if self._impossible > _MOST_IMPOSSIBLE:  # other choices may make it possible
                raise ModelError(
                    f"init gives {name!r} the value {value!r}, which {dist!r} never draws. "
                    "Give a value in its support."
                )
        return np.array(value, float if not dist.is_discrete() else None) if shape else value

    def check_used(self, last: int) -> None:
        visited = self._visits[last] if self._init and self._parent[last] else Counter()
        if unused := [name for name in self._init if not visited[name]]:
            raise ModelError(
                f"init gives a value for {unused[0]!r}, but the first run samples no site of that "
                "name. Check its spelling, and give values for the choices that lead to it."
            )
        for name, count in self._listed.items():
            if count > visited[name]:
                raise ModelError(
                    f"init gives {count} values for {name!r}, but the first run samples only "
                    f"{visited[name]}. Give one for each visit; every chain starts from the same."
                )
