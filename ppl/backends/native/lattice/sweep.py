"""The sweep of `ppl.kernels.sweep` on a lattice, where no particle waits and one step is enough to
weigh a past. The rules and the resamplers are the same functions."""

from ppl.backends.native.lattice.levels import (
    Lattice,
    backward_weights,
    exponentiate,
    grow,
    log_weights,
    parents,
    path,
    take,
    weigh_pasts,
)
from ppl.kernels.chooser import below
from ppl.kernels.run import ACCEPTED, TRIED
from ppl.kernels.sweep import ANCESTOR, COUPLED, GIBBS, MULTINOMIAL, move_index, resample
from ppl.kernels.table import Memory

_SAME, _DIFFERENT = 1, 2
"""What has been seen of a step's potential after different pasts. They are or-ed together."""


def sweeps(lattice: Lattice, count: int, tally: Memory) -> None:
    """Make each of paths 1 to `count` from the one before."""
    for index in range(count):
        steps = forward(lattice, path(lattice, index))
        backward(lattice, steps, path(lattice, index + 1), tally)


def _note(lattice: Lattice, same_potential: bool) -> None:
    lattice.seen[0] |= _SAME if same_potential else _DIFFERENT


def _may_keep_parents(lattice: Lattice) -> bool:
    """With independent draws and Gibbs moves back, the reference's ancestor reaches the output only
    through its potential. Keeping it is valid in any case, and is the same kernel if that is the
    same after every past."""
    all_gibbs = lattice.together == lattice.apart == GIBBS
    return all_gibbs and lattice.scheme == MULTINOMIAL and lattice.seen[0] == _SAME


def forward(lattice: Lattice, reference: Memory) -> int:
    """Gives the number of steps."""
    chooser, size, weights = lattice.chooser, lattice.size, lattice.new
    looks_back = not lattice.forward == lattice.together == lattice.apart == ANCESTOR
    draws_parent = looks_back and not _may_keep_parents(lattice)
    step, slot = 0, below(chooser, size)
    while True:
        lattice.slots[step] = slot
        if not grow(lattice, step, slot, reference):
            return step + 1
        step, parent = step + 1, slot
        if draws_parent:
            logs = backward_weights(lattice, step)
            _note(lattice, weigh_pasts(lattice, step, reference, slot, logs))
            if lattice.forward != ANCESTOR:
                exponentiate(lattice, logs, slot, weights)
                parent = move_index(None, lattice.forward, chooser, weights, weights, size, slot)
        exponentiate(lattice, log_weights(lattice, step - 1), slot, weights)
        slot = resample(
            None, lattice.scheme, chooser, weights, size, parent, parents(lattice, step)
        )


def backward(lattice: Lattice, steps: int, output: Memory, tally: Memory) -> None:
    chooser, size, new, old = lattice.chooser, lattice.size, lattice.new, lattice.old
    logs = backward_weights(lattice, 0)  # which the first step has no use for
    kept, changes = lattice.slots[steps - 1], 0
    exponentiate(lattice, log_weights(lattice, steps - 1), kept, new)
    slot = move_index(None, lattice.last, chooser, new, new, size, kept)
    for step in range(steps - 1, 0, -1):
        take(lattice, step, slot, output)
        together, ancestor = slot == kept, parents(lattice, step)[slot]
        code, kept = lattice.together if together else lattice.apart, lattice.slots[step - 1]
        changes += not together
        if code == ANCESTOR:
            slot = ancestor
            continue
        _note(lattice, weigh_pasts(lattice, step, output, ancestor, logs))
        exponentiate(lattice, logs, ancestor, new)
        if code == COUPLED:
            exponentiate(lattice, backward_weights(lattice, step), kept, old)
        slot = move_index(None, code, chooser, new, old, size, kept)
    take(lattice, 0, slot, output)
    tally[TRIED] += steps
    tally[ACCEPTED] += changes + (slot != kept)
