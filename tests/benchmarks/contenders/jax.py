"""Filters written by hand in JAX, one for each model."""

import math

import jax
import jax.numpy as jnp
from jax import lax, random

from .. import problems as p
from ..timing import measure

jax.config.update("jax_enable_x64", True)

_LOG_2PI = math.log(2 * math.pi)
_PREDRAW_LIMIT = 1_000_000  # up to this many, it is faster to draw all the noise before the loop


def _systematic(u, weights):
    """Ancestors in linear time: mark where each particle's offspring end, then count the marks."""
    n = len(weights)
    cdf = jnp.cumsum(weights)
    ends = jnp.ceil(cdf[:-1] * (n / cdf[-1]) - u).astype(jnp.int32)
    return jnp.cumsum(jnp.zeros(n, jnp.int32).at[ends].add(1, mode="drop"))


def _filter(n, ys, draw, first, move, log_likelihood):
    """`draw(key, shape)` gives the noise for `first(noise)` and `move(x, noise)`."""
    steps = len(ys)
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
        x = move(x, noise if predraw else draw(noise, (n,)))
        return (x, log_w + log_likelihood(x, y), log_z), None

    @jax.jit
    def run(seed, ys):
        k0, k1, k2 = random.split(random.key(seed), 3)
        x = first(draw(k0, (n,)))
        noise = draw(k1, (steps - 1, n)) if predraw else random.split(k1, steps - 1)
        inputs = ys[1:], random.uniform(k2, (steps - 1,)), noise
        (_, log_w, log_z), _ = lax.scan(step, (x, log_likelihood(x, ys[0]), 0.0), inputs)
        return log_z + jax.nn.logsumexp(log_w) - jnp.log(n)

    ys = jnp.asarray(ys)
    return measure(lambda seed: run(seed, ys))


def _autoregressive(particles, ys, log_likelihood):
    return _filter(
        particles,
        ys,
        random.normal,
        lambda noise: p.MU + p.STATIONARY_SD * noise,
        lambda x, noise: p.MU + p.RHO * (x - p.MU) + p.SIGMA * noise,
        log_likelihood,
    )


def volatility(particles, steps):
    return _autoregressive(
        particles,
        p.volatility_data(steps),
        lambda x, y: -0.5 * (_LOG_2PI + x + y * y * jnp.exp(-x)),
    )


def counts(particles, steps):
    return _autoregressive(
        particles,
        p.count_data(steps).astype(float),
        lambda x, y: y * (x + p.LOG_EXPOSURE) - jnp.exp(x + p.LOG_EXPOSURE) - lax.lgamma(y + 1),
    )


def regimes(particles, steps):
    means, sds = jnp.array(p.REGIME_MEANS), jnp.array(p.REGIME_SDS)

    def log_likelihood(high, y):
        each = -0.5 * (_LOG_2PI + ((y - means) / sds) ** 2) - jnp.log(sds)
        return jnp.where(high, each[1], each[0])

    return _filter(
        particles,
        p.regime_data(steps),
        random.uniform,
        lambda u: u < p.SWITCH,
        lambda high, u: high ^ (u < p.SWITCH),
        log_likelihood,
    )


def tracker(particles, steps):
    factor = jnp.linalg.cholesky(p.MOTION_COV)
    return _filter(
        particles,
        p.tracker_data(steps),
        lambda key, shape: random.normal(key, (*shape, 4)),
        lambda noise: noise,
        lambda x, noise: x @ p.MOTION.T + noise @ factor.T,
        lambda x, y: (
            -0.5 * (((y - x[:, :2]) / p.SENSOR_SD) ** 2).sum(1)
            - _LOG_2PI
            - 2 * math.log(p.SENSOR_SD)
        ),
    )


def conditional(particles, steps, sweeps):
    """Multinomial resampling and backward sampling. The reference stays in slot 0."""
    phi, method = p.PHI, "compare_all" if particles <= 64 else "scan"

    def draw(log_w, u):
        cdf = jnp.cumsum(jnp.exp(log_w - log_w.max()))
        return jnp.searchsorted(cdf, u * cdf[-1], method=method if u.ndim else "compare_all")

    def forward(x, inputs):
        y_before, kept, u, noise = inputs
        x = (phi * x[draw(-0.5 * (y_before - x) ** 2, u)] + noise).at[0].set(kept)
        return x, x

    def backward(following, inputs):
        x, y, u = inputs
        chosen = x[draw(-0.5 * ((y - x) ** 2 + (following - phi * x) ** 2), u)]
        return chosen, chosen

    def sweep(ys, path, key):
        k0, k1, k2 = random.split(key, 3)
        noise, back = random.normal(k0, (steps, particles)), random.uniform(k2, (steps,))
        first = (p.LINEAR_SD * noise[0]).at[0].set(path[0])
        inputs = ys[:-1], path[1:], random.uniform(k1, (steps - 1, particles)), noise[1:]
        x, rest = lax.scan(forward, first, inputs)
        history = jnp.concatenate([first[None], rest[:-1]])
        last = x[draw(-0.5 * (ys[-1] - x) ** 2, back[-1])]
        _, head = lax.scan(backward, last, (history, ys[:-1], back[:-1]), reverse=True)
        path = jnp.append(head, last)
        return path, path.mean()

    @jax.jit
    def run(seed, ys, path):
        keys = random.split(random.key(seed), sweeps)
        return lax.scan(lambda path, key: sweep(ys, path, key), path, keys)[1].mean()

    ys, start = map(jnp.asarray, (p.linear_data(steps), p.linear_smoothed(steps)))
    return measure(lambda seed: run(seed, ys, start))
