"""Drive a table from CPython, with Python values given for some of its choices."""

from collections.abc import Callable
from typing import Any

from ppl.kernels.table import Engine, Table

FREE: Any = object()
"""In place of a value: choose as the kernel would have."""


class _Dictating:
    def __init__(self, engine: Engine, value_for: Callable[[int, int], Any]) -> None:
        self._engine, self._value_for = engine, value_for

    def step(self, source: int, target: int, way: int, donor: int) -> None:
        if (value := self._value_for(source, target)) is FREE:
            self._engine.step(source, target, way, donor)
        else:
            self._engine.step_with(source, target, value)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)


def dictated(table: Table, value_for: Callable[[int, int], Any]) -> Table:
    """The same table, but each `step` first asks `value_for(source, target)`."""
    engine: Any = _Dictating(table.engine, value_for)
    return table._replace(engine=engine)
