"""Small models with known answers, through every population algorithm and back end."""

import math
from fractions import Fraction

import numpy as np
import pytest

from ppl import ModelError, condition, factor, infer, model, observe, sample, score
from ppl.dist import (
    Bernoulli,
    Beta,
    Binomial,
    Choice,
    DiscreteUniform,
    Gamma,
    Normal,
    Poisson,
    Uniform,
)
from ppl.numerics.resampling import SCHEMES

COIN = Bernoulli(0.5)
PARTICLES = {"native": 40_000, "python": 4_000, "replay": 1_500}


class Runner:
    def __init__(self, algorithm, backend):
        self.algorithm, self.backend, self.particles = algorithm, backend, PARTICLES[backend]
        # Five standard errors of a quantity whose variance per particle is at most 1.
        self.error = 5 / math.sqrt(self.particles)

    def __call__(self, m, **options):
        if self.algorithm == "importance":
            post = infer.importance(m, self.particles, seed=1, backend=self.backend)
        else:
            options = {"ess_threshold": 1 if self.algorithm == "eager smc" else 0.5, **options}
            post = infer.smc(m, self.particles, seed=1, backend=self.backend, **options)
        assert post.backend == self.backend
        return post

    def check(self, m, evidence, probabilities, **options):
        post = self(m, **options)
        assert post.log_evidence == pytest.approx(math.log(evidence), abs=self.error)
        for value, probability in probabilities.items():
            assert post.prob(value) == pytest.approx(probability, abs=self.error * 0.7)
        return post


@pytest.fixture(
    params=[(a, b) for a in ("smc", "eager smc", "importance") for b in PARTICLES], ids="-".join
)
def run(request):
    return Runner(*request.param)


@model
def below(reading):
    x = yield from sample(Uniform(0, 1))
    yield from observe(Uniform(0, x), reading)
    return x


def test_a_dead_population_has_no_evidence_and_names_its_last_observation(run):
    post = run(below(2.0))
    assert post.log_evidence == -math.inf
    with pytest.raises(ModelError) as error:
        post.mean()
    assert error.value.line.text == "yield from observe(Uniform(0, x), reading)"


def test_a_mostly_dead_population(run):
    post = run(below(0.9))
    assert post.log_evidence == pytest.approx(math.log(0.105361), abs=3 * run.error)
    assert post.mean() == pytest.approx(0.949122, abs=run.error / 8)


@model
def log_scored(log_scores):
    k = yield from sample(DiscreteUniform(0, len(log_scores) - 1))
    yield from factor(log_scores[k])
    return k


@pytest.mark.parametrize(("bad", "word"), [(math.nan, "NaN"), (math.inf, "infinite")])
def test_a_weight_that_is_no_number_names_its_line(run, bad, word):
    with pytest.raises(ModelError, match=word) as error:
        run(log_scored([0.0, bad, 0.0]))
    assert error.value.line.text == "yield from factor(log_scores[k])"


def test_an_invalid_parameter_names_its_line(run):
    @model
    def spread():
        sd = yield from sample(Normal(0, 1))
        return (yield from sample(Normal(0, sd)))

    with pytest.raises(ModelError, match="Normal's sd must be") as error:
        run(spread())
    assert error.value.line.text == "return (yield from sample(Normal(0, sd)))"


def test_extreme_weights(run):
    post = run(log_scored([-100000.0, -100001.0]))
    assert post.prob(0) == pytest.approx(0.731059, abs=run.error / 2)
    assert post.log_evidence == pytest.approx(-100000.379885, abs=run.error)
    assert run(log_scored([-1e17, -1e17])).prob(0) == pytest.approx(0.5, abs=run.error / 2)


def test_a_huge_weight_does_not_round_away_the_others(run):
    @model
    def swamped():
        heads = yield from sample(COIN)
        yield from score(3 if heads else 1)
        yield from factor(-1e17)
        yield from score(3 if heads else 1)
        return heads

    post = run(swamped())
    assert post.prob(True) == pytest.approx(0.9, abs=run.error / 2)
    assert post.log_evidence == pytest.approx(-1e17)


