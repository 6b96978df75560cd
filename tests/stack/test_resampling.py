"""The resamplers, in floats, under numba, and integrated exactly."""

import math
import subprocess
import sys
import types
from fractions import Fraction as F

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppl.numerics import resampling
from ppl.numerics.integration import NotIntegrableError, ancestor_probabilities, integrate
from ppl.numerics.resampling import SCHEMES, checked_ancestors
from tests.stack.builders import quick

every_scheme = pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)
WEIGHTS = [F(1, 2), F(0), F(1, 3), F(7, 6)]
ALMOST_ONE = 1 - 2**-53


@every_scheme
@pytest.mark.parametrize("count", [1, 3, 11, 1000])
@pytest.mark.parametrize("u", [0, 0.5, ALMOST_ONE])
def test_a_particle_of_weight_zero_is_never_chosen(scheme, count, u):
    for weights in ([0.1] * 10 + [0], [0, 0.5, 0.5], [0, 0, 5e-324, 0], [1e300, 0, 1e-300, 0], [2]):
        weights = np.array(weights, dtype=float)
        ancestors = scheme(weights, np.full(count, u, dtype=float))
        assert ancestors.dtype == np.int64
        assert ancestors.shape == (count,)
        assert (weights[ancestors] > 0).all()


@every_scheme
@quick(20)
@given(st.lists(st.integers(0, 6), min_size=1, max_size=4).filter(any), st.integers(1, 3))
def test_expected_offspring_are_exactly_proportional_to_weight(scheme, weights, count):
    table = ancestor_probabilities(scheme, [F(w, 7) for w in weights], count)
    assert sum(table.values()) == 1
    for index, weight in enumerate(weights):
        offspring = sum(chance * ancestors.count(index) for ancestors, chance in table.items())
        assert offspring == F(count * weight, sum(weights))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("systematic", {(0, 1): F(1, 2), (1, 2): F(1, 2)}),
        ("stratified", dict.fromkeys([(0, 1), (0, 2), (1, 1), (1, 2)], F(1, 4))),
        ("residual", {(1, 0): F(1, 2), (1, 2): F(1, 2)}),
    ],
)
def test_each_scheme_by_hand(name, expected):
    assert ancestor_probabilities(SCHEMES[name], [F(1), F(2), F(1)], 2) == expected


def test_floats_follow_the_definitions():
    rng = np.random.default_rng(0)
    weights, u = rng.exponential(size=300) * (rng.random(300) < 0.7), rng.random(500)
    edges, strata = np.cumsum(weights) / weights.sum(), np.arange(500)
    positions = {
        "multinomial": u,
        "stratified": (strata + u) / 500,
        "systematic": (strata + u[0]) / 500,
    }
    for name, at in positions.items():
        assert (SCHEMES[name](weights, u) == (edges[:, None] <= at).sum(axis=0)).all()
    offspring = np.bincount(SCHEMES["residual"](weights, u), minlength=300)
    assert (offspring >= np.floor(500 * weights / weights.sum())).all()


@pytest.mark.parametrize("name", ["stratified", "systematic", "residual"])
def test_equal_weights_keep_every_particle(name):
    for count in range(1, 60):
        assert SCHEMES[name](np.full(count, 0.1), np.full(count, 0.3)).tolist() == [*range(count)]


def test_numba_compiles_the_same_functions_to_the_same_ancestors():
    import numba

    namespace = dict(vars(resampling))
    for name, value in vars(resampling).items():
        if isinstance(value, types.FunctionType):
            namespace[name] = numba.njit(types.FunctionType(value.__code__, namespace, name))
    rng = np.random.default_rng(0)
    cases = [
        (rng.exponential(size=1000) * (rng.random(1000) < 0.7), rng.random(700)),
        (np.array([0.1] * 10 + [0]), np.full(11, ALMOST_ONE)),
        (np.array([0, 0.5, 0.5]), np.zeros(3)),
        (np.array([1.0, 0.0]), np.full(2, 0.5)),
    ]
    for name, scheme in SCHEMES.items():
        for weights, uniforms in cases:
            assert namespace[name](weights, uniforms).tolist() == scheme(weights, uniforms).tolist()


def looping(weights, uniforms):
    count, total = len(uniforms), weights.sum()
    ancestors, index, cumulative = np.zeros(count, dtype=int), 0, 0.0
    cumulative += weights[0] / total
    for i in range(count):
        while cumulative < (i + uniforms[0]) / count:
            index += 1
            cumulative += weights[index] / total
        ancestors[i] = index
    return ancestors


def searching(weights, uniforms):
    edges = np.cumsum(weights / weights.sum())
    edges[-1] = 1.0
    return np.searchsorted(
        edges, np.arange(len(uniforms)) / len(uniforms) + uniforms / len(uniforms)
    )


