"""The models' constants, data and exact answers. Every contender imports this, so numpy only."""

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


def volatility_log_evidence(steps):
    """By quadrature on a grid."""
    x, spacing = np.linspace(MU - 8 * STATIONARY_SD, MU + 8 * STATIONARY_SD, 200, retstep=True)
    initial = spacing * _normal_density(x, MU, STATIONARY_SD)
    transition = spacing * _normal_density(x, MU + RHO * (x[:, None] - MU), SIGMA)
    likelihoods = (_normal_density(y, 0, np.exp(x / 2)) for y in volatility_data(steps))
    return _forward(initial, transition, likelihoods)[0]


def hmm_last_state_mean(steps):
    return float(_forward(INITIAL, TRANSITION, np.array(EMISSION).T[hmm_data(steps)])[1][1])


def geometric_mean():
    ratio = (1 - SUCCESS) * np.exp(SLOPE)
    return float(ratio / (1 - ratio))
