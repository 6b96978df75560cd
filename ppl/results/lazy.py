"""A value computed on first use."""

from collections.abc import Callable
from functools import cached_property
from typing import Generic, TypeVar

T = TypeVar("T")


class Lazy(Generic[T]):
    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> T:
        value = self._compute()
        del self._compute  # it may hold a whole ancestry tree
        return value

    def __getstate__(self) -> dict[str, T]:
        """A closure cannot be pickled, but its result can."""
        return {"value": self.value}
