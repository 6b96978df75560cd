"""Exact checks of a Markov kernel, by running its own code down every branch."""

from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from ppl.backends.attempts import Backend
from ppl.backends.tables.jobs import with_exact_tables
from ppl.check.tables import require_equal
from ppl.dist.finite import lookup_key
from ppl.errors import ModelError
from ppl.kernels import Kernel, State
from ppl.kernels.exact import ExactChooser, exp_of, outcomes
from ppl.kernels.run import empty_run, load, unload
from ppl.kernels.state import require_kernel
from ppl.kernels.table import DONE, PRIOR, Table, begin, is_alive, new_row, step
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.measure import Mass

Choices: TypeAlias = tuple[Any, ...]
"""A run, as the values that it sampled, in order."""
Matrix: TypeAlias = dict[Choices, dict[Choices, Fraction]]


class _Move(NamedTuple):
    before: Choices
    likelihood: Fraction
    after: Choices


def transition_matrix(kernel: Kernel, m: Model[Any, Any], *, backend: Backend = "auto") -> Matrix:
    """`matrix[old][new]` is the chance that one move takes a run of positive weight to another."""
    return _explored(kernel, m, backend)[1]


def invariant(kernel: Kernel, m: Model[Any, Any], *, backend: Backend = "auto") -> None:
    """Raise `MeaningError` unless a move from the posterior gives exactly the posterior."""
    weights, matrix = _explored(kernel, m, backend)
    moved = [(new, weights[old] * p) for old, row in matrix.items() for new, p in row.items()]
    claim = f"{kernel!r} changes the weights of the runs of {m!r}"
    require_equal(claim, _mass(list(weights.items())), _mass(moved))


def reversible(kernel: Kernel, m: Model[Any, Any], *, backend: Backend = "auto") -> None:
    """Raise `MeaningError` unless as much weight moves each way between any two runs."""
    weights, matrix = _explored(kernel, m, backend)
    flows = [
        ((old, new), weights[old] * p) for old, row in matrix.items() for new, p in row.items()
    ]
    claim = f"{kernel!r} moves unequal weights each way between runs of {m!r}"
    require_equal(claim, _mass([(pair[::-1], flow) for pair, flow in flows]), _mass(flows))


def _mass(entries: list[tuple[Any, Fraction]]) -> Mass[Any]:
    totals: defaultdict[Any, Fraction] = defaultdict(Fraction)
    for value, weight in entries:
        totals[value] += weight
    return Mass(totals)


def _explored(
    kernel: Kernel, m: Model[Any, Any], backend: Backend
) -> tuple[dict[Choices, Fraction], Matrix]:
    require_kernel(kernel, "an exact check")
    if backend not in ("auto", "python", "replay"):
        raise ModelError(f'an exact check runs on "auto", "python" or "replay", not {backend!r}.')

    def job(new_table: Callable[[ExactChooser], Table]) -> list[tuple[_Move | None, Fraction]]:
        return list(outcomes(lambda chooser: _move(kernel, new_table(chooser))))

    flows: defaultdict[Choices, defaultdict[Choices, Fraction]] = defaultdict(
        lambda: defaultdict(Fraction)
    )
    for move, chance in with_exact_tables(job, Prepared(m), backend):
        if move:
            flows[move.before][move.after] += chance * move.likelihood
    if not flows:
        raise ModelError(f"no run of {m!r} has any weight, so there is nothing to check.")
    weights = {old: sum(row.values(), Fraction(0)) for old, row in flows.items()}
    return weights, {
        old: {new: flow / weights[old] for new, flow in row.items()} for old, row in flows.items()
    }


def _move(kernel: Kernel, table: Table) -> _Move | None:
    """Draw a run from the prior, and move it if it has any weight."""
    rows = [new_row(table)]
    begin(table, rows[0], False)
    while table.site[rows[-1]] != DONE:
        rows.append(new_row(table))
        step(table, rows[-2], rows[-1], PRIOR, 0)
    if not is_alive(table, rows[-1]):
        return None
    likelihood = exp_of(sum(table.log_score[row] for row in rows))
    state = State(empty_run(table))
    load(state.run, rows, len(rows))
    before = _choices(state)
    kernel.move(state)
    return _Move(before, likelihood, _choices(state))


def _choices(state: State) -> Choices:
    rows: dict[int, int] = {}
    count = unload(state.run, rows)
    return tuple(lookup_key(state.engine.value(rows[i - 1], rows[i])) for i in range(1, count))