@model
def scored_coin(heads_score, tails_score, times):
    heads = yield from sample(COIN, "heads")
    for _ in range(times):
        yield from score(heads_score if heads else tails_score)
    return heads


def test_final_weights_count_in_every_summary(run):
    post = run.check(scored_coin(0.6, 0.4, 1), 0.5, {True: 0.6})
    share = post.prob(True)
    assert [post.mean(), post.mean("heads"), post.expect(float)] == pytest.approx([share] * 3)
    assert float(post.as_dist().mass(True)) == pytest.approx(share)


@pytest.mark.parametrize("backend", PARTICLES)
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("threshold", [0, 0.8, 1])
def test_evidence_at_every_threshold(backend, scheme, threshold):
    run = Runner("smc", backend)
    run.check(
        scored_coin(0.8, 0.2, 2), 0.34, {True: 16 / 17}, resampling=scheme, ess_threshold=threshold
    )


def test_the_effective_size_is_from_before_the_last_resampling(run):
    post = run(scored_coin(0.8, 0.2, 1))
    assert post.ess / run.particles == pytest.approx(0.25 / 0.34, abs=run.error / 2)


def test_each_datum_counts_once(run):
    @model
    def bias():
        p = yield from sample(Uniform(0, 1))
        for flip in (True, False, False):
            yield from observe(Bernoulli(p), flip)
        return p

    assert run.check(bias(), 1 / 12, {}).mean() == pytest.approx(0.4, abs=run.error / 3)


def test_unequal_numbers_of_scores(run):
    @model
    def halvings():
        n = yield from sample(DiscreteUniform(1, 3))
        for _ in range(n):
            yield from score(Fraction(1, 2))
        return n

    run.check(halvings(), 7 / 24, {1: 4 / 7, 2: 2 / 7, 3: 1 / 7})


@model
def draw_from(urn):
    red = yield from sample(Bernoulli(urn[1] / (urn[0] + urn[1])))
    urn[int(red)] += 1
    yield from score(2 if red else 1)


@model
def urn_in_a_list():
    urn = [1, 1]
    for _ in range(3):
        red = yield from sample(Bernoulli(urn[1] / sum(urn)))
        urn[int(red)] += 1
        yield from score(2 if red else 1)
    return urn[1] - 1


@model
def urn_in_an_array():
    urn = np.ones(2)
    for _ in range(3):
        red = yield from sample(Bernoulli(urn[1] / urn.sum()))
        urn += np.array([not red, red])
        yield from score(2 if red else 1)
    return int(urn[1]) - 1


@model
def urn_in_a_closure():
    reds = blues = 1

    def add(red):
        nonlocal reds, blues
        reds, blues = reds + red, blues + (not red)

    for _ in range(3):
        red = yield from sample(Bernoulli(reds / (reds + blues)))
        add(red)
        yield from score(2 if red else 1)
    return reds - 1


@model
def urn_in_a_sub_model():
    urn = np.ones(2, int)
    for _ in range(3):
        yield from draw_from(urn)
    return urn[1] - 1


@pytest.mark.parametrize(
    "urn", [urn_in_a_list, urn_in_an_array, urn_in_a_closure, urn_in_a_sub_model]
)
def test_forks_share_no_state(run, urn):
    run.check(urn(), 15 / 4, {0: 1 / 15, 1: 2 / 15, 2: 4 / 15, 3: 8 / 15})


def test_a_memo_lasts_one_run(run):
    @model
    def memoised():
        memo, total = [-1, -1], 0
        for key in (0, 0, 1):
            if memo[key] < 0:
                memo[key] = int((yield from sample(COIN)))
            total += memo[key]
            yield from score(1)
        return total

    run.check(memoised(), 1, dict.fromkeys(range(4), 0.25))


@model
def innermost(heads):
    yield from score(3 if heads else 1)


