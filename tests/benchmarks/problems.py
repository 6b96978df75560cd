"""The models' constants, data and exact answers. Every contender imports this, so numpy only."""

import math

import numpy as np

# Stochastic volatility: x is a stationary AR(1) process, and y ~ Normal(0, exp(x / 2)).
MU, RHO, SIGMA = -1.0, 0.95, 0.25
STATIONARY_SD = SIGMA / (1 - RHO**2) ** 0.5

# A hidden Markov model with two states and two symbols; EMISSION[state][symbol].
INITIAL = (0.5, 0.5)
TRANSITION = ((0.7, 0.3), (0.3, 0.7))
EMISSION = ((0.9, 0.1), (0.2, 0.8))

# n counts failures before the first success, and has the log score SLOPE * n.
SUCCESS, SLOPE = 0.3, -0.5

# Counts: the same x, and y ~ Poisson(exp(x + LOG_EXPOSURE)).
LOG_EXPOSURE = 2.0

# Two regimes, starting from the first, each with its own Normal.
SWITCH, REGIME_MEANS, REGIME_SDS = 0.05, (0.0, 2.0), (1.0, 1.5)

# A position and a velocity in the plane, of which the position is seen.
MOTION = np.kron([[1.0, 1.0], [0.0, 1.0]], np.eye(2))
MOTION_COV = 0.1 * np.kron([[1 / 3, 1 / 2], [1 / 2, 1.0]], np.eye(2))
SENSOR_SD = 1.5


def count_data(steps):
    rng = np.random.default_rng(0)
    x, ys = rng.normal(MU, STATIONARY_SD), []
    for _ in range(steps):
        ys.append(rng.poisson(np.exp(x + LOG_EXPOSURE)))
        x = rng.normal(MU + RHO * (x - MU), SIGMA)
    return np.array(ys)


def regime_data(steps):
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random(steps) < SWITCH) % 2
    return rng.normal(np.take(REGIME_MEANS, states), np.take(REGIME_SDS, states))


def tracker_data(steps):
    rng = np.random.default_rng(0)
    states = [rng.normal(size=4)]
    while len(states) < steps:
        states.append(MOTION @ states[-1] + np.linalg.cholesky(MOTION_COV) @ rng.normal(size=4))
    return rng.normal(np.array(states)[:, :2], SENSOR_SD)


def volatility_data(steps):
    rng = np.random.default_rng(0)
    x, ys = rng.normal(MU, STATIONARY_SD), []
    for _ in range(steps):
        ys.append(rng.normal(0, np.exp(x / 2)))
        x = rng.normal(MU + RHO * (x - MU), SIGMA)
    return np.array(ys)


def hmm_data(steps):
    probs, ys = INITIAL, []
    for for_state, for_symbol in np.random.default_rng(0).random((steps, 2)).tolist():
        state = int(for_state < probs[1])
        ys.append(int(for_symbol < EMISSION[state][1]))
        probs = TRANSITION[state]
    return ys


def _normal_density(x, mean, sd):
    return np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))


def _forward(initial, transition, likelihoods):
    """The log evidence and the last filtering distribution of a finite chain."""
    predicted, transition, log_evidence = np.array(initial), np.array(transition), 0.0
    for likelihood in likelihoods:
        joint = predicted * likelihood
        log_evidence += np.log(joint.sum())
        filtered = joint / joint.sum()
        predicted = np.einsum("i,ij->j", filtered, transition)
    return float(log_evidence), filtered


def _autoregressive_log_evidence(ys, likelihood):
    """By quadrature on a grid."""
    x, spacing = np.linspace(MU - 8 * STATIONARY_SD, MU + 8 * STATIONARY_SD, 200, retstep=True)
    initial = spacing * _normal_density(x, MU, STATIONARY_SD)
    transition = spacing * _normal_density(x, MU + RHO * (x[:, None] - MU), SIGMA)
    return _forward(initial, transition, (likelihood(x, y) for y in ys))[0]


def volatility_log_evidence(steps):
    return _autoregressive_log_evidence(
        volatility_data(steps), lambda x, y: _normal_density(y, 0, np.exp(x / 2))
    )


def count_log_evidence(steps):
    def likelihood(x, y):
        return np.exp(y * (x + LOG_EXPOSURE) - np.exp(x + LOG_EXPOSURE) - math.lgamma(y + 1))

    return _autoregressive_log_evidence(count_data(steps), likelihood)


def regime_log_evidence(steps):
    transition = [[1 - SWITCH, SWITCH], [SWITCH, 1 - SWITCH]]
    likelihoods = (
        _normal_density(y, np.array(REGIME_MEANS), np.array(REGIME_SDS)) for y in regime_data(steps)
    )
    return _forward(transition[0], transition, likelihoods)[0]


def hmm_last_state_mean(steps):
    return float(_forward(INITIAL, TRANSITION, np.array(EMISSION).T[hmm_data(steps)])[1][1])


def geometric_mean():
    ratio = (1 - SUCCESS) * np.exp(SLOPE)
    return float(ratio / (1 - ratio))


# Linear Gaussian: x is a stationary AR(1) process with unit noise, and y ~ Normal(x, 1).
PHI = 0.9
LINEAR_SD = 1 / (1 - PHI**2) ** 0.5


def linear_data(steps):
    rng = np.random.default_rng(0)
    x, ys = rng.normal(0, LINEAR_SD), []
    for _ in range(steps):
        ys.append(rng.normal(x, 1))
        x = rng.normal(PHI * x, 1)
    return np.array(ys)


def linear_smoothed(steps):
    cov = LINEAR_SD**2 * PHI ** np.abs(np.subtract.outer(np.arange(steps), np.arange(steps)))
    return cov @ np.linalg.solve(cov + np.eye(steps), linear_data(steps))
