"""Track a position and a velocity in the plane from noisy positions."""

import numpy as np

from ppl import Program, infer, model, observe, sample
from ppl.dist import MvNormal, Normal
from ppl.examples.kalman import Smoothed, kalman
from ppl.numerics.arrays import Floats

MOTION = np.kron([[1.0, 1.0], [0.0, 1.0]], np.eye(2))
MOTION_COV = 0.1 * np.kron([[1 / 3, 1 / 2], [1 / 2, 1.0]], np.eye(2))
SENSOR_SD = 1.5


@model
def track(readings: Floats) -> Program[Floats]:
    state = yield from sample(Normal(np.zeros(4), 1.0))
    for t, reading in enumerate(readings):
        if t > 0:
            state = yield from sample(MvNormal(MOTION @ state, MOTION_COV))
        yield from observe(Normal(state[:2], SENSOR_SD), reading)
    return state


def simulated(steps: int = 30) -> Floats:
    rng = np.random.default_rng(0)
    states = [rng.normal(size=4)]
    while len(states) < steps:
        states.append(MOTION @ states[-1] + np.linalg.cholesky(MOTION_COV) @ rng.normal(size=4))
    return rng.normal(np.array(states)[:, :2], SENSOR_SD)


def exact(readings: Floats) -> Smoothed:
    return kalman(
        readings,
        first_mean=np.zeros(4),
        first_cov=np.eye(4),
        motion=MOTION,
        motion_cov=MOTION_COV,
        sensor=np.eye(2, 4),
        sensor_cov=SENSOR_SD**2 * np.eye(2),
    )


def main() -> None:
    post, truth = infer.smc(track(simulated()), particles=50_000, seed=1), exact(simulated())
    print(
        f"{post.backend}: log evidence {post.log_evidence:.2f}, last state {post.mean().round(2)}"
    )
    print(f"Kalman: log evidence {truth.log_evidence:.2f}, last state {truth.means[-1].round(2)}")


if __name__ == "__main__":
    main()
