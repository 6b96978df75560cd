"""Small random programs, as trees that know their own meaning."""

from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from ppl.dist import Categorical
from ppl.lang.effects import DiscreteProgram, sample, score
from ppl.lang.model import Model, model
from ppl.measure import Mass
from ppl.stack import InferenceRepresentation, K

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

T = TypeVar("T", bound=InferenceRepresentation)

_WEIGHTS = tuple(map(Fraction, ("2", "0", "1/3", "1", "5/2")))
_ODDS = tuple(
    tuple(map(Fraction, odds.split())) for odds in ("1/2 1/2", "1/3 2/3", "0 1", "1/6 1/2 1/3")
)


@attrs.frozen(repr=False)
class SmallProgram:
    """Score each of `scores`; then go on with a random branch, or return `value` if none is."""

    value: int = 0
    scores: tuple[Fraction, ...] = ()
    branches: tuple[tuple[Fraction, "SmallProgram"], ...] = ()

    def mass(self) -> Mass[int]:
        """Its meaning, worked out without any representation."""
        parts = [(chance, branch.mass()) for chance, branch in self.branches]
        measure = Mass.mixture(parts) if parts else Mass.dirac(self.value)
        for weight in self.scores:
            measure = measure.scaled(weight)
        return measure

    def computation(self, representation: T) -> K[T, int]:
        result = representation.pure(self.value)
        if self.branches:
            choice = representation.choose([chance for chance, _ in self.branches])
            branches = [branch.computation(representation) for _, branch in self.branches]
            result = representation.bind(choice, branches.__getitem__)
        for weight in reversed(self.scores):
            result = representation.bind(representation.score(weight), _always(result))
        return result

    def model(self) -> Model[int, Any]:
        return _follow(self)

    def __repr__(self) -> str:
        options = " | ".join(f"{chance}: {branch!r}" for chance, branch in self.branches)
        last = f"choose({options})" if options else f"return {self.value}"
        return "; ".join([*(f"score({weight})" for weight in self.scores), last])


def _always(computation: K[T, int]) -> Callable[[object], K[T, int]]:
    return lambda _: computation


@model
def _follow(program: SmallProgram) -> DiscreteProgram[int]:
    while True:
        for weight in program.scores:
            yield from score(weight)
        if not program.branches:
            return program.value
        index = yield from sample(Categorical([chance for chance, _ in program.branches]))
        program = program.branches[index][1]


def generate(pick: Callable[[int], int], depth: int, max_scores: int = 2) -> SmallProgram:
    """The program that `pick(n)`, a choice among range(n), selects. Zeros give the simplest."""
    scores = tuple(_WEIGHTS[pick(len(_WEIGHTS))] for _ in range(pick(max_scores + 1)))
    if depth == 0 or pick(4) == 0:
        return SmallProgram(pick(3), scores)
    odds = _ODDS[pick(len(_ODDS))]
    return SmallProgram(0, scores, tuple((p, generate(pick, depth - 1, max_scores)) for p in odds))


def programs(depth: int = 2) -> "SearchStrategy[SmallProgram]":
    """A Hypothesis strategy of programs whose runs make up to `depth` choices.

    Runs make unequal numbers of scores, and some of the scores and probabilities are zero.
    """
    try:
        from hypothesis import strategies
    except ImportError as error:
        raise ImportError("check.programs() needs Hypothesis: pip install 'ppl[check]'") from error
    if not isinstance(depth, int) or depth < 0:
        raise ValueError(f"depth must be an integer, 0 or more, but it is {depth!r}.")

    @strategies.composite
    def program(draw: strategies.DrawFn) -> SmallProgram:
        return generate(lambda count: draw(strategies.integers(0, count - 1)), depth)

    return program()
