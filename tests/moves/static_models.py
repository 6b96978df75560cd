"""Models of static parameters, with their answers."""

import math

import numpy as np

from ppl import condition, factor, model, observe, sample
from ppl.dist import Bernoulli, DiscreteUniform, HalfCauchy, Normal, Poisson

EFFECTS, ERRORS = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
SCHOOLS = {"mu": 4.396821, "tau": 3.597706, "theta": 6.211884, "log_evidence": -31.311347}


@model
def schools(centred):
    mu = yield from sample(Normal(0, 5), "mu")
    tau = yield from sample(HalfCauchy(5), "tau")
    first = 0.0
    for j in range(8):
        if centred:
            theta = yield from sample(Normal(mu, tau))
        else:
            theta = mu + tau * (yield from sample(Normal(0, 1)))
        yield from observe(Normal(theta, ERRORS[j]), EFFECTS[j])
        first = theta if j == 0 else first
    return first


@model
def regression(x, y):
    beta = np.zeros(x.shape[1])
    for j in range(x.shape[1]):
        beta[j] = yield from sample(Normal(0, 10), "beta")
    yield from observe(Normal(x @ beta, 1.0), y)


def regression_problem(rows, columns):
    """The data, the posterior's mean and standard deviations, and the log evidence."""
    rng = np.random.default_rng(0)
    x = 0.3 * rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    y = x @ rng.normal(size=columns) + rng.normal(size=rows)
    precision = x.T @ x + np.eye(columns) / 100
    mean = np.linalg.solve(precision, x.T @ y)
    misfit = y @ y - mean @ precision @ mean + np.linalg.slogdet(100 * precision)[1]
    log_evidence = -(misfit + rows * math.log(2 * math.pi)) / 2
    return (x, y), mean, np.sqrt(np.linalg.inv(precision).diagonal()), log_evidence


@model
def two_modes(size):
    """A quarter of the mass is around -10 in each coordinate, and the rest around 10."""
    low = high = 0.0
    x = 0.0
    for _ in range(size):
        x = yield from sample(Normal(0, 10))
        prior = Normal(0, 10).log_density(x)
        low += Normal(-10, 0.1).log_density(x) - prior
        high += Normal(10, 0.2).log_density(x) - prior
    top = max(low, high)
    yield from factor(top + math.log(0.25 * math.exp(low - top) + 0.75 * math.exp(high - top)))
    return x > 0


def log_marginal(data, prior_sd):
    """Of unit-variance data around one unknown mean, whose prior is N(0, prior_sd)."""
    count, spread = len(data), 1 + len(data) * prior_sd**2
    misfit = sum(y * y for y in data) - prior_sd**2 * sum(data) ** 2 / spread
    return -(misfit + math.log(spread) + count * math.log(2 * math.pi)) / 2


@model
def one_mean(data, prior_sd):
    mean = yield from sample(Normal(0, prior_sd), "mean")
    for y in data:
        yield from observe(Normal(mean, 1), y)
    return mean


@model
def one_mean_or_two(left, right):
    two = yield from sample(Bernoulli(0.5))
    first = second = yield from sample(Normal(0, 10))
    if two:
        second = yield from sample(Normal(0, 10))
    yield from observe(Normal(first, 1), left)
    yield from observe(Normal(second, 1), right)
    return two


@model
def ordered_pair(data):
    low = yield from sample(Normal(0, 10))
    high = yield from sample(Normal(0, 10))
    yield from condition(low < high)
    yield from observe(Normal(low, 1), data)
    yield from observe(Normal(high, 1), data)
    return high - low


@model
def change_point(counts):
    change = yield from sample(DiscreteUniform(1, len(counts) - 1))
    before = yield from sample(DiscreteUniform(1, 30))
    after = yield from sample(DiscreteUniform(1, 30))
    for t in range(len(counts)):
        yield from observe(Poisson(before if t < change else after), counts[t])
    return change
