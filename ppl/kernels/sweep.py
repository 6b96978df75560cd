"""One sweep of conditional SMC: a filter that keeps a reference run, then a pass back.

The method is from A. Corenflos, "Metropolized backward sampling for conditional sequential Monte
Carlo". The reference's ancestor is drawn afresh, so a score may depend on earlier states.
"""

from typing import Any, NamedTuple

from ppl.kernels.chooser import Chooser, below
from ppl.kernels.forest import (
    Forest,
    book,
    branch,
    ends_step,
    exponentiate,
    find_group,
    grow,
    level_out,
    new_forest,
    plant,
    weigh_all,
    weigh_group,
)
from ppl.kernels.futures import Futures, attach, follow, new_futures, push
from ppl.kernels.indices import Rule, coupled, forced, gibbs
from ppl.kernels.offspring import (
    NOBODY,
    ConditionalResampler,
    multinomial,
    stratified,
    systematic,
)
from ppl.kernels.parameters import HELD, memories, new_parameters, own_row, take_from_run
from ppl.kernels.run import ACCEPTED, TRIED, WORK, Run, load, unload
from ppl.kernels.table import REUSE, Engine, Memory, Table, free_row, step

_BUILT_IN: tuple[Any, ...] = (None, gibbs, forced, coupled, multinomial, stratified, systematic)
ANCESTOR, GIBBS, FORCED, COUPLED, MULTINOMIAL, STRATIFIED, SYSTEMATIC = range(7)
_NO_LIMIT = 2**62


class Settings(NamedTuple):
    size: int
    codes: tuple[int, ...]
    """The rule's kernels and the resampler, as positions among `functions`."""
    functions: tuple[Any, ...] | None
    """None if all are built in."""
    fixed: Memory
    """Marks the sites that keep their values."""


def settings_for(size: int, rule: Rule, scheme: ConditionalResampler, fixed: Memory) -> Settings:
    functions = (*_BUILT_IN, *(f for f in (*rule, scheme) if f not in _BUILT_IN))
    codes = tuple(map(functions.index, (*rule, scheme)))
    return Settings(size, codes, None if functions == _BUILT_IN else functions, fixed)


class Sweep(NamedTuple):
    # Compiled code cannot hold functions, so these five are positions in a tuple of them.
    forward: int
    last: int
    together: int
    apart: int
    scheme: int
    functions: tuple[Any, ...] | None
    """Unless it is None, the sweep must be called from CPython."""
    forest: Forest
    reference: Futures
    output: Futures
    # By round.
    place: Memory
    """The reference's in the group, or NOBODY if it waited."""
    markov: Memory
    """Whether its backward weights needed no more than the next step."""
    backward: Memory
    """By level plus place: those weights."""
    new: Memory
    old: Memory
    furthest: Memory
    """Entry 0: the most steps that a backward weight has needed."""


def new_sweep(engine: Engine, settings: Settings) -> Sweep:
    forward, last, together, apart, code = settings.codes
    output = new_futures(engine, 1)
    return Sweep(
        *(forward, last, together, apart, code),
        functions=settings.functions,
        forest=new_forest(engine, settings.size, new_parameters(engine, 1, settings.fixed)),
        reference=output._replace(rows=engine.ints(), height=engine.ints(), site=engine.ints()),
        output=output,
        **memories(engine, Sweep._fields[-6:], "backward", "new", "old"),
    )


def sweep(run: Run, state: Sweep, tally: Memory) -> None:
    """The tally counts steps, and those that took another particle than the reference's."""
    table, rows, output = run.table, run.made, state.output
    count = unload(run, rows)
    rounds, slot = forward(table, state, rows, count)
    backward(table, state, rounds, slot, tally)
    for index in range(1, count):
        free_row(table, rows[index])
    length = output.height[0]
    for height in range(length):
        rows[length - height], output.rows[height] = output.rows[height], 0
    load(run, rows, length + 1)
    run.facts[WORK] += length * state.forest.size


def move_index(
    functions: Any, code: int, chooser: Chooser, new: Memory, old: Memory, count: int, index: int
) -> int:
    if functions is not None:
        return int(functions[code](chooser, new, old, count, index))
    if code == GIBBS:
        return gibbs(chooser, new, old, count, index)
    if code == FORCED:
        return forced(chooser, new, old, count, index)
    return coupled(chooser, new, old, count, index)


def resample(
    functions: Any,
    code: int,
    chooser: Chooser,
    weights: Memory,
    count: int,
    parent: int,
    ancestors: Memory,
) -> int:
    if functions is not None and parent != NOBODY:
        return int(functions[code](chooser, weights, count, parent, ancestors))
    if code == MULTINOMIAL:
        return multinomial(chooser, weights, count, parent, ancestors)
    if code == STRATIFIED:
        return stratified(chooser, weights, count, parent, ancestors)
    return systematic(chooser, weights, count, parent, ancestors)


def _weigh_pasts(table: Table, state: Sweep, future: Futures, level: int, count: int) -> bool:
    """Put the group's backward weights in `new`. True if they needed only the next step."""
    forest = state.forest
    for place in range(count):
        node = level + forest.group[place]
        future.start[place], future.log_weight[place] = forest.last[node], forest.log_weight[node]
    furthest = follow(table, future, count, _NO_LIMIT)
    state.furthest[0] = max(state.furthest[0], furthest + 1)
    for place in range(count):
        state.new[place] = future.log_weight[place]
    exponentiate(table, state.new, count)
    return furthest == 0


