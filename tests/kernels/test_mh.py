"""`infer.mh` against known answers, on every back end."""

import math
import os
import signal

import numpy as np
import pytest

from ppl import (
    InferenceWarning,
    ModelError,
    condition,
    factor,
    infer,
    kernels,
    model,
    observe,
    record,
    sample,
)
from ppl.backends.tables.jobs import with_tables
from ppl.dist import (
    IID,
    Bernoulli,
    Beta,
    Categorical,
    Choice,
    Dirichlet,
    DiscreteUniform,
    Gamma,
    HalfCauchy,
    MvNormal,
    Normal,
    Poisson,
    Truncated,
    Uniform,
)
from ppl.infer.metropolis import DEFAULT_KERNEL
from ppl.kernels import moves
from ppl.kernels.run import WORK
from ppl.kernels.start import started
from ppl.lang.prepared import Prepared

BACKENDS = ["native", "python", "replay"]
SIZES = {
    "native": {"draws": 2000, "warmup": 200},
    "python": {"draws": 300, "warmup": 100, "chains": 2},
    "replay": {"draws": 200, "warmup": 40, "chains": 2},
}
LENIENT = pytest.mark.filterwarnings("ignore:the chains have not converged")


def assert_mean(post, expected, name=None):
    error = post.sd(name) / np.sqrt(post.bulk_ess(name))
    assert np.all(np.abs(post.mean(name) - expected) <= 4.5 * error + 1e-12)


@model
def ignored_flips():
    heads = yield from sample(Bernoulli(0.5))
    for _ in range(3 if heads else 0):
        yield from sample(Bernoulli(0.5))
    return heads


@model
def changing_support():
    heads = yield from sample(Bernoulli(0.5), proposal=Bernoulli(0.9))
    return (yield from sample(DiscreteUniform(1, 3 if heads else 6)))


@model
def constrained():
    for _ in range(40):
        yield from condition((yield from sample(Bernoulli(0.5))))
    first, second = (yield from sample(Bernoulli(0.5))), (yield from sample(Bernoulli(0.5)))
    yield from condition(first == second)
    return first


@model
def accumulating():
    x, total = False, 0
    for step, reading in enumerate([True, False, True]):
        x = yield from sample(Bernoulli(0.5 if not step else 0.9 if x else 0.1))
        yield from observe(Bernoulli(0.8 if x else 0.2), reading)
        total += x
    return total


@model
def failures():
    if (yield from sample(Bernoulli(0.3))):
        return 0
    yield from factor(-0.5)
    return 1 + (yield from failures())


@model
def moving_bounds():
    high = yield from sample(Uniform(0, 1))
    yield from sample(Uniform(0, high))
    return (yield from sample(Uniform(np.zeros(2), high)))[1]


@model
def changing_measure():
    heads = yield from sample(Bernoulli(0.5))
    value = yield from sample(Poisson(2.0) if heads else Gamma(2.0, rate=2.0))
    yield from factor(-value)
    return heads


@model
def changing_size():
    size = yield from sample(DiscreteUniform(1, 3))
    shares = yield from sample(Dirichlet(np.ones(size)))
    yield from observe(Categorical(shares), 0)
    return size


@model
def swamped():
    heads = yield from sample(Bernoulli(0.5))
    yield from factor(-1e17)
    yield from observe(Bernoulli(0.9 if heads else 0.3), True)
    return heads


_RATIO, _POISSON = 0.7 * math.exp(-0.5), math.exp(2 * (math.exp(-1) - 1))
KNOWN = {
    ignored_flips: 1 / 2,
    changing_support: 11 / 4,
    accumulating: 4449 / 2045,
    failures: _RATIO / (1 - _RATIO),
    moving_bounds: 1 / 4,
    changing_measure: _POISSON / (_POISSON + 4 / 9),
    changing_size: 18 / 11,
    swamped: 3 / 4,
}


@LENIENT
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("of", KNOWN)
def test_known_means(of, backend):
    post = infer.mh(of(), seed=1, backend=backend, **SIZES[backend])
    assert post.backend == backend
    assert_mean(post, KNOWN[of])


@LENIENT
def test_the_statistical_test_fails_without_the_dimension_correction(monkeypatch):
    monkeypatch.setattr(moves, "dimension_correction", lambda run: 0.0)
    post = infer.mh(ignored_flips(), kernel=kernels.single_site(), seed=1, backend="python")
    with pytest.raises(AssertionError):
        assert_mean(post, 1 / 2)


def test_a_chain_starts_and_moves_under_hard_constraints():
    assert_mean(infer.mh(constrained(), seed=1), 1 / 2)


@model
def tiny_shapes():
    yield from record("small", (yield from sample(Gamma(0.001, rate=1.0))) < 1e-200)
    yield from record("first", (yield from sample(Dirichlet([0.001, 0.002, 0.001])))[0])
    yield from sample(IID(Beta(0.003, 0.001), 2), "each")
    return (yield from sample(Beta(0.001, 0.003)))


