"""From each particle's chain of records to one table for each name."""

import functools
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np

from ppl.backends.outcome import Visits
from ppl.lang.lowering.calls import repeating_names
from ppl.lang.model import Model
from ppl.lang.records import Records, in_order


class Repeating:
    """The names that can repeat in a model's runs, worked out only if a site is read."""

    def __init__(self, m: Model[Any, Any]) -> None:
        self._function = m.function

    @functools.cached_property
    def _names(self) -> set[str]:
        return repeating_names(self._function)

    def __contains__(self, name: object) -> bool:
        return name in self._names


def sites_of(
    chains: Sequence[Records], repeating: Container[str]
) -> dict[str, Callable[[], Visits]]:
    names: dict[str, None] = {}
    seen: set[int] = set()
    for chain in chains:
        found = []
        while chain and id(chain) not in seen:
            seen.add(id(chain))
            found.append(chain[0])
            chain = chain[2]
        names.update(dict.fromkeys(reversed(found)))

    @functools.cache
    def by_name() -> dict[str, tuple[list[int], list[Records]]]:
        visits: dict[str, tuple[list[int], list[Records]]] = {name: ([], []) for name in names}
        for particle, chain in enumerate(chains):
            for link in in_order(chain):
                particles, links = visits[link[0]]
                particles.append(particle)
                links.append(link)
        return visits

    def site(name: str) -> Visits:
        particles, links = by_name()[name]
        counts = np.bincount(particles, minlength=len(chains))
        origins = np.fromiter(map(id, links), np.int64, len(links))
        return Visits([link[1] for link in links if link], counts, name in repeating, origins)

    return {name: functools.partial(site, name) for name in names}
