"""The level of the Nile at Aswan, by a particle filter and by the Kalman filter.

The data are the annual flows from 1871 to 1970 (Cobb 1978; public domain).
"""

import math
from collections.abc import Sequence
from importlib.resources import files

from ppl import Program, infer, model, observe, sample
from ppl.dist import Normal
from ppl.examples.kalman import Smoothed, kalman

FIRST_YEAR = 1871
LEVEL_VARIANCE, FLOW_VARIANCE = 1469.1, 15099.0


def flows() -> list[float]:
    _, *rows = files("ppl.examples").joinpath("nile.csv").read_text().split()
    return [float(row.split(",")[1]) for row in rows]


@model
def level(flows: Sequence[float]) -> Program[float]:
    x = yield from sample(Normal(1000, 200), "level")
    yield from observe(Normal(x, math.sqrt(FLOW_VARIANCE)), flows[0])
    for flow in flows[1:]:
        x = yield from sample(Normal(x, math.sqrt(LEVEL_VARIANCE)), "level")
        yield from observe(Normal(x, math.sqrt(FLOW_VARIANCE)), flow)
    return x


def exact(flows: Sequence[float]) -> Smoothed:
    return kalman(
        flows,
        first_mean=1000,
        first_cov=200**2,
        motion=1,
        motion_cov=LEVEL_VARIANCE,
        sensor=1,
        sensor_cov=FLOW_VARIANCE,
    )


def main() -> None:
    post, truth = infer.smc(level(flows()), particles=100_000, seed=1), exact(flows())
    means, sds = post.mean("level"), post.sd("level")
    print(f"100,000 particles on the {post.backend} back end\n")
    print(f"{'':14}{'SMC':>20}{'Kalman':>20}")
    print(f"{'log evidence':14}{post.log_evidence:20.4f}{truth.log_evidence:20.4f}")
    for year in (1871, 1898, 1970):
        t = year - FIRST_YEAR
        found, known = (
            f"{means[t]:.1f} (sd {sds[t]:.1f})",
            f"{truth.means[t, 0]:.1f} (sd {truth.sds[t, 0]:.1f})",
        )
        print(f"{f'level in {year}':14}{found:>20}{known:>20}")


if __name__ == "__main__":
    main()
