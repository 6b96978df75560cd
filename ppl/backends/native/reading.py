"""Read sites and addresses from the heap."""

import functools
from collections import defaultdict
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from ppl.backends.native.compiler.recursion import CALLER, DIGEST, PLACES
from ppl.backends.native.compiler.values import Const
from ppl.backends.native.decoding import Decoder, merged, rows
from ppl.backends.outcome import Column, Visits
from ppl.lang.addresses import Address, Station
from ppl.numerics.arrays import Ints

_NAME, _VALUE = 1, 2


def sites_of(
    decoder: Decoder, lasts: Ints, repeating: Container[str]
) -> dict[str, Callable[[], Visits]]:
    """The visits to each name, from each particle's last record."""
    layouts = decoder.program.layouts
    is_record = np.array([purpose == "record" for purpose, _ in layouts], bool)
    if not is_record.any():
        return {}
    from ppl.backends.native.collector import find_layouts, follow

    missing = is_record.copy()
    find_layouts(decoder.heap, lasts, missing, np.zeros(len(decoder.heap), bool))
    fixed: defaultdict[str, list[int]] = defaultdict(list)
    computed: list[int] = []
    for number in np.flatnonzero(is_record & ~missing).tolist():
        name = layouts[number][1].parts[_NAME]
        (fixed[name.value] if isinstance(name, Const) else computed).append(number)

    def links_of(numbers: list[int]) -> tuple[Ints, Ints]:
        return follow(decoder.heap, lasts, np.bincount(numbers, minlength=len(layouts)) > 0)

    def column(links: Ints, part: int) -> Column:
        numbers = decoder.layout_numbers(links)
        if len(links) and (numbers == numbers[0]).all():
            return decoder.field(links, layouts[numbers[0]][1], part)
        groups = ((n, np.flatnonzero(numbers == n)) for n in np.flatnonzero(np.bincount(numbers)))
        return merged(
            [(where, decoder.field(links[where], layouts[n][1], part)) for n, where in groups],
            len(links),
        )

    def visits(name: str, links: Ints, counts: Ints) -> Visits:
        return Visits(column(links, _VALUE), counts, name in repeating, links)

    if not computed:
        return {
            name: functools.partial(lambda n: visits(n, *links_of(fixed[n])), name)
            for name in fixed
        }

    # Computed names must be read to be known, but each link that particles share is read once.
    links, counts = links_of(np.flatnonzero(is_record).tolist())
    distinct, which = np.unique(links, return_inverse=True)
    numbering: dict[str, int] = {}
    names = np.array([numbering.setdefault(n, len(numbering)) for n in column(distinct, _NAME)])[
        which
    ]
    order, owners = np.argsort(names, kind="stable"), np.repeat(np.arange(len(lasts)), counts)
    groups = dict(zip(numbering, np.split(order, np.cumsum(np.bincount(names))[:-1])))

    def computed_visits(name: str) -> Visits:
        return visits(
            name, links[groups[name]], np.bincount(owners[groups[name]], minlength=len(lasts))
        )

    return {
        name: functools.partial(computed_visits, name)
        for name in sorted(groups, key=lambda n: groups[n][0])
    }


class Addresses:
    """Builds addresses from places: a (frames of a recursion, step) pair for each inlined call."""

    def __init__(self) -> None:
        self._of_frames: dict[tuple[int, Address | None], Address | None] = {}

    def station(self, decoder: Decoder, places: Any, rejoins: bool) -> Station:
        address = self._along(decoder, places, None)
        assert address
        return Station(address.caller, address.step, rejoins)

    def _along(self, decoder: Decoder, places: Any, caller: Address | None) -> Address | None:
        for frame, step in places:
            caller = Address(self._of_frame(decoder, frame, caller), step)
        return caller

    def _of_frame(
        self, decoder: Decoder, frame: int | None, outer: Address | None
    ) -> Address | None:
        def key(frame: int) -> tuple[int, Address | None]:
            return int(decoder.heap[frame + 1 + DIGEST]), outer

        unknown, caller = [], frame
        while caller and key(caller) not in self._of_frames:
            unknown.append(caller)
            caller = int(decoder.heap[caller + 1 + CALLER])
        for one in reversed(unknown):
            block = np.array([one])
            _, shape = decoder.program.layouts[decoder.layout_numbers(block)[0]]
            self._of_frames[key(one)] = self._along(
                decoder, rows(decoder.field(block, shape, PLACES))[0], outer
            )
        return self._of_frames[key(frame)] if frame else outer
