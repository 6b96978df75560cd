"""Refuse to change an object after a copy has been kept where Python would keep a reference."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

from ppl.backends.native.compiler.values import Unsupported

_Loops = tuple[Hashable, ...]


def _shared_depth(first: _Loops, second: _Loops) -> int:
    return sum(a == b for a, b in zip(first, second))


def changed_through_alias() -> Unsupported:
    return Unsupported(
        "this list, dict or array is changed while another variable or list refers to it. "
        "Give that one a copy, or build a new array instead of changing this one."
    )


class Aliases:
    """Events are reported in source order, by allocation site."""

    def __init__(self) -> None:
        self.loops: _Loops = ()
        self._made: dict[int, _Loops] = {}
        self._changes: defaultdict[int, list[_Loops]] = defaultdict(list)
        self._copied: set[int] = set()

    @contextmanager
    def loop(self, *names: Hashable) -> Iterator[None]:
        outer, self.loops = self.loops, (*self.loops, *names)
        try:
            yield
        finally:
            self.loops = outer

    def made(self, site: int) -> None:
        """A list may be started in several places, and a run may skip any but the first."""
        self._made.setdefault(site, self.loops)

    def survives(self, site: int) -> None:
        """The object goes on to the next iteration of the innermost loop."""
        changes = self._changes[site]
        in_loop = any(_shared_depth(loops, self.loops) == len(self.loops) for loops in changes)
        if in_loop and site in self._copied:
            raise changed_through_alias()

    def changed(self, sites: Iterable[int]) -> None:
        for site in sites:
            if site in self._copied:
                raise changed_through_alias()
            self._changes[site].append(self.loops)

    def copied(self, sites: Iterable[int]) -> None:
        for site in sites:
            # An earlier change comes round again, unless its loop also makes the object anew.
            renewed = _shared_depth(self._made.get(site, ()), self.loops)
            if any(_shared_depth(loops, self.loops) > renewed for loops in self._changes[site]):
                raise changed_through_alias()
            self._copied.add(site)
