"""The evidence for a birth-death process on a tree of living species.

The lineages that left no descendants are simulated, so runs differ in how many scores they make.
"""

import math
from dataclasses import dataclass

import numpy as np

from ppl import Program, condition, infer, model, observe, sample, score
from ppl.dist import Exponential, Poisson, Uniform


@dataclass(frozen=True)
class Node:
    age: float
    children: tuple["Node", ...] = ()


@model
def dies_out(age: float, birth: float, death: float) -> Program[bool]:
    """Whether a lineage born at this age has no descendant today."""
    life = yield from sample(Exponential(death))
    if life > age:
        return False
    for _ in range((yield from sample(Poisson(birth * life)))):
        born = yield from sample(Uniform(age - life, age))
        if not (yield from dies_out(born, birth, death)):
            return False
    return True


@model
def descent(node: Node, birth: float, death: float) -> Program[None]:
    for child in node.children:
        length = node.age - child.age
        for _ in range((yield from sample(Poisson(birth * length)))):
            born = yield from sample(Uniform(child.age, node.age))
            yield from condition((yield from dies_out(born, birth, death)))
            yield from score(2)  # either of the two lineages could be the hidden one
        yield from observe(Poisson(death * length), 0)
        if child.children:
            yield from score(birth)
            yield from descent(child, birth, death)


def log_evidence(node: Node, birth: float, death: float) -> float:
    """In closed form, from the chance that a lineage has just one living descendant."""

    def log_single(age: float) -> float:
        decay = (birth - death) * age
        return -decay - 2 * math.log(birth - death * math.exp(-decay))

    return sum(
        log_single(node.age)
        - log_single(child.age)
        + (math.log(birth) + log_evidence(child, birth, death) if child.children else 0)
        for child in node.children
    )


def simulated(tips: int = 60) -> Node:
    """Join random pairs of lineages, going back in time."""
    rng, lineages, age = np.random.default_rng(0), [Node(0.0)] * tips, 0.0
    while len(lineages) > 1:
        age += float(rng.exponential(5 / len(lineages)))
        lineages.append(Node(age, tuple(lineages.pop(rng.integers(len(lineages))) for _ in "ab")))
    return lineages[0]


def main() -> None:
    tree, birth, death = simulated(), 0.25, 0.1
    post = infer.smc(descent(tree, birth, death), particles=10_000, seed=1)
    print(f"{post.backend}: log evidence {post.log_evidence:.2f}")
    print(f"closed form: {log_evidence(tree, birth, death):.2f}")


if __name__ == "__main__":
    main()
