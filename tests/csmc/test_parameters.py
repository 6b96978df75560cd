"""infer.particle_gibbs, infer.pmmh and infer.smc2, against known answers."""

import math

import numpy as np
import pytest

from ppl import InferenceWarning, ModelError, infer, kernels, model, observe, sample
from ppl.backends.native.tables.fused_bank import FusedBank
from ppl.backends.tables.jobs import with_tables
from ppl.dist import Bernoulli, Categorical, Dirichlet, LogNormal, Normal, Poisson, Uniform
from ppl.examples import nile
from ppl.kernels.conditional import NamedWalk
from ppl.kernels.start import started
from ppl.kernels.tuning import warmed_up
from ppl.lang.prepared import Prepared
from tests.csmc.small_models import sensed, with_parameter

METHODS = ["particle_gibbs", "pmmh", "smc2"]


def fitted(method, m, params, backend="native", size=None):
    size = size or (6_000 if backend == "native" else 700)
    options = {"params": params, "seed": 1, "backend": backend}
    if method == "smc2":
        return infer.smc2(m, particles=size // 2, inner_particles=4, **options)
    return getattr(infer, method)(m, particles=4, draws=size, warmup=200, chains=1, **options)


def assert_mean(post, name, truth):
    size = post.bulk_ess(name) if hasattr(post, "bulk_ess") else post.ess / 2
    assert np.all(np.abs(post.mean(name) - truth) < 4.5 * post.sd(name) / np.sqrt(size))


@model
def unknown_level(flows):
    drift = yield from sample(LogNormal(log_mean=3.5, log_sd=1.0), "drift")
    noise = yield from sample(LogNormal(log_mean=4.5, log_sd=1.0), "noise")
    x = yield from sample(Normal(1000, 200), "level")
    yield from observe(Normal(x, noise), flows[0])
    for flow in flows[1:]:
        x = yield from sample(Normal(x, drift), "level")
        yield from observe(Normal(x, noise), flow)
    return x


def kalman_likelihood(drift, noise):
    """The log likelihood and the last level, for arrays of both standard deviations."""
    mean, variance, log_likelihood = 1000.0, 200.0**2, 0.0
    for flow in nile.flows():
        spread = variance + noise**2
        log_likelihood -= ((flow - mean) ** 2 / spread + np.log(2 * np.pi * spread)) / 2
        mean = mean + variance / spread * (flow - mean)
        variance = variance * noise**2 / spread + drift**2
    return log_likelihood, mean


@pytest.mark.parametrize("method", METHODS)
def test_the_nile_with_both_variances_unknown(method):
    known = kalman_likelihood(math.sqrt(nile.LEVEL_VARIANCE), math.sqrt(nile.FLOW_VARIANCE))
    assert known == pytest.approx((-638.9525, 798.370), abs=1e-3)
    scores, spacing = np.linspace(-4, 4, 321, retstep=True)
    first, second = np.meshgrid(scores, scores)
    drift, noise = np.exp(3.5 + first), np.exp(4.5 + second)
    log_likelihood, last = kalman_likelihood(drift, noise)
    mass = np.exp(log_likelihood + 640 - (first**2 + second**2) / 2) * spacing**2 / (2 * np.pi)

    options = {
        "particle_gibbs": {},
        "pmmh": {"draws": 3_000, "warmup": 500, "chains": 1},
        "smc2": {"particles": 300},
    }[method]
    post = getattr(infer, method)(
        unknown_level(nile.flows()), ["drift", "noise"], seed=1, **options
    )
    assert post.backend == "native"
    assert post.ess > {"particle_gibbs": 200, "pmmh": 100, "smc2": 100}[method]
    assert post["level"].shape == (len(post.weights), 100)
    for name, values in ("drift", drift), ("noise", noise), (None, last):
        assert_mean(post, name, np.average(values, weights=mass))
    spread = math.sqrt(np.cov(drift.ravel(), aweights=mass.ravel()))
    assert post.sd("drift") == pytest.approx(spread, rel=0.25)
    if method == "smc2":
        assert post.log_evidence == pytest.approx(math.log(mass.sum()) - 640, abs=0.7)


@model
def coin():
    p = yield from sample(Uniform(0, 1), "p")
    for heads in (True, False, False):
        yield from observe(Bernoulli(p), heads)
    return p


@pytest.mark.parametrize("backend", ["native", "python", "replay"])
@pytest.mark.parametrize("method", METHODS)
def test_no_datum_is_counted_twice(method, backend):
    post = fitted(method, coin(), ["p"], backend, 2_000 if backend == "native" else 1_000)
    assert post.backend == backend
    assert_mean(post, "p", 2 / 5)
    assert post.sd("p") == pytest.approx(0.2, abs=0.03)
    if method == "smc2":
        assert post.log_evidence == pytest.approx(-math.log(12), abs=0.1)


@model
def sticky(readings):
    yield from sample(Normal(0, 1), "unused")
    return (yield from sensed(readings))


@pytest.mark.parametrize("method", METHODS)
def test_paths_and_running_totals_come_with_the_parameters(method):
    post = fitted(method, sticky([True, False, True]), ["unused"])
    assert_mean(post, "x", [308 / 409, 1369 / 2045, 308 / 409])
    assert_mean(post, None, 4449 / 2045)
    assert (post.values == post["x"].sum(axis=1)).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_discrete_parameter_that_follows_a_state(method):
    post, truth = fitted(method, with_parameter(4), ["bias"]), infer.exact(with_parameter(4))
    for name in "bias", "x":
        assert_mean(post, name, np.array(truth.mean(name), float))


@model
def optional(y):
    shifted = yield from sample(Bernoulli(0.5), "shifted")
    shift = (yield from sample(Normal(0.0, 2.0), "shift")) if shifted else 0.0
    x = yield from sample(Normal(shift, 1.0), "x")
    yield from observe(Normal(x, 1.0), y)


@pytest.mark.parametrize("method", METHODS)
def test_a_parameter_that_only_some_runs_have(method):
    odds = math.exp(-9 / 12 + 9 / 4) / math.sqrt(3)
    assert_mean(fitted(method, optional(3.0), ["shifted", "shift"]), "shifted", odds / (1 + odds))
    with pytest.raises(ModelError, match="cannot be a parameter by itself"):
        fitted(method, optional(3.0), ["shift" if method == "particle_gibbs" else "x"])


@model
def counted():
    shares = yield from sample(Dirichlet([1.0, 1.0, 1.0]), "shares")
    count = yield from sample(Poisson(6.0), "count")
    for seen in (0, 0, 2):
        yield from observe(Categorical(shares), seen)
    yield from observe(Bernoulli(0.5**count), True)


@pytest.mark.parametrize("method", METHODS)
def test_vectors_and_counts_as_parameters(method):
    post = fitted(method, counted(), ["shares", "count"])
    assert_mean(post, "shares", [3 / 6, 1 / 6, 2 / 6])
    assert_mean(post, "count", 3)


@model
def centred():
    centre = yield from sample(Normal(0, 10), "centre")
    yield from sample(Normal(centre, 1), "x")


@pytest.mark.parametrize("backend", ["native", "python"])
def test_moving_a_parameter_keeps_the_states_values(backend):
    def job(new_table):
        state = kernels.State(started(new_table(1), {"centre": 5.0, "x": 0.3}))
        walk = NamedWalk(("centre",))
        for _ in range(20):
            walk.move(state)
        return state["centre"], state["x"]

    centre, x = with_tables(job, Prepared(centred()), backend, 1, wide=True)
    assert x == 0.3
    assert centre < 4


def test_the_number_of_particles_follows_the_variance_of_the_likelihood():
    def job(new_table):
        bank = warmed_up(new_table(1), None, 200, {})
        bank.restart(32, bank.particles)
        return bank.particles, bank.log_likelihoods(32)[0].var()

    (few, _), (many, variance) = (
        with_tables(
            job, Prepared(unknown_level(flows)), "native", 1, wide=True, names=["drift", "noise"]
        )
        for flows in (nile.flows()[:10], nile.flows() * 2)
    )
    assert few <= 32 < 96 < many
    assert 0.2 < variance < 4


@pytest.mark.parametrize("method", ["particle_gibbs", "pmmh"])
def test_a_chain_starts_at_init_and_warns_when_it_is_too_short(method):
    with pytest.warns(InferenceWarning, match="not converged"):
        post = getattr(infer, method)(
            unknown_level(nile.flows()),
            ["drift", "noise"],
            16,
            draws=1,
            warmup=0,
            chains=1,
            init={"drift": 0.01},
            seed=1,
            backend="native",
        )
    assert post["drift"][0] < 1


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("params", "message"),
    [("p", "must be a list"), ([], "at least one site"), (["p", "q"], "names 'q', but no run")],
)
def test_bad_params(method, params, message):
    with pytest.raises(ModelError, match=message) as raised:
        fitted(method, coin(), params, "python", 10)
    assert raised.value.line.file == __file__


