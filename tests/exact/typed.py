"""For mypy, which reports each `ignore` here that hides no error."""

from typing import assert_type

from ppl import DiscreteProgram, Program, infer, model, observe, sample
from ppl.dist import Normal, Poisson
from ppl.results import ExactPosterior


@model
def count() -> DiscreteProgram[int]:
    n = yield from sample(Poisson(4))
    yield from observe(Normal(n, 1), 2.5)
    return n


@model
def level() -> Program[float]:
    return (yield from sample(Normal(0, 1)))


@model
def mislabelled() -> DiscreteProgram[float]:
    return (yield from sample(Normal(0, 1)))  # type: ignore[misc]


assert_type(infer.exact(count()), ExactPosterior[int])
infer.exact(level())  # type: ignore[arg-type]
