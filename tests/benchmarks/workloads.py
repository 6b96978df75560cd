"""What is timed. A workload yields comparisons: lists of entries, with ratios to the first.

To add one, write a function here, list it in WORKLOADS, and give each contender a function that
takes the problem's sizes.
"""

import functools
import math
from typing import NamedTuple

from ppl.examples import tracker

from . import problems


class Problem(NamedTuple):
    """One call does `units` of work, and its answer must be within `tolerance` of `expected`."""

    sizes: dict[str, int]
    unit: str
    units: int
    expected: float
    tolerance: float


class Entry(NamedTuple):
    """`function` is "module.name" in contenders/, called with the sizes and the options."""

    label: str
    function: str
    problem: Problem
    options: dict


def entry(label, function, problem, **options):
    return Entry(label, function, problem, options)


def _filtering(particles, steps):
    # The log evidence is about normal, with this variance or less, and a bias of half of it.
    variance = 0.45 * steps / particles
    return Problem(
        {"particles": particles, "steps": steps},
        "particle-step",
        particles * steps,
        problems.volatility_log_evidence(steps),
        tolerance=5 * math.sqrt(variance) + variance / 2,
    )


def _enumerating(steps):
    return Problem({"steps": steps}, "step", steps, problems.hmm_last_state_mean(steps), 1e-9)


def _moving(steps, moves):
    # A sweep of `steps` moves gives about a third of an independent draw.
    tolerance = min(1.0, 5 * 0.5 * math.sqrt(3 * steps / moves))
    sizes = {"steps": steps, "moves": moves}
    return Problem(sizes, "MH step", moves, problems.hmm_last_state_mean(steps), tolerance)


def volatility():
    """Particle filter on stochastic volatility. The answer is the log evidence."""
    for particles, steps in (100, 1000), (1000, 1000), (10**4, 1000), (10**5, 100), (10**6, 20):
        problem = _filtering(particles, steps)
        # The default weighs the cost of compiling, so it may run a small job in Python.
        forced = entry("ppl, native", "ours.volatility", problem, backend="native")
        yield [
            *([forced] if particles < 10**4 else []),
            entry("ppl", "ours.volatility", problem),
            entry("ppl, composed by hand", "ours.composed", problem, backend="native"),
            entry("JAX, hand-written", "jax.volatility", problem),
            entry("cuthbert", "cuthbert.volatility", problem),
            entry("GenJAX", "genjax.volatility", problem),
            entry("particles", "particles.volatility", problem),
            entry("particles, hand-written model", "particles.hand_written", problem),
        ]


def other_models():
    """Particle filters on counts, on a regime switch, and on a state of four dimensions."""
    steps = 200
    evidence = {
        "counts": (problems.count_log_evidence(steps), 2),
        "regimes": (problems.regime_log_evidence(steps), 2),
        "tracker": (tracker.exact(problems.tracker_data(steps)).log_evidence, 40),
    }
    for name, (expected, difficulty) in evidence.items():
        for particles in 1000, 10**5:
            variance = difficulty * steps / particles
            sizes = {"particles": particles, "steps": steps}
            problem = Problem(
                sizes,
                "particle-step",
                particles * steps,
                expected,
                5 * math.sqrt(variance) + variance / 2,
            )
            yield [
                entry(f"ppl, {name}", f"ours.{name}", problem),
                entry("JAX, hand-written", f"jax.{name}", problem),
            ]


def interpreted():
    """The same filter without compilation. WebPPL resamples at every step, having no ESS rule."""
    for particles in 100, 1000:
        problem = _filtering(particles, 100)
        yield [
            entry("ppl", "ours.volatility", problem, backend="python"),
            entry("WebPPL", "webppl.volatility", problem),
        ]


def linearity():
    """The same filter on longer series. Ratios near 1 or below mean linear time."""
    for backend, particles in ("native", 1000), ("python", 50):
        series = [_filtering(particles, steps) for steps in (100, 1000, 10_000)]
        for label, function in ("ppl", "ours.volatility"), ("ppl, xs.append(x)", "ours.with_path"):
            yield [entry(label, function, problem, backend=backend) for problem in series]


