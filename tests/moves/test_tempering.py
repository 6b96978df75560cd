"""`infer.tempered`. Tolerances are about four standard errors, as measured over seeds."""

import math

import numpy as np
import pytest
from scipy import stats

from ppl import InferenceWarning, ModelError, condition, factor, infer, model, observe, sample
from ppl.dist import Bernoulli, Dirichlet, Multinomial, Uniform
from ppl.kernels import schedule, tempering
from tests.moves import static_models as models
from tests.moves.small_models import MODELS

RNG = np.random.default_rng(1)
LEFT, RIGHT = RNG.normal(0, 1, 50), RNG.normal(0.6, 1, 50)


@pytest.mark.parametrize("centred", [True, False])
def test_eight_schools(centred):
    post, truth = infer.tempered(models.schools(centred), seed=1), models.SCHOOLS
    assert post.backend == "native"
    assert post.log_evidence == pytest.approx(truth["log_evidence"], abs=0.06)
    assert post.mean("mu") == pytest.approx(truth["mu"], abs=0.25)
    assert post.mean("tau") == pytest.approx(truth["tau"], abs=0.25)
    assert post.mean() == pytest.approx(truth["theta"], abs=0.35)


def test_a_regression_with_correlated_coefficients():
    data, mean, sd, log_evidence = models.regression_problem(rows=200, columns=10)
    post = infer.tempered(models.regression(*data), 3_000, seed=1)
    assert post.log_evidence == pytest.approx(log_evidence, abs=0.5)
    assert abs((post.mean("beta") - mean) / sd).max() < 4 / math.sqrt(post.ess) < 0.2
    assert post.sd("beta") == pytest.approx(sd, rel=0.1)


def test_two_far_apart_modes():
    post = infer.tempered(models.two_modes(2), seed=1)
    assert post.prob(True) == pytest.approx(0.75, abs=0.04)
    assert post.log_evidence == pytest.approx(0, abs=0.15)


def test_changing_structure():
    one = models.log_marginal([*LEFT, *RIGHT], 10)
    two = models.log_marginal(LEFT, 10) + models.log_marginal(RIGHT, 10)
    post = infer.tempered(models.one_mean_or_two(LEFT, RIGHT), 5_000, seed=1)
    assert post.prob(True) == pytest.approx(1 / (1 + math.exp(one - two)), abs=0.07)
    assert post.log_evidence == pytest.approx(np.logaddexp(one, two) - math.log(2), abs=0.25)


def test_a_hard_constraint():
    post = infer.tempered(models.ordered_pair(LEFT), seed=1)
    assert post.values.min() > 0
    assert post.mean() == pytest.approx(0.2 * math.sqrt(2 / math.pi), abs=0.007)
    assert post.log_evidence == pytest.approx(
        2 * models.log_marginal(LEFT, 10) - math.log(2), abs=0.15
    )


def test_discrete_sites():
    counts = [4, 6, 3, 5, 9, 14, 12, 15, 11, 13]
    masses = stats.poisson.pmf(np.array(counts)[:, None], np.arange(1, 31))
    table = np.array([masses[:k].prod(0).mean() * masses[k:].prod(0).mean() for k in range(1, 10)])
    post = infer.tempered(models.change_point(counts), 5_000, seed=1)
    assert [post.prob(k) for k in range(1, 10)] == pytest.approx(table / table.sum(), abs=0.06)
    assert post.log_evidence == pytest.approx(math.log(table.mean()), abs=0.2)


@pytest.mark.parametrize("backend", ["native", "python", "replay"])
def test_every_back_end(backend):
    data = LEFT[:5].tolist()
    post = infer.tempered(models.one_mean(data, 30.0), 600, seed=1, backend=backend)
    assert (post.backend, len(post.values)) == (backend, 600)
    assert len(post.ess_by_step) > 2
    assert (post["mean"] == post.values).all()
    assert post.mean() == pytest.approx(np.mean(data), abs=4 * post.sd() / math.sqrt(post.ess))
    assert post.log_evidence == pytest.approx(models.log_marginal(data, 30), abs=0.45)


