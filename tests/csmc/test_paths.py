"""infer.csmc and infer.smooth, against known answers."""

import math

import numpy as np
import pytest

from ppl import (
    InferenceWarning,
    ModelError,
    condition,
    explain,
    factor,
    infer,
    kernels,
    model,
    observe,
    record,
    sample,
    score,
)
from ppl.backends.tables.jobs import with_tables
from ppl.dist import Bernoulli, Normal, Poisson, Uniform
from ppl.examples import nile, update_rates
from ppl.examples.kalman import kalman
from ppl.kernels.start import started
from ppl.lang.prepared import Prepared
from tests.csmc.small_models import markov, ragged, sensed, stopping

BACKENDS = ["native", "python", "replay"]
YS = np.random.default_rng(0).normal(size=12).cumsum().tolist()


def by_csmc(m, backend, draws=600):
    return infer.csmc(m, 4, draws=draws, warmup=20, chains=1, seed=1, backend=backend)


def by_smooth(m, backend, draws=600):
    return infer.smooth(m, 3 * draws, draws=draws, seed=1, backend=backend)


def assert_near(found, truth, sd, size):
    assert np.all(np.abs(np.asarray(found) - truth) < 4.5 * np.asarray(sd) / np.sqrt(size))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("run", [by_csmc, by_smooth])
def test_a_binary_chain_and_its_running_total(run, backend):
    post = run(
        sensed([True, False, True]),
        backend,
        {"native": 20_000, "python": 600, "replay": 250}[backend],
    )
    assert post.backend == backend
    size = len(post.weights) / 2
    assert_near(post.mean("x"), [308 / 409, 1369 / 2045, 308 / 409], 0.47, size)
    assert_near(post.mean(), 4449 / 2045, 1.2, size)
    assert (post.values == post["x"].sum(axis=1)).all()


@pytest.mark.parametrize("run", [by_csmc, by_smooth])
@pytest.mark.parametrize("m", [ragged(), stopping(4)], ids=repr)
def test_runs_of_unlike_shapes(m, run):
    post, truth = run(m, "native", 20_000), infer.exact(m)
    for value in truth.values:
        assert_near(post.prob(value), float(truth.prob(value)), 0.5, 8_000)


def test_the_nile_by_conditional_smc():
    post = infer.csmc(nile.level(nile.flows()), draws=500, chains=2, warmup=50, seed=1)
    truth, sizes = nile.exact(nile.flows()), post.bulk_ess("level")
    assert post.backend == "native"
    assert sizes.min() > 100
    assert_near(post.mean("level"), truth.means[:, 0], truth.sds[:, 0], sizes)
    assert_near(post.sd("level"), truth.sds[:, 0], truth.sds[:, 0], sizes)
    levels = post["level"].reshape(2, 500, 100)
    assert post.squared_jump("level") == pytest.approx((np.diff(levels, axis=1) ** 2).mean((0, 1)))
    assert post.update_rate("level") == pytest.approx((np.diff(levels, axis=1) != 0).mean((0, 1)))
    assert post.update_rate("level").mean() == pytest.approx(
        post.acceptance["conditional SMC"], abs=0.002
    )


def test_the_nile_by_smoothing():
    post, truth = infer.smooth(nile.level(nile.flows()), seed=1), nile.exact(nile.flows())
    assert post.backend == "native"
    assert post.log_evidence == pytest.approx(truth.log_evidence, abs=0.6)
    assert_near(post.mean("level"), truth.means[:, 0], truth.sds[:, 0], post.ess)
    assert_near(post.sd("level"), truth.sds[:, 0], truth.sds[:, 0], post.ess)


def test_smoothing_keeps_the_early_states_that_a_filter_loses():
    m = nile.level(nile.flows() * 10)
    with pytest.warns(InferenceWarning, match="infer.smooth"):
        infer.smc(m, 1_000, seed=1).mean("level")
    with pytest.warns(InferenceWarning, match="pass through"):  # where the series starts again
        post = infer.smooth(m, 1_000, draws=300, seed=1)
    assert len(np.unique(post["level"][:, 0])) > 100


@model
def second_order(ys):
    xs = [0.0, 0.0]
    for y in ys:
        xs.append((yield from sample(Normal(1.2 * xs[-1] - 0.5 * xs[-2], 1.0), "x")))
        yield from observe(Normal(xs[-1], 1.0), y)
    return xs


@model
def integrated(ys):
    position = 0.0
    for y in ys:
        position += yield from sample(Normal(0.0, 1.0))
        yield from observe(Normal(position, 1.0), y)
        yield from record("x", position)


@pytest.mark.parametrize("run", [by_csmc, by_smooth])
@pytest.mark.parametrize(("of", "motion"), [(second_order, [1.2, -0.5]), (integrated, [1, 0])])
def test_models_with_memory_and_deterministic_parts(of, motion, run):
    noise = np.diag([1.0, 1e-12])
    truth = kalman(
        YS,
        first_mean=[0, 0],
        first_cov=noise,
        motion=[motion, [1, 0]],
        motion_cov=noise,
        sensor=[1, 0],
        sensor_cov=1,
    )
    post = run(of(YS), "native", 6_000)
    assert_near(post.mean("x"), truth.means[:, 0], truth.sds[:, 0], 500)
    assert_near(post.sd("x"), truth.sds[:, 0], truth.sds[:, 0], 500)


