"""Kernels that change a site or a few, and the one that changes them all."""

import math
from collections.abc import Callable
from typing import Any

import attrs

from ppl.errors import ModelError
from ppl.kernels import moves
from ppl.kernels.chooser import below, log
from ppl.kernels.run import END, MADE, START, propose, settle
from ppl.kernels.state import Kernel, State

_SITES_PER_BLOCK_MOVE = 10


def checked_count(name: str, count: Any, least: int = 1) -> int:
    if isinstance(count, bool) or not hasattr(count, "__index__") or count < least:
        raise ModelError(f"{name} must be a whole number, {least} or more, not {count!r}.")
    return int(count)


@attrs.frozen
class SingleSite:
    steps: int | None

    def move(self, state: State) -> None:
        steps = self.steps or state.length * state.effort
        state.engine.run(moves.redraw_sites, state.run, steps, 1, 1, state.tally("redraw"))


@attrs.frozen
class NamedSite:
    name: str | None
    proposal: Callable[[Any], Any] | None
    steps: int | None

    def move(self, state: State) -> None:
        for _ in range(self.steps or (1 if self.name else state.length)):
            if sites := state.sites(self.name):
                self._step(state, sites)

    def _step(self, state: State, sites: list[int]) -> None:
        run, chooser = state.run, state.table.chooser
        site = sites[below(chooser, len(sites))]
        if self.proposal is None:
            log_ratio = propose(run, run.holder[site], 1)
        else:
            old = state[site]
            new = state.draw(forward := self.proposal(old))
            log_ratio = state.weigh({site: new})
            if log_ratio > -math.inf:  # the reverse proposal may not exist otherwise
                back = state.log_density(self.proposal(new), old)
                log_ratio = log_ratio + back - state.log_density(forward, new)
        if log_ratio > -math.inf:
            log_ratio += log(chooser, len(sites)) - log(chooser, len(sites) + self._gained(state))
        settle(run, log_ratio, state.tally(self.name or "proposal"))

    def _gained(self, state: State) -> int:
        """How many more sites of this name the proposed run has."""
        run, old = state.run, [state.run.facts[START]]
        while old[-1] != run.facts[END]:
            old.append(run.following[old[-1]])
        new = [run.made[index] for index in range(run.facts[MADE] - 1)]
        counts = [
            sum(self.name in (None, state.name_of(row)) for row in rows)
            for rows in (new, old[1:-1])
        ]
        return counts[0] - counts[1]


def single_site(
    name: str | None = None,
    *,
    proposal: Callable[[Any], Any] | None = None,
    steps: int | None = None,
) -> Kernel:
    """Pick a site uniformly, among those called `name` if it is given, and propose a new value.

    The value comes from `proposal(current value)`, or else from the site's own proposal or prior.
    A sweep has `steps` steps: by default one with a name, and otherwise one for each site.
    """
    if not (name is None or isinstance(name, str)):
        raise ModelError(f"single_site takes a site's name, not {name!r}.")
    if not (proposal is None or callable(proposal)):
        raise ModelError(
            f"a proposal is a function from the current value to a distribution, not {proposal!r}. "
            "Write, for example, lambda x: Normal(x, 0.5)."
        )
    steps = None if steps is None else checked_count("steps", steps)
    plain = name is None and proposal is None
    return SingleSite(steps) if plain else NamedSite(name, proposal, steps)


@attrs.frozen
class RandomWalk:
    def move(self, state: State) -> None:
        state.engine.run(
            moves.walk_sites,
            state.run,
            state.length * state.effort,
            scales_of(state),
            state.adapting,
            state.tally("walk"),
            state.tally("redraw"),
        )


def scales_of(state: State) -> moves.Scales:
    engine = state.engine
    return state.own(
        RandomWalk, lambda: moves.Scales(engine.ints(), engine.floats(), engine.ints())
    )


def random_walk() -> Kernel:
    """As `single_site()`, but continuous sites and counts mostly take steps tuned in warm-up."""
    return RandomWalk()


@attrs.frozen
class Blocks:
    longest: int

    def move(self, state: State) -> None:
        steps = 1 + state.length * state.effort // _SITES_PER_BLOCK_MOVE
        state.engine.run(
            moves.redraw_sites, state.run, steps, 2, self.longest, state.tally("block")
        )


def blocks(longest: int = 4) -> Kernel:
    """Redraw from 2 to `longest` choices in a row, to pass constraints that tie them together."""
    return Blocks(checked_count("longest", longest, 2))


@attrs.frozen
class Pairs:
    def move(self, state: State) -> None:
        state.engine.run(moves.redraw_pairs, state.run, state.effort, state.tally("pair"))


def pairs() -> Kernel:
    """Redraw two sites at once, to pass a constraint that ties distant choices together."""
    return Pairs()


@attrs.frozen
class WholeRun:
    def move(self, state: State) -> None:
        steps = 1 + state.effort // 2
        state.engine.run(moves.redraw_all, state.run, steps, state.tally("whole run"))


def whole_run() -> Kernel:
    """Propose an independent run, which no constraint can trap."""
    return WholeRun()
