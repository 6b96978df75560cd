"""Generated programs mean the same to plain Python and to every back end.

PPL_EXAMPLES sets the number of programs for each test, PPL_SEED their seed, and PPL_BACKENDS the
back ends that run the numeric profile, separated by commas.
"""

import math
import os
import re
import traceback

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, reject, seed, settings

from ppl import infer
from ppl.errors import NotNative
from ppl.lang.prepared import Prepared
from ppl.stack import Enum
from ppl.stack.interpret import Interpreter
from tests.generated.grammar import PROFILES
from tests.generated.programs import load, programs
from tests.lang import oracle
from tests.lang.agreement import at_every_score, by_repr

NUMERIC_BACKENDS = os.environ.get("PPL_BACKENDS", "python,native").split(",")
PARTICLES = 8


def for_programs(profile, check, exact=False):
    @seed(int(os.environ.get("PPL_SEED", 0)))
    @settings(
        max_examples=int(os.environ.get("PPL_EXAMPLES", 30)),
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(programs(PROFILES[profile]).map(Source))
    def run(source):
        if exact:
            source = re.sub(r"0\.\d+", r"Fraction(\g<0>)", source)
        note(source)
        try:
            with np.errstate(all="ignore"):
                check(load(source))
        except (NotNative, oracle.TooManyRuns):
            reject()

    run()


class Source(str):
    def __repr__(self):
        return "the program below"


def attempt(m, run):
    """What `run` returns and None, or None and its failure."""
    try:
        return run(), None
    except NotNative:
        raise
    except Exception as error:
        note("".join(traceback.format_exception(error, limit=-3)))
        return None, oracle.failure(error, m)


def assert_same(found, expected, tolerance):
    if isinstance(expected, np.ndarray):
        found, expected = np.asarray(found).tolist(), expected.tolist()
    if isinstance(expected, list | tuple):
        assert isinstance(found, type(expected)) and len(found) == len(expected)
        for pair in zip(found, expected):
            assert_same(*pair, tolerance)
    elif not tolerance:
        assert repr(found) == repr(expected)
    else:
        assert found == pytest.approx(expected, rel=tolerance, abs=tolerance, nan_ok=True)


def tolerance_of(backend):
    return 0 if backend in ("auto", "python", "replay") else 1e-7


def visits(post, name):
    return [np.ma.compressed(row).astype(float) for row in post[name]]


@pytest.mark.parametrize("profile", ["discrete", "unlowered"])
def test_discrete_programs_have_exactly_the_generators_meaning(profile):
    def check(m):
        failures = set()
        expected = oracle.enumerated(m, 150, failures)
        for replay in (False, True):
            interpreter = Interpreter(Prepared(m), Enum(), replay, profile == "unlowered")
            found, failure = attempt(m, lambda: by_repr(interpreter))  # noqa: B023
            assert failure in failures if failures else (failure, found) == (None, expected)

    for_programs(profile, check, exact=True)


@pytest.mark.parametrize(
    ("profile", "backend"),
    [("continuous", "replay"), ("continuous", "python")]
    + [("numeric", backend) for backend in NUMERIC_BACKENDS],
)
def test_importance_makes_the_generators_draws_and_weights(profile, backend):
    def check(m):
        failures, tolerance = set(), tolerance_of(backend)
        runs = oracle.drawn(m, PARTICLES, 1, failures)
        post, failure = attempt(m, lambda: infer.importance(m, PARTICLES, seed=1, backend=backend))
        assert failure in (failures or {None})
        if failures:
            return
        log_weights = np.array([draw.log_weight for _, draw in runs]) - math.log(PARTICLES)
        assert post.log_evidence == pytest.approx(np.logaddexp.reduce(log_weights), abs=1e-7)
        if runs:
            assert post.weights == pytest.approx(np.exp(log_weights - post.log_evidence))
            assert_same(list(post.values), [value for value, _ in runs], tolerance)
        for name in {name for _, draw in runs for name in draw.sites}:
            expected = [np.array(draw.sites[name], float) for _, draw in runs]
            assert_same(visits(post, name), expected, tolerance)

    for_programs(profile, check)


def assert_agree(m, run, backend, reference):
    expected, expected_failure = attempt(m, lambda: run(reference))
    post, failure = attempt(m, lambda: run(backend))
    tolerance = tolerance_of(backend)
    # Particles that run side by side may meet their errors in another order.
    assert bool(failure) == bool(expected_failure) if tolerance else failure == expected_failure
    if not failure:
        assert_same(post.log_evidence, expected.log_evidence, tolerance)
        if expected.log_evidence > -math.inf:
            assert_same(post.weights, expected.weights, tolerance)
            assert_same(list(post.values), list(expected.values), tolerance)


@pytest.mark.parametrize(
    ("profile", "backend"),
    [("discrete", "python"), ("continuous", "python"), ("unlowered", "auto")]
    + [("numeric", backend) for backend in NUMERIC_BACKENDS],
)
def test_resampling_at_every_score_agrees_with_replay(profile, backend):
    def check(m):
        def run(backend):
            return infer.run(at_every_score(PARTICLES), m, seed=1, backend=backend)

        assert_agree(m, run, backend, "replay")

    for_programs(profile, check)


@pytest.mark.parametrize("backend", [name for name in NUMERIC_BACKENDS if name != "replay"])
def test_aligned_smc_agrees_with_the_python_back_end(backend):
    def check(m):
        def run(backend):
            return infer.smc(m, PARTICLES, ess_threshold=0.9, seed=1, backend=backend)

        assert_agree(m, run, backend, "python")

    for_programs("numeric", check)