def test_pmmh_refuses_a_starting_value_that_it_would_ignore():
    with pytest.raises(ModelError, match="'x', which the filter draws afresh"):
        infer.pmmh(centred(), ["centre"], init={"x": 1.0})


@model
def long_offset(ys):
    offset = yield from sample(Normal(0.0, 0.3), "offset")
    yield from observe(Normal(offset, 0.5), 3.0)
    for y in ys:
        x = yield from sample(Normal(0.0, 0.5), "x")
        yield from observe(Normal(offset + x, 5.0), y)
    return x


@model
def computed_name(ys, key):
    offset = yield from sample(Normal(0.0, 0.3), f"offset{key}")
    yield from observe(Normal(offset, 0.5), 3.0)
    for y in ys:
        x = yield from sample(Normal(0.0, 0.5), "x")
        yield from observe(Normal(offset + x, 5.0), y)
    return x


@pytest.mark.parametrize("fused", [True, False])
def test_a_long_model_runs_the_fused_filter_unless_it_cannot_pin_the_site(fused, monkeypatch):
    ys, runs, fuse = np.random.default_rng(0).normal(1, 5, 200), [], FusedBank._fuse
    monkeypatch.setattr(FusedBank, "_fuse", lambda *args: runs.append(fuse(*args)) or runs[-1])
    m, name = (long_offset(ys), "offset") if fused else (computed_name(ys, 1), "offset1")
    post = infer.pmmh(m, [name], 100, draws=2_400, warmup=200, chains=1, seed=1)
    assert len(runs) > 2_400 if fused else runs == [False]
    precision = 1 / 0.09 + 4 + 200 / 25.25
    mean = (12 + ys.sum() / 25.25) / precision
    assert_mean(post, name, mean)
    assert post.sd(name) == pytest.approx(precision**-0.5, rel=0.2)
    assert_mean(post, None, (ys[-1] - mean) * 0.25 / 25.25)
    assert (post["x"][:, -1] == post.values).all()