def test_chains_at_the_wrong_power_give_the_wrong_evidence(monkeypatch):
    renew = tempering.Tempering.renew

    def too_cold(self, *args):
        power, self.power = self.power, 1.0
        renew(self, *args)
        self.power = power

    monkeypatch.setattr(tempering.Tempering, "renew", too_cold)
    data = LEFT[:5].tolist()
    post = infer.tempered(models.one_mean(data, 30.0), 600, seed=1, backend="native")
    assert abs(post.log_evidence - models.log_marginal(data, 30)) > 1


@pytest.mark.parametrize("m", MODELS)
def test_small_discrete_models(m):
    exact = infer.exact(m())
    post = infer.tempered(m(), 1_500, ess_threshold=0.9, seed=1, backend="python")
    assert post.log_evidence == pytest.approx(exact.log_evidence, abs=0.12)
    for value in exact.mass:
        assert post.prob(value) == pytest.approx(exact.prob(value), abs=2.2 / math.sqrt(post.ess))


def test_a_simplex():
    @model
    def shares():
        p = yield from sample(Dirichlet([1.0, 1.0, 1.0]))
        yield from observe(Multinomial(97, p), [9, 29, 59])
        return p

    post = infer.tempered(shares(), 800, seed=1, backend="python")
    assert post.mean() == pytest.approx([0.1, 0.3, 0.6], abs=0.015)
    assert post.log_evidence == pytest.approx(-math.log(99 * 98 / 2), abs=0.4)


def test_huge_scores_do_not_swamp_small_ones():
    @model
    def coin():
        heads = yield from sample(Bernoulli(0.5))
        yield from factor(-1e17)
        yield from factor(0.0 if heads else -1.0)
        return heads

    post = infer.tempered(coin(), 2_000, seed=1, backend="python")
    assert post.prob(True) == pytest.approx(0.731059, abs=0.04)
    assert post.log_evidence == -1e17


@model
def below(limit):
    x = yield from sample(Uniform(0, 1))
    yield from condition(x < limit)
    return x


def test_no_run_with_weight_gives_no_posterior():
    post = infer.tempered(below(-1.0), seed=1, backend="replay")
    assert post.log_evidence == -math.inf
    with pytest.raises(ModelError, match="condition"):
        post.mean()


def test_a_rare_constraint_is_searched_for():
    post = infer.tempered(below(1e-3), 1_000, seed=1, backend="native")
    assert post.log_evidence == pytest.approx(math.log(1e-3), abs=4 / math.sqrt(1_000))
    with pytest.warns(InferenceWarning, match=r"had any weight.*infer\.smc"):
        infer.tempered(below(5e-4), seed=1, backend="replay")


def test_chains_that_cannot_move_are_reported(monkeypatch):
    monkeypatch.setattr(tempering.clouds, "_sweep", lambda *args: None)
    with pytest.warns(InferenceWarning, match="hardly changed"):
        infer.tempered(models.one_mean([0.0], 10.0), 400, seed=1, backend="python")


def test_a_seed_gives_one_answer_and_replicates_an_error():
    m = models.one_mean([0.0], 30.0)
    first, again = (infer.tempered(m, 200, replicates=3, seed=1) for _ in range(2))
    assert (first.values == again.values).all()
    assert len(first.values) == 600
    assert 0 < first.log_evidence_se < 0.5


def test_the_next_power_keeps_the_share_asked_for():
    gap = schedule.next_gap(np.array([0.0, -1e12]), 1.0, 0.8)
    assert math.exp(-1e12 * gap) == pytest.approx(1 / 3, rel=1e-3)
    assert schedule.next_gap(np.array([0.0, -0.1]), 0.7, 0.8) == 0.7


def test_autocorrelation_times_run_from_one_to_the_chains_length():
    free = np.random.default_rng(0).normal(size=10_000)
    series = np.column_stack([free, np.repeat(free[:1_000], 10), 0 * free])
    assert schedule.autocorrelation_times(series, 1_000) == pytest.approx([1, 10, 1], abs=0.2)


def test_bad_keywords_are_refused():
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        infer.tempered(below(1), ess_threshold=1)
    with pytest.raises(ValueError, match="40 or more"):
        infer.tempered(below(1), 5)