@pytest.mark.parametrize("backend", ["native", "python"])
@LENIENT
def test_tiny_shapes_keep_the_mass_that_rounds_to_a_bound(backend):
    post = infer.mh(tiny_shapes(), seed=1, backend=backend, **SIZES[backend])
    assert_mean(post, 1 / 4)
    assert_mean(post, 1 / 4, "first")
    assert_mean(post, 3 / 4, "each")
    assert_mean(post, 1e-200**0.001 / math.gamma(1.001), "small")


@model
def schools(effects, sds, centred):
    mu = yield from sample(Normal(0, 5), "mu")
    tau = yield from sample(HalfCauchy(5), "tau")
    for effect, sd in zip(effects, sds):
        if centred:
            theta = yield from sample(Normal(mu, tau))
        else:
            theta = mu + tau * (yield from sample(Normal(0, 1)))
        yield from record("theta", theta)
        yield from observe(Normal(theta, sd), effect)


@pytest.mark.parametrize("centred", [True, False])
def test_eight_schools(centred):
    m = schools([28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18], centred)
    post = infer.mh(m, seed=1)
    assert post.backend == "native" and post.ess > 500
    assert_mean(post, 4.396821, "mu")
    assert_mean(post, 3.597706, "tau")
    assert post.mean("theta")[0] == pytest.approx(6.211884, abs=4.5 * 5.6 / math.sqrt(post.ess))


def test_a_regression_with_correlated_coefficients():
    @model
    def regression(xs, ys):
        weights = yield from sample(Normal(np.zeros(10), 10.0))
        yield from observe(Normal(xs @ weights, 1.0), ys)
        return weights

    rng = np.random.default_rng(0)
    xs = rng.normal(size=(1000, 1)) + 0.1 * rng.normal(size=(1000, 10))
    ys = xs @ np.arange(10.0) + rng.normal(size=1000)
    covariance = np.linalg.inv(xs.T @ xs + np.eye(10) / 100)
    post = infer.mh(regression(xs, ys), seed=1)
    assert post.ess > 1000
    assert_mean(post, covariance @ xs.T @ ys)
    assert post.sd() == pytest.approx(np.sqrt(covariance.diagonal()), rel=4.5 / math.sqrt(2000))


@model
def branching_walk(steps):
    x, xs = 0.0, []
    for _ in range(steps):
        x = yield from sample(Normal(0.9 * x, 1.0))
        if (yield from sample(Bernoulli(0.3))):
            yield from observe(Normal(x + (yield from sample(Normal(0.0, 1.0))), 1.0), 0.0)
        xs.append(x)
    return xs


@pytest.mark.parametrize("backend", ["native", "python"])
def test_a_step_takes_no_longer_in_a_long_run(backend):
    def work(steps):
        table = with_tables(lambda make: make(1), Prepared(branching_walk(steps)), backend, 1)
        state = kernels.State(started(table))
        before = state.run.facts[WORK]
        kernels.single_site(steps=1000).move(state)
        return (state.run.facts[WORK] - before) / 1000

    assert work(100) < 3 and work(3000) < 3


@model
def unknown_mean(sd=1.0):
    mean = yield from sample(Normal(0.0, 1.0), "mean")
    yield from observe(Normal(mean, sd), 1.0)
    return mean


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_users_lopsided_proposal(backend):
    kernel = kernels.single_site("mean", proposal=lambda x: Normal(0.5 * x + 0.8, 1.0))
    post = infer.mh(
        unknown_mean(), 1000, warmup=10, chains=2, kernel=kernel, seed=1, backend=backend
    )
    assert_mean(post, 1 / 2)
    assert 0.3 < post.acceptance["mean"] < 0.9


class Stay:
    def move(self, state):
        pass


@model
def many_kinds():
    yield from sample(Choice(["a", "b", "c"]), "word")
    yield from sample(Poisson(2.0), "count")
    yield from sample(Dirichlet([1.0, 1.0]), "shares")
    for step in range(2):
        yield from sample(Gamma(2.0, rate=1.0), "x")
        yield from sample(Bernoulli(0.01), f"flip {step}")


@LENIENT
@pytest.mark.parametrize("backend", BACKENDS)
def test_init(backend):
    def first(init):
        return infer.mh(many_kinds(), 1, warmup=0, kernel=Stay(), init=init, backend=backend)

    init = {"word": "c", "count": 40, "shares": [0.25, 0.75], "x": [3.0, 4.0], "flip 1": True}
    post = first(init)
    assert list(post["word"]) == ["c"] * 4
    for name in init.keys() - {"word"}:
        assert post[name][3] == pytest.approx(init[name])
    with pytest.raises(ModelError, match="'cuont', but the first run samples no site"):
        first({"cuont": 1})
    with pytest.raises(ModelError, match="init gives 'count' the value -1"):
        first({"count": -1})
    with pytest.raises(ModelError, match="4 values for 'count', but the first run samples only 1"):
        first({"count": [1, 2, 3, 4]})


def test_a_seed_gives_one_answer_and_chains_differ():
    first, second = (infer.mh(unknown_mean(), 200, warmup=100, seed=1) for _ in range(2))
    assert np.array_equal(first.values, second.values)
    assert len(set(first.values[::200])) == 4