def truncating(weights, uniforms):
    ends = [int(c * len(uniforms) + 1 - uniforms[0]) for c in np.cumsum(weights) / sum(weights)]
    return np.repeat(np.arange(len(weights)), np.diff([0, *ends]))


def wrapping(weights, uniforms):
    positions = (uniforms[0] + np.arange(len(uniforms)) / len(uniforms)) % 1
    return np.sort(np.searchsorted(np.cumsum(weights), positions * weights.sum(), side="right"))


@pytest.mark.parametrize(
    ("resampler", "same_as"),
    [
        (looping, "systematic"),
        (searching, "stratified"),
        (truncating, "systematic"),
        (wrapping, "systematic"),
    ],
)
def test_users_resamplers_are_integrated(resampler, same_as):
    expected = ancestor_probabilities(SCHEMES[same_as], WEIGHTS, 3)
    assert ancestor_probabilities(resampler, WEIGHTS, 3) == expected


def test_sorted_uniforms_are_integrated():
    def sorting_first(weights, uniforms):
        return resampling.multinomial(weights, np.sort(uniforms))

    def sorting_last(weights, uniforms):
        return np.sort(resampling.multinomial(weights, uniforms))

    table = ancestor_probabilities(sorting_first, WEIGHTS, 3)
    assert table == ancestor_probabilities(sorting_last, WEIGHTS, 3)
    assert table[0, 2, 3] == 6 * F(1, 4) * F(1, 6) * F(7, 12)


@pytest.mark.parametrize(
    ("event", "probability"),
    [
        (lambda u: u[0] < u[1] < u[2], F(1, 6)),
        (lambda u: u[0] < u[1] and u[1] < F(1, 2), F(1, 8)),
        (lambda u: u[0] > F(1, 3) and 1 - u[1] < 1 - u[0], F(2, 9)),
        (lambda u: u[0] < u[1] < u[2] < u[0], 0),
        (lambda u: 0.5 < u[0] < u[1] < 0.25, 0),
        (lambda u: abs(u[0] - 0.5) <= 0.1, F(1, 5)),
        (lambda u: round(2 * u[0]) == 1, F(1, 2)),
        (lambda u: math.ceil(-3 * u[0]) == int(-3 * u[0]) == -2, F(1, 3)),
        (lambda u: u[0] == u[1] or u[0] == 0.5, 0),
    ],
)
def test_volumes_by_hand(event, probability):
    outcomes = list(integrate(lambda _, u: event(u), [], 3))
    assert all(volume > 0 for _, volume in outcomes)
    assert sum(volume for holds, volume in outcomes if holds) == probability


def never_stopping(weights, uniforms):
    u = uniforms[0]
    while u < 1:
        u = 2 * u


def storing(weights, uniforms):
    np.zeros(1)[0] = uniforms[0]


@pytest.mark.parametrize(
    ("resampler", "reason"),
    [
        (lambda w, u: u[0] * u[1], "multiplies two uniforms"),
        (lambda w, u: u.sum(), "adds two uniforms"),
        (lambda w, u: 1 / u, "divides by a uniform"),
        (lambda w, u: w**0.5, "not a whole number"),
        (lambda w, u: np.log(u), "log"),
        (lambda w, u: u[0] < math.pi / 4, "rounded float"),
        (lambda w, u: u[0] < u[1] / 2, "scaled differently"),
        (storing, "to a float"),
        (never_stopping, "never stops"),
    ],
)
def test_what_cannot_be_integrated_is_refused(resampler, reason):
    with pytest.raises(NotIntegrableError, match=f"cannot be integrated exactly: .*{reason}"):
        ancestor_probabilities(resampler, WEIGHTS, 2)


@pytest.mark.parametrize(
    ("result", "fault"),
    [
        ([0], r"shape \(1,\) for 2"),
        (None, r"shape \(\) for 2"),
        ([0.0, 2.0], "type float64"),
        ([True, False], "type bool"),
        ([0, 3], "index 3 for 3"),
        ([0, -1], "index -1 for 3"),
        ([0, 1], "index 1, whose weight is zero"),
    ],
)
def test_bad_ancestors_are_refused(result, fault):
    with pytest.raises(ValueError, match=f"looping returned .*{fault}"):
        checked_ancestors(looping, result, np.array([1.0, 0.0, 1.0]), 2)


def test_importing_the_stack_and_the_checks_loads_nothing_heavy():
    heavy = "{'numba', 'scipy', 'matplotlib', 'hypothesis'}"
    code = f"import sys, ppl.stack, ppl.check; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