@model
def middle(heads):
    yield from innermost(heads)


@model
def forgetful(heads):
    innermost(heads)
    yield from score(1)


@model
def outermost(sub_model):
    heads = yield from sample(COIN)
    yield from sub_model(heads)
    return heads


def test_a_score_two_calls_deep(run):
    run.check(outermost(middle), 2, {True: 0.75})
    with pytest.raises(ModelError, match="yield from") as error:
        run(outermost(forgetful))
    assert error.value.line.text == "innermost(heads)"


def test_a_dead_run_goes_no_further(run):
    @model
    def positive():
        sd = yield from sample(Normal(0, 1))
        yield from condition(sd > 0)
        return (yield from sample(Normal(0, sd)))

    run.check(positive(), 0.5, {})


@model
def proposed(proposal):
    return (yield from sample(COIN, proposal=proposal))


def test_a_proposal_is_weighed_out(run):
    post = run(proposed(Bernoulli(0.9)))
    assert post.prob(True) == pytest.approx(0.5, abs=run.error)
    with pytest.raises(ModelError, match="does not cover") as error:
        run(proposed(Bernoulli(1.0)))
    assert "proposal=proposal" in error.value.line.text


def test_a_continuous_proposal(run):
    @model
    def guided(proposal):
        x = yield from sample(Normal(0, 1), proposal=proposal)
        yield from observe(Normal(x, 1), 2.0)
        return x

    # The posterior itself, so every weight is the evidence.
    post = run(guided(Normal(1, math.sqrt(0.5))))
    assert post.log_evidence == pytest.approx(Normal(0, math.sqrt(2)).log_density(2.0))
    with pytest.raises(ModelError, match="does not cover"):
        run(guided(Uniform(-5, 5)))


def test_tiny_shapes(run):
    @model
    def tiny():
        beta, gamma = Beta(0.001, 0.003), Gamma(0.001, rate=1)
        x, y = (yield from sample(beta)), (yield from sample(gamma))
        return x, beta.log_density(x) + gamma.log_density(y)

    draws, densities = np.transpose(run(tiny()).values)
    assert np.isfinite(densities).all()
    assert draws.mean() == pytest.approx(0.25, abs=run.error / 2)


def test_parameters_on_the_boundary(run):
    @model
    def chance():
        p = yield from sample(Choice([0, 0.5, 1]))
        yield from observe(Binomial(3, p), 3)
        return p

    @model
    def rate():
        r = yield from sample(DiscreteUniform(0, 1))
        yield from observe(Poisson(r), 0)
        return r

    assert run.check(chance(), 3 / 8, {0.5: 1 / 9, 1: 8 / 9}).prob(0) == 0
    run.check(rate(), 0.683940, {0: 0.731059})


@pytest.mark.parametrize("backend", PARTICLES)
def test_the_prior_ignores_scores_and_proposals(backend):
    for m in (scored_coin(0.9, 0.0, 2), proposed(Bernoulli(0.9))):
        post = infer.prior(m, draws=2000, seed=1, backend=backend)
        assert len(post.values) == 2000 and np.ptp(post.weights) == 0
        assert post.prob(True) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    "options",
    [
        {"particles": 0},
        {"particles": 2.5},
        {"resampling": "fancy"},
        {"ess_threshold": 2},
        {"backend": "gpu"},
        {"seed": "one"},
        {"max_steps": 0},
        {"steps": 3},
    ],
    ids=str,
)
def test_a_bad_option_raises(options):
    with pytest.raises((TypeError, ValueError)):
        infer.smc(scored_coin(1, 1, 1), **options)


def test_a_seed_gives_one_answer_and_no_seed_gives_another():
    def evidence(seed):
        return infer.smc(below(0.5), 50, seed=seed).log_evidence

    assert evidence(3) == evidence(3) == evidence(np.random.default_rng(3))
    assert len({evidence(3), evidence(4), evidence(None), evidence(None)}) == 4