def geometric():
    """Likelihood weighting of a recursive geometric. The answer is the posterior mean."""
    for runs in 1000, 20_000:  # WebPPL's time per run grows with their number
        tolerance = 5 * 1.6 / math.sqrt(runs)
        problem = Problem({"runs": runs}, "run", runs, problems.geometric_mean(), tolerance)
        yield [
            entry("ppl", "ours.geometric", problem),
            entry("WebPPL", "webppl.geometric", problem),
        ]


def hmm():
    """Exact inference on a hidden Markov model written as a loop. The answer is P(last state)."""
    problem = _enumerating(1000)
    yield [
        entry("ppl", "ours.hmm", problem),
        entry("pgmpy", "pgmpy.hmm", problem),
        entry("pgmpy, given the best order", "pgmpy.hmm", problem, ordered=True),
        *(entry("ppl", "ours.hmm", _enumerating(steps)) for steps in (10_000, 100_000)),
    ]


def metropolis():
    """Single-site MH on the hidden Markov model. The answer is P(last state), roughly."""
    for steps in 100, 1000, 10_000:
        problem = functools.partial(_moving, steps)
        peers = [
            entry(
                "WebPPL, incremental", "webppl.metropolis", problem(20_000), method="incrementalMH"
            ),
            entry("WebPPL", "webppl.metropolis", problem(2000), method="MCMC"),
        ]
        yield [
            entry("ppl", "ours.metropolis", problem(2_000_000), backend="native"),
            entry("ppl, python", "ours.metropolis", problem(50_000), backend="python"),
            *(peers if steps < 10_000 else []),
        ]


def conditional():
    """Conditional SMC on a linear Gaussian model. The answer is the state's average over time."""
    truth = float(problems.linear_smoothed(200).mean())
    for particles in 8, 64, 1024:

        def problem(sweeps, particles=particles):
            sizes = {"particles": particles, "steps": 200, "sweeps": sweeps}
            return Problem(sizes, "sweep", sweeps, truth, 5 * 0.07 * math.sqrt(5 / sweeps))

        long = problem(max(30, 8000 // particles))
        yield [
            entry('ppl, "bs"', "ours.conditional", long, rule="bs", resampling="multinomial"),
            entry('ppl, "cm-bs"', "ours.conditional", long),
            entry('JAX, hand-written "bs"', "jax.conditional", long),
            entry("particles", "particles.conditional", problem(5)),
        ]


def marginal():
    """PMMH on stochastic volatility, from the true parameters. The answer is mu, roughly."""

    def problem(iterations):
        sizes = {"particles": 100, "steps": 1000, "iterations": iterations}
        return Problem(sizes, "iteration", iterations, problems.MU, 0.8)

    yield [
        entry("ppl", "ours.marginal", problem(1000)),
        entry("particles", "particles.marginal", problem(5)),
    ]


def startup():
    """`import ppl`, whose answer counts heavy libraries loaded, and first calls in a process."""
    yield [entry("ppl", "startup.import_ppl", Problem({}, "import", 1, 0, 0))]
    cases = {"cached model": [], "new model": ["models"], "new install": ["models", "kernels"]}
    for name, of, problem in (
        ("smc", "volatility", _filtering(1000, 100)),
        ("mh", "metropolis", _moving(20, 100_000)),
    ):
        once, options = problem._replace(unit="call", units=1), {"of": of, "backend": "native"}
        yield [
            entry(f"{name}, {case}", "startup.first_call", once, without=without, **options)
            for case, without in cases.items()
        ]


WORKLOADS = {
    f.__name__: f
    for f in (
        volatility,
        other_models,
        interpreted,
        linearity,
        geometric,
        hmm,
        metropolis,
        conditional,
        marginal,
        startup,
    )
}
