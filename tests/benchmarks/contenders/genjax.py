"""GenJAX's own init, extend and systematic resampling, in a scan."""

import jax
import jax.numpy as jnp

from ..problems import MU, RHO, SIGMA, STATIONARY_SD, volatility_data
from ..timing import measure

jax.config.update("jax_enable_x64", True)


def volatility(particles, steps):
    import genjax  # only once JAX is in double precision
    from genjax.inference import smc

    @genjax.gen
    def step_model(mean, sd):
        x = genjax.normal(mean, sd) @ "x"
        genjax.normal(jnp.float64(0), jnp.exp(x / 2)) @ "y"
        return MU + RHO * (x - MU), jnp.float64(SIGMA)

    def step(cloud, y):
        cloud = jax.lax.cond(
            cloud.effective_sample_size() < particles / 2,
            lambda cloud: smc.resample(cloud, method="systematic"),
            lambda cloud: cloud,
            cloud,
        )
        return smc.extend(cloud, step_model, cloud.traces.get_retval(), {"y": y}), None

    def infer(start, ys):
        cloud = smc.init(step_model, start, genjax.const(particles), {"y": ys[0]})
        return jax.lax.scan(step, cloud, ys[1:])[0]

    @jax.jit
    def run(seed, ys):
        start = jnp.float64(MU), jnp.float64(STATIONARY_SD)
        return genjax.seed(infer)(jax.random.key(seed), start, ys).log_marginal_likelihood()

    ys = jnp.asarray(volatility_data(steps))
    return measure(lambda seed: run(seed, ys))
