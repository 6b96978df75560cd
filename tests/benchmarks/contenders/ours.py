"""ppl, from plain generator models through the public calls."""

import math
import warnings

from ppl import InferenceWarning, factor, infer, kernels, model, observe, sample
from ppl.dist import Bernoulli, Categorical, Gamma, Normal, Poisson, Uniform
from ppl.examples.tracker import track
from ppl.stack import Pop, Sampler, Sus, until_done

from .. import problems
from ..problems import (
    EMISSION,
    INITIAL,
    MU,
    RHO,
    SIGMA,
    SLOPE,
    STATIONARY_SD,
    SUCCESS,
    TRANSITION,
    hmm_data,
    volatility_data,
)
from ..timing import measure


@model
def last_volatility(ys):
    x = yield from sample(Normal(MU, STATIONARY_SD))
    yield from observe(Normal(0.0, math.exp(x / 2)), ys[0])
    for y in ys[1:]:
        x = yield from sample(Normal(MU + RHO * (x - MU), SIGMA))
        yield from observe(Normal(0.0, math.exp(x / 2)), y)
    return x


@model
def volatility_path(ys):
    x = yield from sample(Normal(MU, STATIONARY_SD))
    yield from observe(Normal(0.0, math.exp(x / 2)), ys[0])
    xs = [x]
    for y in ys[1:]:
        x = yield from sample(Normal(MU + RHO * (x - MU), SIGMA))
        yield from observe(Normal(0.0, math.exp(x / 2)), y)
        xs.append(x)
    return xs


@model
def failures():
    if (yield from sample(Bernoulli(SUCCESS))):
        return 0
    return 1 + (yield from failures())


@model
def scored_failures():
    n = yield from failures()
    yield from factor(SLOPE * n)
    return n


@model
def last_state(ys):
    state = yield from sample(Categorical(INITIAL))
    yield from observe(Categorical(EMISSION[state]), ys[0])
    for y in ys[1:]:
        state = yield from sample(Categorical(TRANSITION[state]))
        yield from observe(Categorical(EMISSION[state]), y)
    return state


def _measure_evidence(run):
    def call(seed):
        post = run(seed)
        len(post.values)  # results are lazy, and building them is part of the job
        return post.log_evidence, post.backend

    return measure(call)


def _measure_mean(run):
    def call(seed):
        post = run(seed)
        return post.mean(), post.backend

    return measure(call)


def volatility(particles, steps, of=last_volatility, **options):
    m = of(volatility_data(steps).tolist())
    return _measure_evidence(lambda seed: infer.smc(m, particles=particles, seed=seed, **options))


def with_path(particles, steps, **options):
    return volatility(particles, steps, volatility_path, **options)


def composed(particles, steps, **options):
    pop = Pop(Sampler())
    sus = Sus(pop)
    resample = pop.resample(particles, scheme="systematic", ess_threshold=0.5)
    step = sus.tmap_first(resample) >> sus.advance()
    pipeline = sus.tmap_first(pop.spawn(particles)) >> until_done(step) >> sus.finish()
    m = last_volatility(volatility_data(steps).tolist())
    return _measure_evidence(lambda seed: infer.run(pipeline, m, seed=seed, **options))


@model
def last_log_rate(ys):
    x = yield from sample(Normal(MU, STATIONARY_SD))
    for t, y in enumerate(ys):
        if t:
            x = yield from sample(Normal(MU + RHO * (x - MU), SIGMA))
        yield from observe(Poisson(math.exp(x + problems.LOG_EXPOSURE)), y)
    return x


@model
def last_regime(ys):
    high = False
    for y in ys:
        if (yield from sample(Bernoulli(problems.SWITCH))):
            high = not high
        if high:
            yield from observe(Normal(problems.REGIME_MEANS[1], problems.REGIME_SDS[1]), y)
        else:
            yield from observe(Normal(problems.REGIME_MEANS[0], problems.REGIME_SDS[0]), y)
    return high


def _filtered(m, particles):
    return _measure_evidence(lambda seed: infer.smc(m, particles=particles, seed=seed))


def counts(particles, steps):
    return _filtered(last_log_rate(problems.count_data(steps)), particles)


def regimes(particles, steps):
    return _filtered(last_regime(problems.regime_data(steps)), particles)


def tracker(particles, steps):
    return _filtered(track(problems.tracker_data(steps)), particles)


def geometric(runs):
    return _measure_mean(
        lambda seed: infer.importance(scored_failures(), particles=runs, seed=seed)
    )


def hmm(steps):
    m = last_state(hmm_data(steps))
    return _measure_mean(lambda seed: infer.exact(m))


def metropolis(steps, moves, **options):
    """The time includes one whole run for each sweep, to make its draw."""
    warnings.simplefilter("ignore", InferenceWarning)
    m, kernel = last_state(hmm_data(steps)), kernels.single_site()
    return _measure_mean(
        lambda seed: infer.mh(
            m, moves // steps, warmup=0, chains=1, kernel=kernel, seed=seed, **options
        )
    )


@model
def linear_average(ys):
    mean, sd, total = 0.0, problems.LINEAR_SD, 0.0
    for y in ys:
        x = yield from sample(Normal(mean, sd))
        yield from observe(Normal(x, 1.0), y)
        mean, sd, total = problems.PHI * x, 1.0, total + x
    return total / len(ys)


def conditional(particles, steps, sweeps, **options):
    warnings.simplefilter("ignore", InferenceWarning)  # these chains are short
    m = linear_average(problems.linear_data(steps).tolist())
    options |= {"draws": sweeps - 5, "warmup": 5, "chains": 1, "backend": "native"}
    return _measure_mean(lambda seed: infer.csmc(m, particles, seed=seed, **options))


@model
def unknown_volatility(ys):
    mu = yield from sample(Normal(0.0, 2.0), "mu")
    rho = yield from sample(Uniform(-1.0, 1.0), "rho")
    sigma = yield from sample(Gamma(2.0, rate=2.0), "sigma")
    x = yield from sample(Normal(mu, sigma / math.sqrt(1 - rho**2)))
    yield from observe(Normal(0.0, math.exp(x / 2)), ys[0])
    for y in ys[1:]:
        x = yield from sample(Normal(mu + rho * (x - mu), sigma))
        yield from observe(Normal(0.0, math.exp(x / 2)), y)
    return mu


def marginal(particles, steps, iterations):
    warnings.simplefilter("ignore", InferenceWarning)
    m, init = unknown_volatility(volatility_data(steps)), {"mu": MU, "rho": RHO, "sigma": SIGMA}
    options = {"draws": iterations // 2, "warmup": iterations // 2, "chains": 1, "init": init}
    return _measure_mean(lambda seed: infer.pmmh(m, list(init), particles, seed=seed, **options))