@pytest.mark.parametrize("backend", ["native", "python"])
@pytest.mark.parametrize(
    ("m", "steps"), [(nile.level(YS), 1), (second_order(YS), 2), (integrated(YS), 11)], ids=repr
)
def test_backward_weights_look_only_as_far_as_the_model_remembers(m, steps, backend):
    def job(new_table):
        state, kernel = kernels.State(started(new_table(1))), kernels.conditional_smc(4)
        kernel._move_on_table(state)
        return kernel.on_table(state).furthest[0]

    assert with_tables(job, Prepared(m), backend, 1, wide=True) == steps


def test_explain_names_the_variable_that_makes_a_sweep_quadratic():
    assert "O(N T^2)" in (text := explain(integrated(YS)))
    assert "\n  position, at " in text
    for m in second_order(YS), sensed([True] * 9):
        assert "is linear" in explain(m)


def test_a_quadratic_sweep_warns():
    with pytest.warns(InferenceWarning) as raised:
        infer.csmc(integrated(YS * 14), 2, draws=2, warmup=0, chains=1, seed=1, backend="native")
    assert any("square of the run's length" in str(warning.message) for warning in raised)


@model
def switching(ys):
    """Once it has switched it makes no more choices, so one step holds all its later scores."""
    switched, time = False, 0
    for y in ys:
        if not switched:
            switched, time = (yield from sample(Bernoulli(0.1))), time + 1
        yield from observe(Normal(1.0 if switched else 0.0, 1.0), y)
    return time


@pytest.mark.parametrize("run", [by_csmc, by_smooth])
def test_particles_that_run_ahead_wait_for_the_others(run):
    m = switching((np.random.default_rng(1).normal(size=40) + (np.arange(40) > 12)).tolist())
    truth = infer.exact(m)
    assert_near(run(m, "native", 10_000).mean(), truth.mean(), truth.sd(), 1_000)


@model
def extreme(first, second):
    heads = yield from sample(Bernoulli(0.5))
    yield from score(3 if heads else 1)
    yield from factor(first if heads else second)
    yield from sample(Bernoulli(0.5))
    yield from factor(first if heads else second)
    return heads


@pytest.mark.parametrize("run", [by_csmc, by_smooth])
def test_huge_scores_do_not_swamp_the_others(run):
    assert_near(run(extreme(-1e17, -1e17), "python").mean(), 0.75, 0.44, 300)
    assert_near(run(extreme(-1e5, -1e5 + 0.5), "python").mean(), 3 / (3 + math.e), 0.5, 300)


@model
def bounded(y):
    x = yield from sample(Uniform(0, 1))
    yield from observe(Uniform(0, x), y)
    return x


@model
def constant():
    yield from score(3)
    return 7


def test_smoothing_with_no_survivor_or_no_choice():
    post = infer.smooth(bounded(2.0), 50, draws=10, seed=1)
    assert post.log_evidence == -math.inf
    with pytest.raises(ModelError, match="observe"):
        post.mean()
    post = infer.smooth(constant(), 5, draws=3, seed=1)
    assert (post.mean(), post.log_evidence) == pytest.approx((7, math.log(3)))
    assert by_csmc(constant(), "python", 120).mean() == pytest.approx(7)


@model
def unaligned():
    for _ in range(30):
        for _ in range((yield from sample(Poisson(2.0)))):
            yield from condition((yield from sample(Bernoulli(0.5))))
        yield from score(1 / 20)


def test_smoothing_warns_if_its_particles_stay_misaligned(monkeypatch):
    monkeypatch.setattr("ppl.infer.smoothing._by_address", lambda table, particles: 0)
    with pytest.warns(InferenceWarning) as raised:
        infer.smooth(unaligned(), 1_000, draws=20, seed=1)
    assert any("that of infer.smc" in str(warning.message) for warning in raised)


def test_replicates_of_the_smoother_measure_its_evidence():
    post = infer.smooth(sensed([True, False, True]), 200, draws=50, replicates=6, seed=1)
    assert len(post.weights) == 300
    assert post.log_evidence == pytest.approx(math.log(409 / 5000), abs=5 * post.log_evidence_se)


@pytest.mark.parametrize(
    ("name", "particles", "rule"),
    [("linear", 2, "bs"), ("linear", 2, "m-bs"), ("guided", 2, "cm-bs"), ("nonlinear", 8, "cm-bs")],
)
def test_the_published_update_rates(name, particles, rule):
    rates = update_rates.update_rates(name, particles, rule, data_sets=10).mean(axis=1)
    published = update_rates.PUBLISHED[name, particles][update_rates.RULES.index(rule)]
    assert_near(rates.mean(), published, rates.std(ddof=1), len(rates))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"particles": 1}, "particles must be a whole number, 2 or more"),
        ({"rule": "pgas"}, "unknown rule 'pgas'. Use one of 'at'"),
        ({"resampling": "residual"}, "unknown resampling 'residual'"),
        ({"draws": 0}, "draws must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ModelError, match=message) as raised:
        infer.csmc(markov(2), **options)
    assert raised.value.line.file == __file__


def test_the_example_prints_and_plots_its_rates(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(update_rates, "PUBLISHED", dict(list(update_rates.PUBLISHED.items())[:2]))
    update_rates.main(str(tmp_path / "rates.png"), data_sets=2)
    *_, found, _, published = capsys.readouterr().out.split()
    assert float(found) == pytest.approx(float(published), abs=0.03)
    assert (tmp_path / "rates.png").read_bytes().startswith(b"\x89PNG")
