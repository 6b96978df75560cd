"""A filter written by hand in JAX, for this one model."""

import jax
import jax.numpy as jnp
from jax import lax, random

from ..problems import MU, RHO, SIGMA, STATIONARY_SD, volatility_data
from ..timing import measure

jax.config.update("jax_enable_x64", True)

_PREDRAW_LIMIT = 1_000_000  # up to this many, it is faster to draw all the noise before the loop


def _systematic(u, weights):
    """Ancestors in linear time: mark where each particle's offspring end, then count the marks."""
    n = len(weights)
    cdf = jnp.cumsum(weights)
    ends = jnp.ceil(cdf[:-1] * (n / cdf[-1]) - u).astype(jnp.int32)
    return jnp.cumsum(jnp.zeros(n, jnp.int32).at[ends].add(1, mode="drop"))


def _log_likelihood(x, y):
    return -0.5 * (jnp.log(2 * jnp.pi) + x + y * y * jnp.exp(-x))


def volatility(particles, steps):
    n = particles
    predraw = n * steps <= _PREDRAW_LIMIT

    def step(state, inputs):
        x, log_w, log_z = state
        y, u, noise = inputs
        top = log_w.max()
        weights = jnp.exp(log_w - top)
        total = weights.sum()
        x, log_w, log_z = lax.cond(
            total**2 < 0.5 * n * (weights @ weights),
            lambda: (x[_systematic(u, weights)], jnp.zeros(n), log_z + top + jnp.log(total / n)),
            lambda: (x, log_w, log_z),
        )
        x = MU + RHO * (x - MU) + SIGMA * (noise if predraw else random.normal(noise, (n,)))
        return (x, log_w + _log_likelihood(x, y), log_z), None

    @jax.jit
    def run(seed, ys):
        k0, k1, k2 = random.split(random.key(seed), 3)
        x = MU + STATIONARY_SD * random.normal(k0, (n,))
        noise = random.normal(k1, (steps - 1, n)) if predraw else random.split(k1, steps - 1)
        inputs = ys[1:], random.uniform(k2, (steps - 1,)), noise
        (_, log_w, log_z), _ = lax.scan(step, (x, _log_likelihood(x, ys[0]), 0.0), inputs)
        return log_z + jax.nn.logsumexp(log_w) - jnp.log(n)

    ys = jnp.asarray(volatility_data(steps))
    return measure(lambda seed: run(seed, ys))
