"""The particles library."""

import numpy as np
from particles import SMC, FeynmanKac, state_space_models

from ..problems import MU, RHO, SIGMA, STATIONARY_SD, volatility_data
from ..timing import measure


def _filter(feynman_kac, particles):
    def call(seed):
        np.random.seed(seed)
        smc = SMC(fk=feynman_kac, N=particles, resampling="systematic", ESSrmin=0.5, collect="off")
        smc.run()
        return smc.logLt

    return measure(call)


def volatility(particles, steps):
    """With the library's own model class."""
    model = state_space_models.StochVol(mu=MU, rho=RHO, sigma=SIGMA)
    return _filter(state_space_models.Bootstrap(ssm=model, data=volatility_data(steps)), particles)


def hand_written(particles, steps):
    """With a model class that avoids scipy.stats."""
    half_squares = 0.5 * volatility_data(steps) ** 2
    constant = -0.5 * np.log(2 * np.pi)

    class Volatility(FeynmanKac):
        def M0(self, N):
            return np.random.normal(MU, STATIONARY_SD, N)

        def M(self, t, xp):
            return RHO * xp + np.random.normal((1 - RHO) * MU, SIGMA, len(xp))

        def logG(self, t, xp, x):
            return constant - 0.5 * x - half_squares[t] * np.exp(-x)

    return _filter(Volatility(steps), particles)
