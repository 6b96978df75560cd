"""How often one sweep of conditional SMC changes each state, beside the published rates.

The models and figures are from A. Corenflos, "Metropolized backward sampling for conditional
sequential Monte Carlo". Run as a program, it also saves a plot of the rates by step.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppl import InferenceWarning, Model, Program, infer, model, observe, record, sample
from ppl.dist import Normal
from ppl.numerics.arrays import Floats
from ppl.results.extras import require

RULES = ("bs", "fm-bs", "m-bs", "cm-bs")
PUBLISHED = {
    ("linear", 2): (0.310, 0.312, 0.419, 0.500),
    ("linear", 8): (0.749, 0.750, 0.782, 0.919),
    ("linear", 64): (0.960, 0.960, 0.962, 0.995),
    ("guided", 2): (0.418, 0.420, 0.539, 0.696),
    ("guided", 8): (0.824, 0.825, 0.843, 0.964),
    ("nonlinear", 2): (0.274, 0.277, 0.379, 0.450),
    ("nonlinear", 8): (0.685, 0.687, 0.732, 0.868),
}
STATIONARY_SD, NOISE_SD = 1 / math.sqrt(1 - 0.9**2), math.sqrt(10)


@model
def linear(ys: Sequence[float]) -> Program[None]:
    mean, sd = 0.0, STATIONARY_SD
    for y in ys:
        x = yield from sample(Normal(mean, sd), "x")
        yield from observe(Normal(x, 1.0), y)
        yield from record("expected y", x)
        mean, sd = 0.9 * x, 1.0


@model
def guided(ys: Sequence[float]) -> Program[None]:
    """Each state is proposed given the one before and its own reading."""
    mean, sd = 0.0, STATIONARY_SD
    for y in ys:
        gain = sd**2 / (sd**2 + 1)
        guide = Normal(mean + gain * (y - mean), math.sqrt(gain))
        x = yield from sample(Normal(mean, sd), "x", proposal=guide)
        yield from observe(Normal(x, 1.0), y)
        yield from record("expected y", x)
        mean, sd = 0.9 * x, 1.0


@model
def nonlinear(ys: Sequence[float]) -> Program[None]:
    mean, sd = 0.0, math.sqrt(5)
    for t, y in enumerate(ys, start=1):
        x = yield from sample(Normal(mean, sd), "x")
        yield from observe(Normal(x**2 / 20, NOISE_SD), y)
        yield from record("expected y", x**2 / 20)
        mean, sd = x / 2 + 25 * x / (1 + x**2) + 8 * math.cos(1.2 * (t + 1)), NOISE_SD


# Each model, its length and the sd of its readings.
MODELS: dict[str, tuple[Callable[[Sequence[float]], Model[None, Any]], int, float]] = {
    "linear": (linear, 200, 1.0),
    "guided": (guided, 200, 1.0),
    "nonlinear": (nonlinear, 100, NOISE_SD),
}


def update_rates(name: str, particles: int, rule: str, data_sets: int = 30) -> Floats:
    """By data set and step. A simulated path is a posterior draw, so it needs no warm-up."""
    of, steps, sd = MODELS[name]
    truth, rates = infer.prior(of([0.0] * steps), data_sets, seed=1, backend="python"), []
    readings = np.random.default_rng(2).normal(truth["expected y"], sd)
    for seed, (xs, ys) in enumerate(zip(truth["x"], readings)):
        with warnings.catch_warnings(action="ignore", category=InferenceWarning):  # short chains
            post = infer.csmc(
                of(ys.tolist()),
                particles,
                rule=rule,
                resampling="multinomial",
                draws=21,
                warmup=0,
                chains=1,
                init={"x": xs},
                seed=seed,
                backend="native",
            )
        rates.append(post.update_rate("x"))
    return np.array(rates)


def main(picture: str = "update_rates.png", data_sets: int = 30) -> None:
    figure = require("matplotlib.figure").Figure(figsize=(8, 2 * len(PUBLISHED)), layout="tight")
    print(f"{'':16}" + "".join(f"{rule:>24}" for rule in RULES))
    print(f"{'':16}" + f"{'found (se)  published':>24}" * len(RULES))
    for axes, ((name, particles), known) in zip(figure.subplots(len(PUBLISHED)), PUBLISHED.items()):
        label, cells = f"{name}, N = {particles}", ""
        for rule, published in zip(RULES, known):
            rates = update_rates(name, particles, rule, data_sets)
            error = rates.mean(axis=1).std(ddof=1) / math.sqrt(data_sets)
            cells += f"{f'{rates.mean():.3f} ({error:.3f})  {published:.3f}':>24}"
            axes.plot(rates.mean(axis=0), label=rule)
        print(f"{label:16}{cells}")
        axes.set(title=label, xlabel="step", ylabel="update rate")
    figure.axes[0].legend(ncols=len(RULES))
    figure.savefig(picture)


if __name__ == "__main__":
    main()
