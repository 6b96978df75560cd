"""The particles library."""

import numpy as np
from particles import SMC, FeynmanKac, distributions, kalman, mcmc, state_space_models

from ..problems import (
    MU,
    PHI,
    RHO,
    SIGMA,
    STATIONARY_SD,
    linear_data,
    linear_smoothed,
    volatility_data,
)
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


def conditional(particles, steps, sweeps):
    model = kalman.LinearGauss(rho=PHI, sigmaX=1.0, sigmaY=1.0)
    feynman_kac = state_space_models.Bootstrap(ssm=model, data=linear_data(steps))
    start = linear_smoothed(steps)

    def call(seed):
        np.random.seed(seed)
        path, total = start, 0.0
        for _ in range(sweeps):
            smc = mcmc.CSMC(fk=feynman_kac, N=particles, ESSrmin=1.0, xstar=path)
            smc.run()
            path = smc.hist.backward_sampling_ON2(1)  # linear for one path
            total += np.mean(path)
        return total / sweeps

    return measure(call)


def marginal(particles, steps, iterations):
    prior = distributions.StructDist(
        {
            "mu": distributions.Normal(scale=2.0),
            "rho": distributions.Uniform(a=-1.0, b=1.0),
            "sigma": distributions.Gamma(a=2.0, b=2.0),
        }
    )
    start, data = np.empty(1, dtype=prior.dtype), volatility_data(steps)
    start["mu"], start["rho"], start["sigma"] = MU, RHO, SIGMA

    def call(seed):
        np.random.seed(seed)
        chain = mcmc.PMMH(
            ssm_cls=state_space_models.StochVol,
            prior=prior,
            data=data,
            Nx=particles,
            niter=iterations,
            theta0=start,
            adaptive=False,
            rw_cov=1e-5 * np.eye(3),  # a proposal outside the prior would skip its filter
        )
        chain.run()
        return chain.chain.theta["mu"].mean()

    return measure(call)