def test_sites_that_have_not_converged_are_named():
    @model
    def two_modes():
        yield from sample(Normal(0.0, 1.0), "easy")
        x = yield from sample(Normal(0.0, 100.0), "hard")
        yield from observe(Normal(abs(x), 1e-4), 50.0)

    with pytest.warns(InferenceWarning, match="not converged for hard,") as warned:
        infer.mh(two_modes(), chains=8, seed=1)
    assert warned[0].filename == __file__


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_model_with_no_possible_run_raises(backend, monkeypatch):
    @model
    def impossible():
        yield from observe(Uniform(0, (yield from sample(Uniform(0, 1)))), 2.0)

    monkeypatch.setattr("ppl.kernels.start._POPULATIONS", (1, 100))
    with pytest.raises(ModelError, match="no run of positive weight") as raised:
        infer.mh(impossible(), backend=backend)
    assert "observe" in raised.value.line.text


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_error_in_the_model_names_its_line(backend):
    @model
    def faulty():
        x = yield from sample(Normal(2.0, 1.0))
        yield from observe(Normal(0.0, x), 1.0)

    with pytest.raises(ModelError, match="sd must be") as raised:
        infer.mh(faulty(), seed=1, backend=backend)
    assert "observe" in raised.value.line.text


@LENIENT
@pytest.mark.parametrize("backend", BACKENDS)
def test_overflows_in_a_vague_prior_are_rejected_and_reported(backend):
    @model
    def vague():
        rate = math.exp((yield from sample(Normal(0.0, 400.0))))
        yield from observe(Poisson(rate), 5)
        return rate

    with pytest.warns(InferenceWarning, match=r"overflowed.*test_mh.py:\d+ \(math range"):
        post = infer.mh(vague(), seed=1, backend=backend, **SIZES["python"])
    assert_mean(post, 5.0)


@LENIENT
@pytest.mark.parametrize("backend", ["native", "python"])
def test_a_difference_that_a_long_step_rounds_away_is_only_rejected(backend):
    @model
    def rates():
        slow = yield from sample(Gamma(1, rate=1))
        fast = slow + (yield from sample(Gamma(1, rate=1)))
        yield from sample(Normal(0, 1 + 1 / (fast - slow)))
        return slow

    with pytest.warns(InferenceWarning, match="division by zero"):
        post = infer.mh(rates(), 600, chains=2, seed=1, backend=backend)
    assert_mean(post, 1.0)


@model
def correlation():
    r = yield from sample(Uniform(-1, 1))
    yield from observe(MvNormal([0, 0], [[1, r], [r, 1]]), [1.0, 1.1])
    yield from sample(Normal(0, 1 / math.sqrt(1 - r * r)))
    return r


@model
def ordered():
    low = 0.0
    for _ in range(4):
        low = yield from sample(Uniform(low, 1))
    return low


@model
def window():
    start = yield from sample(Normal(5, 1))
    width = yield from sample(Gamma(1, rate=1))
    yield from sample(Uniform(start, start + width))
    yield from sample(Truncated(Normal(5, 1), start, start + width))
    return width


@pytest.mark.filterwarnings("error::ppl.InferenceWarning")
@pytest.mark.parametrize("backend", ["native", "python"])
@pytest.mark.parametrize(("m", "mean"), [(correlation, 0.507), (ordered, 15 / 16), (window, 1.0)])
def test_a_long_step_to_the_very_edge_of_a_support_is_only_rejected(m, mean, backend):
    assert_mean(infer.mh(m(), 600, warmup=300, chains=2, seed=1, backend=backend), mean)


@LENIENT
@pytest.mark.parametrize("backend", ["native", "python"])
@pytest.mark.parametrize(("sweeps", "kept"), [(35, (1, 30)), (60, (1, 50)), (100, (2, 40))])
def test_ctrl_c_keeps_the_draws_so_far(sweeps, kept, backend):
    class Interrupting:
        count = 0

        def move(self, state):
            self.count += 1
            if self.count == sweeps:
                os.kill(os.getpid(), signal.SIGINT)

    kernel = kernels.cycle(Interrupting(), DEFAULT_KERNEL)
    with pytest.warns(InferenceWarning, match="interrupted"):
        post = infer.mh(unknown_mean(), 50, warmup=5, kernel=kernel, backend=backend)
    assert (post.chains, post.draws) == kept
    assert len(post["mean"]) == len(post.values) == math.prod(kept)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 0}, "draws must be a whole number"),
        ({"warmup": 1.5}, "warmup must be a whole number"),
        ({"init": [1.0]}, "init must be a dict"),
        ({"kernel": kernels.single_site}, "Call it first"),
        ({"kernel": kernels.single_site("maen"), "backend": "python"}, "'maen', but no run"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ModelError, match=message):
        infer.mh(unknown_mean(), **options)


def test_bad_kernels_are_refused():
    with pytest.raises(ModelError, match="at least one kernel"):
        kernels.cycle()
    with pytest.raises(ModelError, match="a weight of 0 or more for each"):
        kernels.mixture(kernels.single_site(), weights=[1, 2])
    with pytest.raises(ModelError, match="a function from the current value"):
        kernels.single_site("x", proposal=Normal(0, 1))
