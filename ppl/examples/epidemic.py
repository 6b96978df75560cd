"""An outbreak in a small community, from made-up daily case counts with gaps."""

import math
from collections.abc import Sequence

from ppl import DiscreteProgram, infer, model, observe, sample
from ppl.dist import Binomial, Poisson

CASES = [1, 0, 2, None, 3, 4, None, None, 2, 1, 0, 1]


@model
def outbreak(
    cases: Sequence[int | None], people: int = 20, contact: float = 0.9, recovery: float = 0.3
) -> DiscreteProgram[int]:
    """Returns how many were never infected. About 80% of new cases are reported."""
    susceptible, infected = people - 2, 2
    for reported in cases:
        risk = 1 - math.exp(-contact * infected / people)
        new = yield from sample(Binomial(susceptible, risk), "new cases")
        yield from observe(Poisson(0.8 * new + 0.05), reported, skip_missing=True)
        susceptible -= new
        infected += new - (yield from sample(Binomial(infected, recovery)))
    return susceptible


def main() -> None:
    for post in (
        infer.smc(outbreak(CASES), particles=50_000, seed=1),
        infer.exact(outbreak(CASES)),
    ):
        print(
            f"{post.backend}: log evidence {post.log_evidence:.3f}, never infected "
            f"{post.mean():.2f}"
        )
        print("  new cases by day:", *(f"{count:.1f}" for count in post.mean("new cases")))


if __name__ == "__main__":
    main()