@pytest.mark.parametrize("method", ["particle_gibbs", "pmmh"])
def test_a_chain_can_be_extended(method):
    short = fitted(method, coin(), ["p"], size=2_000)
    assert (short.extended(100)["p"] == fitted(method, coin(), ["p"], size=2_100)["p"]).all()


def test_chains_on_workers_give_the_same_draws():
    options = {"draws": 1_500, "warmup": 100, "chains": 2, "seed": 1, "backend": "python"}
    here, there = (infer.pmmh(coin(), ["p"], 1, jobs=jobs, **options) for jobs in (1, 2))
    assert (here["p"] == there["p"]).all()


@model
def overflowing():
    spread = yield from sample(LogNormal(log_mean=0.0, log_sd=5.0), "spread")
    for _ in range(2):
        x = yield from sample(Normal(0.0, spread))
        yield from observe(Normal(0.0, math.exp(x)), 1.0)


def test_particles_that_overflow_lose_their_weight_with_a_warning():
    with pytest.warns(InferenceWarning, match="overflowed"):
        post = infer.smc2(overflowing(), ["spread"], 400, 40, seed=1, backend="native")
    scores, spacing = np.linspace(-5, 5, 401, retstep=True)
    xs = np.exp(5 * scores)[:, None] * np.linspace(-6, 6, 4001)
    with np.errstate(over="ignore"):
        terms = np.exp(-(np.linspace(-6, 6, 4001) ** 2) / 2 - xs - np.exp(-2 * xs) / 2)
    likelihood = (terms.sum(axis=1) * 0.003 / (2 * np.pi)) ** 2
    evidence = likelihood @ np.exp(-(scores**2) / 2) * spacing / math.sqrt(2 * math.pi)
    assert post.log_evidence == pytest.approx(math.log(evidence), abs=0.2)


def test_smc2_gives_impossible_data_no_evidence():
    @model
    def impossible():
        x = yield from sample(Uniform(0, 1), "x")
        yield from observe(Uniform(0, x), 2.0)

    assert infer.smc2(impossible(), ["x"], seed=1).log_evidence == -math.inf
