"""Conditional SMC as a kernel, and the moves of the sites that it leaves fixed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import attrs

from ppl.errors import ModelError, NotNative, warn
from ppl.kernels import moves
from ppl.kernels.alignment import align, has_parted
from ppl.kernels.indices import RULES, Rule
from ppl.kernels.local import checked_count, scales_of
from ppl.kernels.offspring import SCHEMES, ConditionalResampler
from ppl.kernels.parameters import HELD, NotShared, not_shared, take_from_run
from ppl.kernels.run import FIRST, SIZE, Run, unload
from ppl.kernels.state import Kernel, State
from ppl.kernels.sweep import Settings, Sweep, new_sweep, settings_for, sweep
from ppl.kernels.table import Lattice, Memory

TALLY = "conditional SMC"
_LONG_LOOK = 150  # steps
_TRIES_PER_SITE = 3


def checked_names(keyword: str, names: Any) -> tuple[str, ...]:
    listed = isinstance(names, Sequence | set | frozenset) and not isinstance(names, str)
    if not listed or not all(isinstance(name, str) for name in names):
        raise ModelError(
            f'{keyword} must be a list of the names of sites, such as ["sigma"], not {names!r}.'
        )
    return tuple(sorted(set(names)))


def unexamined(run: Run, examined: Memory) -> bool:
    """Whether the run has a site that no earlier call has seen."""
    found = False
    for position in range(run.facts[SIZE]):
        found |= not examined[run.sites[position]]
        examined[run.sites[position]] = 1
    return found


def _marked(state: State, names: tuple[str, ...]) -> Memory:
    """By site: whether it has one of these names, for the sites of this run and earlier ones."""
    marks, examined = state.own(names, lambda: (state.engine.ints(), state.engine.ints()))
    if len(names) > 0 and state.engine.run(unexamined, state.run, examined):
        for name in names:
            for site in state.sites(name):
                marks[site] = 1
    return marks


@attrs.frozen(repr=False)
class ConditionalSmc:
    particles: int
    rule: Rule
    resampling: ConditionalResampler
    fixed: tuple[str, ...]

    def _settings(self, state: State) -> Settings:
        marks = _marked(state, self.fixed)
        return state.own(
            self, lambda: settings_for(self.particles, self.rule, self.resampling, marks)
        )

    @contextmanager
    def on_lattice(self, state: State) -> Iterator[Lattice | None]:
        """The chain's lattice, if it has one. If that fails, the block ends and it is dropped."""
        settings = self._settings(state)
        held = state.own(
            settings.codes,
            lambda: [None if settings.functions else state.engine.lattice(state.run, settings)],
        )
        try:
            yield held[0]
        except NotNative:
            held[0] = None

    def move(self, state: State) -> None:
        with self.on_lattice(state) as lattice:
            if lattice:
                return lattice.move(state.tally(TALLY))
        return self._move_on_table(state)

    def on_table(self, state: State) -> Sweep:
        settings = self._settings(state)
        return state.own(settings, lambda: new_sweep(state.engine, settings))

    def _move_on_table(self, state: State) -> None:
        engine, own = state.engine, self.on_table(state)
        arguments, looked = (state.run, own, state.tally(TALLY)), own.furthest[0]
        try:
            sweep(*arguments) if own.functions else engine.run(sweep, *arguments)
            if state.adapting:
                _align(state, own)
        except NotShared:
            raise not_shared(engine, own.forest.parameters) from None
        if looked <= _LONG_LOOK < own.furthest[0]:
            _warn_of_cost()

    def __repr__(self) -> str:
        rule = next((name for name, rule in RULES.items() if rule == self.rule), self.rule)
        scheme = getattr(self.resampling, "__name__", self.resampling)
        fixed = f", fixed={list(self.fixed)}" if self.fixed else ""
        return f"conditional_smc({self.particles}, rule={rule!r}, resampling={scheme!r}{fixed})"


def _align(state: State, own: Sweep) -> None:
    """Once for each chain, after the first sweep in which it could matter."""
    tried = state.own(align, lambda: [False])
    if tried[0] or not state.engine.run(has_parted, state.table, own.forest):
        return
    tried[0] = True
    run, parameters = state.run, own.forest.parameters
    count = state.engine.run(unload, run, run.made)
    state.engine.run(take_from_run, state.table, parameters, run.made, count, HELD)
    align(state.table, run.facts[FIRST], parameters)


def _warn_of_cost() -> None:
    message = (
        f"a backward weight had to look over {_LONG_LOOK} steps ahead, so a sweep's time grows "
        "with the square of the run's length. explain(model) names the cause. If it is a "
        'parameter, use infer.particle_gibbs; rule="fm-at" needs no backward weights.'
    )
    warn(message)


def _looked_up(keyword: str, name: Any, known: Mapping[str, Any], other: str) -> Any:
    if not isinstance(name, str) or name not in known:
        raise ModelError(
            f"unknown {keyword} {name!r}. Use one of {', '.join(map(repr, known))}, or {other}."
        )
    return known[name]


def conditional_smc(
    particles: int = 32,
    *,
    rule: str | Rule = "cm-bs",
    resampling: str | ConditionalResampler = "systematic",
    fixed: Sequence[str] = (),
) -> ConditionalSmc:
    """Grow a particle filter around the current run, and choose a new run from it by the `rule`.

    The sites named in `fixed` keep their values. Every rule but "as" is reversible.
    """
    if not isinstance(rule, Rule):
        rule = _looked_up("rule", rule, RULES, "a kernels.Rule")
    if not callable(resampling):
        resampling = _looked_up("resampling", resampling, SCHEMES, "a conditional resampler")
    assert isinstance(rule, Rule) and callable(resampling)
    size = checked_count("particles", particles, 2)
    return ConditionalSmc(size, rule, resampling, checked_names("fixed", fixed))


def walk_marked(
    run: Run,
    steps: int,
    marks: Memory,
    scales: moves.Scales,
    adapting: bool,
    walks: Memory,
    redraws: Memory,
) -> None:
    """Passing over the other sites keeps the chance of picking one that the moves assume."""
    for _ in range(steps if run.facts[SIZE] else 0):
        site = moves.any_site(run)
        if marks[site]:
            moves.walk_site(run, site, scales, adapting, walks, redraws)


@attrs.frozen
class NamedWalk:
    """`random_walk`, on the sites with these names only."""

    names: tuple[str, ...]

    def move(self, state: State) -> None:
        state.engine.run(
            walk_marked,
            state.run,
            _TRIES_PER_SITE * state.length,
            _marked(state, self.names),
            scales_of(state),
            state.adapting,
            state.tally("walk"),
            state.tally("redraw"),
        )


@attrs.frozen
class WithEffort:
    """A kernel, as many times over as warm-up finds that the chain needs."""

    kernel: Kernel

    def move(self, state: State) -> None:
        effort, state.effort = state.effort, 1
        for _ in range(effort):
            self.kernel.move(state)
        state.effort = effort
