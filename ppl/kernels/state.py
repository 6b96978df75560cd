"""What a kernel is, and what it is given."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeVar, runtime_checkable

from ppl.dist.sites import as_dist
from ppl.errors import ModelError
from ppl.kernels.dictation import FREE, dictated
from ppl.kernels.run import ACCEPTED, FIRST, TRIED, Run, plan, propose, settle
from ppl.kernels.table import DONE, REUSE, Memory

A = TypeVar("A")


@runtime_checkable
class Kernel(Protocol):
    """A random move that leaves the posterior as it is. What it learns goes in `State.own`."""

    def move(self, state: "State") -> None:
        """Make one sweep."""


class State:
    """One chain: its current run, and what its kernels have learnt."""

    def __init__(self, run: Run) -> None:
        self.run, self.table, self.engine = run, run.table, run.table.engine
        self.length = 1
        """The steps in a sweep over the sites. After warm-up it is fixed."""
        self.effort = 1
        """How many times over a sweep is to make its moves. After warm-up it is fixed."""
        self.warmup_left = 0
        """Sweeps to come in which kernels may adapt, this one included."""
        self.names_sought: set[str | None] = set()
        self.names_found: set[str | None] = set()
        """Of the names that kernels have looked for, so that a misspelt one can be reported."""
        self._own: dict[int, tuple[object, Any]] = {}
        self._tallies: defaultdict[str, Memory] = defaultdict(self.engine.ints)
        self._names: dict[int, str | None] = {}

    @property
    def adapting(self) -> bool:
        return self.warmup_left > 0

    def own(self, kernel: object, make: Callable[[], A]) -> A:
        """What the kernel keeps for this chain, made on first use."""
        if id(kernel) not in self._own:
            self._own[id(kernel)] = kernel, make()
        kept: A = self._own[id(kernel)][1]
        return kept

    def tally(self, move: str) -> Memory:
        return self._tallies[move]

    def take_tallies(self) -> dict[str, tuple[int, int]]:
        """How often each move was accepted and tried, since the last call."""
        counts = {move: (t[ACCEPTED], t[TRIED]) for move, t in self._tallies.items() if t[TRIED]}
        for tally in self._tallies.values():
            tally[ACCEPTED] = tally[TRIED] = 0
        return counts

    def name_of(self, row: int) -> str | None:
        """Of the site at which a row waits."""
        site = self.table.site[row]
        if site not in self._names:
            self._names[site] = self.engine.name(row)
        return self._names[site]

    def sites(self, name: str | None = None) -> list[int]:
        """The sites that the run passes, in order: all, or those with this name."""
        found, row = [], self.run.facts[FIRST]
        while (site := self.table.site[row]) != DONE:
            if name is None or self.name_of(row) == name:
                found.append(site)
            row = self.run.following[row]
        (self.names_found if found else self.names_sought).add(name)
        return found

    def _site(self, site: str | int) -> int:
        found = self.sites(site) if isinstance(site, str) else [site] * bool(self.run.holder[site])
        if len(found) != 1:
            raise ModelError(
                f"the current run samples {site!r} {len(found)} times, not once. "
                "Check the name, or pass one of state.sites(name)."
            )
        return found[0]

    def __getitem__(self, site: str | int) -> Any:
        """The current value at a site, given by its name or as one of `sites()`."""
        row = self.run.holder[self._site(site)]
        return self.engine.value(row, self.run.following[row])

    def draw(self, dist: Any) -> Any:
        """A kernel's only source of randomness."""
        return self.table.chooser.draw(as_dist(dist))

    def log_density(self, dist: Any, value: Any) -> Any:
        """For `log_ratio`. Under an exact check it is exact, and can be added and subtracted."""
        return self.table.chooser.log_density(as_dist(dist), value)

    def propose(
        self, values: Mapping[Any, Any], log_ratio: Any = 0.0, move: str = "proposal"
    ) -> bool:
        """Set these sites, keep the others, and accept or reject. Gives whether it accepted.

        `log_ratio` is log q(old values | new) - log q(new values | old).
        """
        return settle(self.run, self.weigh(values) + log_ratio, self.tally(move))

    def weigh(self, values: Mapping[Any, Any]) -> Any:
        """`ppl.kernels.run.propose`, for given values. `settle` must follow."""
        run, by_site = self.run, {self._site(site): value for site, value in values.items()}
        if not by_site:
            raise ModelError("a proposal must give a value to at least one site.")
        for site in by_site:
            plan(run, site, REUSE, 0)
        start = run.holder[next(iter(by_site))] if len(by_site) == 1 else run.facts[FIRST]
        sites = self.table.site
        table = dictated(self.table, lambda source, _: by_site.get(sites[source], FREE))
        return propose(run._replace(table=table), start, 0)


def require_kernel(kernel: object, user: str) -> None:
    if isinstance(kernel, type) or not isinstance(kernel, Kernel):
        remedy = "Call it first." if callable(kernel) else "Give it a method move(self, state)."
        raise ModelError(f"{user} needs a kernel, and {kernel!r} is not one. {remedy}")