def forward(table: Table, state: Sweep, rows: Memory, length: int) -> tuple[int, int]:
    """Grow the forest around the reference. Gives the number of rounds, and its last slot."""
    forest, chooser, size = state.forest, table.chooser, state.forest.size
    take_from_run(table, forest.parameters, rows, length, HELD)
    state.reference.height[0] = length - 1
    for index in range(1, length):
        state.reference.rows[length - 1 - index] = rows[index]
    plant(table, forest, 0, rows[0])
    rounds, slot = 0, below(chooser, size)
    while True:
        old, new = rounds * size, (rounds + 1) * size
        count = find_group(table, forest, old)
        if not count:
            return rounds, slot
        place = NOBODY
        for index in range(count):
            forest.ancestors[index] = index
            if forest.group[index] == slot:
                place = index
        state.place[rounds] = place
        log_mean = weigh_group(table, forest, old, count)
        if rounds:
            if place != NOBODY:
                place = _choose_parent(table, state, rounds, count, place)
            place = resample(
                state.functions,
                state.scheme,
                chooser,
                forest.weights,
                count,
                place,
                forest.ancestors,
            )
        branch(table, forest, old, new, count)
        level_out(forest, new, count, log_mean)
        if place != NOBODY:
            slot, count = forest.group[place], count - 1
            _keep(table, state, new, slot, forest.sources[place])
            forest.moving[place], forest.sources[place] = (
                forest.moving[count],
                forest.sources[count],
            )
            forest.targets[place] = forest.targets[count]
        grow(table, forest, new, count, 0)
        rounds += 1


def _choose_parent(table: Table, state: Sweep, round: int, count: int, place: int) -> int:
    forest, level = state.forest, round * state.forest.size
    if state.forward == state.together == state.apart == ANCESTOR:
        return place
    state.reference.site[0] = table.site[forest.last[level + forest.group[place]]]
    state.markov[round] = _weigh_pasts(table, state, state.reference, level, count)
    for index in range(count):
        state.backward[level + index] = state.old[index] = state.new[index]
    if state.forward == ANCESTOR:
        return place
    return move_index(
        state.functions, state.forward, table.chooser, state.new, state.old, count, place
    )


def _keep(table: Table, state: Sweep, level: int, slot: int, source: int) -> None:
    """Take the reference's next step, from its new ancestor."""
    forest, reference = state.forest, state.reference
    row = forest.first[level + slot]
    while True:
        reference.height[0] -= 1
        donor = reference.rows[reference.height[0]]
        step(table, source, row, REUSE, donor)
        is_shared = forest.parameters.marked[table.site[source]]
        log_drawn = table.log_prior[donor] if is_shared else table.log_proposal[row]
        book(table, forest, level, slot, row, log_drawn)
        if ends_step(table, row):
            return
        source, row = row, own_row(table, forest.after, row)


def backward(table: Table, state: Sweep, rounds: int, kept: int, tally: Memory) -> None:
    """Choose a run from the forest, into `output`. `kept` is the reference's last slot."""
    forest, output, size = state.forest, state.output, state.forest.size
    weigh_all(table, forest, rounds * size)
    for index in range(size):
        state.old[index] = forest.weights[index]
    slot = move_index(
        state.functions, state.last, table.chooser, forest.weights, state.old, size, kept
    )
    output.height[0], same_future = 0, True
    for round in range(rounds - 1, -1, -1):
        level, node = round * size, (round + 1) * size + slot
        same_step, parent = slot == kept, forest.parent[node]
        same_future &= same_step
        count, place = find_group(table, forest, level), state.place[round]
        if place != NOBODY:
            kept = forest.group[place]
        if parent == NOBODY:
            continue
        push(table, output, 0, forest, node)
        tally[TRIED] += 1
        tally[ACCEPTED] += not same_step
        slot = parent - level
        if round and not state.together == state.apart == ANCESTOR:
            slot = _step_back(table, state, round, count, slot, same_step, same_future)
            if level + slot != parent:
                attach(table, output, 0, forest.last[level + slot])


def _step_back(
    table: Table,
    state: Sweep,
    round: int,
    count: int,
    ancestor: int,
    same_step: bool,
    same_future: bool,
) -> int:
    """A shared step counts as a shared future only if every past rejoins within it.

    That depends on the particles alone, not on which run is the reference, and reversibility needs
    no more. A test that looked at the reference's own history would break it.
    """
    level, place = round * state.forest.size, state.place[round]
    together = same_future or (same_step and state.markov[round] != 0)
    for index in range(count):
        state.new[index] = state.old[index] = state.backward[level + index]
    if not together:
        together = _weigh_pasts(table, state, state.output, level, count) and same_step
    code = state.together if together else state.apart
    if code == ANCESTOR:
        return ancestor
    if place == NOBODY:
        code = GIBBS
    place = move_index(state.functions, code, table.chooser, state.new, state.old, count, place)
    return int(state.forest.group[place])
