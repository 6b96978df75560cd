"""cuthbert's particle filter."""

import cuthbert
import jax
import jax.numpy as jnp
from cuthbert.smc import particle_filter
from cuthbertlib.resampling import adaptive, systematic
from jax import random
from jax.scipy.stats import norm

from ..problems import MU, RHO, SIGMA, STATIONARY_SD, volatility_data
from ..timing import measure

jax.config.update("jax_enable_x64", True)


def volatility(particles, steps):
    # cuthbert's initial state is unobserved; it is stationary here, so the model is the same.
    smc = particle_filter.build_filter(
        init_sample=lambda key: MU + STATIONARY_SD * random.normal(key),
        propagate_sample=lambda key, x, y: MU + RHO * (x - MU) + SIGMA * random.normal(key),
        log_potential=lambda before, x, y: norm.logpdf(y, 0.0, jnp.exp(x / 2)),
        n_filter_particles=particles,
        resampling_fn=adaptive.ess_decorator(systematic.resampling, 0.5),
    )

    @jax.jit  # only the evidence leaves it, so the history can be dropped
    def run(seed, ys):
        k0, k1, k2 = random.split(random.key(seed), 3)
        # The first step needs a key apart from the one that drew the particles.
        start = smc.init_prepare(key=k0)._replace(key=k1)
        return cuthbert.filter(smc, ys, start, key=k2).log_normalizing_constant[-1]

    ys = jnp.asarray(volatility_data(steps))
    return measure(lambda seed: run(seed, ys))
