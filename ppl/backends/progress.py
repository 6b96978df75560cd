"""A progress bar that costs next to nothing until the work turns out to be long."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, Self, TypeVar

T = TypeVar("T")

QUIET_SECONDS = 2.0


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """Counts units of work, as a context manager. `shown` is the user's `progress` keyword.

    None shows a bar once the work has lasted a while, and only on a terminal or in a notebook.
    """

    def __init__(self, shown: bool | None, unit: str, total: int | None = None) -> None:
        if shown is not None and not isinstance(shown, bool):
            raise TypeError(f"progress must be True, False or None, not {shown!r}.")
        self._shown, self._unit, self._total = shown, unit, total
        self._started, self._done = time.monotonic(), 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def update(self, count: int = 1) -> None:
        if self._bar is not None:
            self._bar.update(count)
        elif self._shown is not False:
            self._done += count
            if self._shown or time.monotonic() - self._started > QUIET_SECONDS:
                self._open()

    def over(self, items: Iterable[T]) -> Iterator[T]:
        """The items, each counted once it has been dealt with."""
        for item in items:
            yield item
            self.update()

    def _open(self) -> None:
        if not (self._shown or _is_watched()):
            self._shown = False
            return
        from tqdm import tqdm

        self._bar = tqdm(
            total=self._total, initial=self._done, unit=f" {self._unit}", leave=bool(self._shown)
        )


SILENT = Progress(False, "")
