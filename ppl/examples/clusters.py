"""A mixture with an unknown number of clusters, which each particle keeps in its own dict."""

import math
from collections.abc import Sequence

from ppl import DiscreteProgram, infer, model, observe, sample
from ppl.dist import Choice, Normal

POINTS = [-4.1, 3.9, -3.6, 0.2, 4.4, -4.3, 3.7, 0.5]
CENTRE_SD, POINT_SD = 4.0, 0.6


def next_point(members: Sequence[float]) -> Normal[float]:
    """Given the points already in a cluster, with its centre integrated out."""
    variance = 1 / (1 / CENTRE_SD**2 + len(members) / POINT_SD**2)
    return Normal(variance * sum(members) / POINT_SD**2, math.sqrt(variance + POINT_SD**2))


@model
def cluster_count(points: Sequence[float], concentration: float = 1.0) -> DiscreteProgram[int]:
    """A point joins a cluster in proportion to its size, or starts a new one."""
    clusters: dict[int, list[float]] = {}
    for point in points:
        sizes = [len(members) for members in clusters.values()]
        label = yield from sample(Choice([*clusters, len(clusters)], [*sizes, concentration]))
        members = clusters.setdefault(label, [])
        yield from observe(next_point(members), point)
        members.append(point)
    return len(clusters)


def main() -> None:
    m = cluster_count(POINTS)
    for name, post in (("SMC", infer.smc(m, particles=5_000, seed=1)), ("exact", infer.exact(m))):
        chances = ", ".join(f"{count}: {post.prob(count):.2f}" for count in range(2, 7))
        print(f"{name} on {post.backend}: log evidence {post.log_evidence:.2f}; clusters {chances}")


if __name__ == "__main__":
    main()
