"""The lattice's sweep in rational arithmetic, and its machine code against those chances."""

import itertools
import warnings
from collections import Counter, defaultdict
from fractions import Fraction as F
from types import SimpleNamespace

import pytest
from scipy.stats import chi2

from ppl import InferenceWarning, check, infer, kernels, model, sample, score
from ppl.backends.native.lattice import sweep
from ppl.dist import Categorical
from ppl.kernels import offspring
from ppl.kernels.indices import RULES
from ppl.kernels.sweep import settings_for
from tests.csmc.small_models import FIRST, INITIAL, MOVES, POTENTIALS
from tests.csmc.test_sweep_exactly import REVERSIBLE, STAYING, assert_staying, density, law, paths

OF_THE_STATE_ALONE = ((1, 3), (1, 3))


@model
def chain(steps, potentials):
    x = yield from sample(Categorical(INITIAL), "x")
    yield from score(FIRST[x])
    for _ in range(1, steps):
        before = x
        x = yield from sample(Categorical(MOVES[before]), "x")
        yield from score(potentials[before][x])


def grow(lattice, step, slot, reference):
    pasts = [lattice.states[step - 1][p] if step else None for p in lattice.parents[step]]
    lattice.states[step] = states = [
        reference[step]
        if child == slot
        else lattice.chooser.branch(MOVES[past] if step else INITIAL)
        for child, past in enumerate(pasts)
    ]
    lattice.weights[step] = [
        F(lattice.potentials[past][x] if step else FIRST[x]) for past, x in zip(pasts, states)
    ]
    return step + 1 < len(reference)


def weigh_pasts(lattice, step, future, witness, out):
    pasts, x = lattice.states[step - 1], future[step]
    potentials = [lattice.potentials[past][x] for past in pasts]
    out[:] = (w * MOVES[p][x] * g for w, p, g in zip(lattice.weights[step - 1], pasts, potentials))
    assert out[witness]
    return len(set(potentials)) == 1


@pytest.fixture
def matrix_of(monkeypatch):
    """The sweep's own code, on levels that hold linear weights as Fractions."""
    levels = {
        "grow": grow,
        "weigh_pasts": weigh_pasts,
        "log_weights": lambda lattice, step: lattice.weights[step],
        "backward_weights": lambda lattice, step: lattice.backward[step],
        "parents": lambda lattice, step: lattice.parents[step],
        "path": lambda lattice, index: lattice.paths[index],
        "take": lambda lattice, t, slot, out: out.__setitem__(t, lattice.states[t][slot]),
        "exponentiate": lambda lattice, given, anchor, out: out.__setitem__(slice(None), given),
    }
    for name, function in levels.items():
        monkeypatch.setattr(sweep, name, function)

    def matrix(steps, size, rule, scheme, potentials=POTENTIALS, seen=0):
        rule = RULES.get(rule, rule)
        codes = settings_for(size, rule, offspring.SCHEMES[scheme], None).codes

        def swept(chooser, path):
            lattice = SimpleNamespace(
                **dict(zip((*rule._fields, "scheme"), codes)),
                **{name: defaultdict(lambda: [0] * size) for name in ("parents", "backward")},
                **{"slots": {}, "states": {}, "weights": {}, "new": [], "old": []},
                chooser=chooser,
                size=size,
                potentials=potentials,
                seen=[seen],
                paths=[path, [None] * steps],
            )
            sweep.sweeps(lattice, 1, [0, 0])
            return tuple(lattice.paths[1])

        return {path: law(lambda c, path=path: swept(c, path)) for path in paths(steps)}

    return matrix


def is_invariant(matrix):
    return all(
        sum(density(old) * row.get(new, 0) for old, row in matrix.items()) == density(new)
        for new in matrix
    )


@pytest.mark.parametrize("scheme", offspring.SCHEMES)
@pytest.mark.parametrize("rule", RULES)
def test_it_is_the_same_kernel_as_the_tables(matrix_of, rule, scheme):
    kernel = kernels.conditional_smc(2, rule=rule, resampling=scheme)
    assert matrix_of(2, 2, rule, scheme) == check.transition_matrix(kernel, chain(2, POTENTIALS))


@pytest.mark.parametrize(
    ("steps", "particles", "scheme", "rule"),
    [(3, 2, "stratified", "cm-bs"), (2, 3, "systematic", "m-bs")],
)
def test_the_chance_of_returning_the_same_path(matrix_of, steps, particles, scheme, rule):
    billionths = STAYING[steps, particles, scheme][REVERSIBLE.index(rule)]
    assert_staying(matrix_of(steps, particles, rule, scheme), steps, billionths)


@pytest.mark.parametrize("scheme", offspring.SCHEMES)
@pytest.mark.parametrize("rule", RULES)
def test_the_forward_draw_is_skipped_only_where_that_is_harmless(matrix_of, rule, scheme):
    options = 2, 2, rule, scheme
    skipping = matrix_of(*options, OF_THE_STATE_ALONE, sweep._SAME)
    assert skipping == matrix_of(*options, OF_THE_STATE_ALONE)
    assert is_invariant(matrix_of(*options, seen=sweep._SAME))  # even if what it saw misled it


def test_skipping_it_under_another_rule_is_caught(matrix_of):
    assert not is_invariant(matrix_of(2, 2, RULES["cm-bs"]._replace(forward=None), "multinomial"))


def misfit(matrix, m, particles, rule, scheme):
    """The chance of moves so far from the matrix's, by Pearson's test."""
    with warnings.catch_warnings(action="ignore", category=InferenceWarning):
        options = {"draws": 40_000, "chains": 1, "seed": 1, "backend": "native"}
        post = infer.csmc(m, particles, rule=rule, resampling=scheme, **options)
    runs = list(map(tuple, post["x"].tolist()))
    moves, visits = Counter(itertools.pairwise(runs)), Counter(runs[:-1])
    expected = {(a, b): visits[a] * float(p) for a, row in matrix.items() for b, p in row.items()}
    assert moves.keys() <= expected.keys()
    statistic = sum((moves[move] - count) ** 2 / count for move, count in expected.items())
    return chi2.sf(statistic, len(expected) - len(matrix))


@pytest.mark.usefixtures("only_lattices")
@pytest.mark.parametrize("potentials", [POTENTIALS, OF_THE_STATE_ALONE], ids=["pair", "state"])
@pytest.mark.parametrize("scheme", offspring.SCHEMES)
def test_machine_code_moves_with_those_chances(matrix_of, monkeypatch, scheme, potentials):
    matrices = {rule: matrix_of(2, 2, rule, scheme, potentials) for rule in RULES}
    monkeypatch.undo()
    m = chain(2, potentials)
    for rule, matrix in matrices.items():
        assert misfit(matrix, m, 2, rule, scheme) > 1e-4
    assert misfit(matrices["m-bs"], m, 2, "cm-bs", scheme) < 1e-9
