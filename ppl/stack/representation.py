"""What it takes to represent a probabilistic computation."""

import math
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from fractions import Fraction
from itertools import islice
from typing import Any, Protocol, Self, SupportsFloat, TypeVar, cast

from ppl.dist.base import DiscreteDist, Dist
from ppl.dist.finite import Choice
from ppl.errors import ModelError
from ppl.lang.addresses import Station
from ppl.measure.mass import ZERO, Mass, total_of
from ppl.numerics.streams import Rng, Stream
from ppl.numerics.weights import Weight, as_weight
from ppl.stack.kinds import K

A = TypeVar("A")
B = TypeVar("B")

MAX_SUPPORT = 2**16
NO_VALUE: Any = None  # what a run that has ended holds, whatever its type
_FAIR = (Fraction(1, 2),) * 2
_SEED_DIGIT = (Fraction(1, 16),) * 16


class ScoreRefusedError(ModelError):
    """A score reached a part of the stack whose computations must have total mass 1."""


class InferenceRepresentation(Protocol):
    """A way to represent programs that draw and score.

    Subclass it and write `pure`, `bind`, `choose` and `score`; the rest is derived. Write
    `meaning` too if it is exact. One without `meaning` is taken to be a sampler.
    """

    __slots__ = ()

    @abstractmethod
    def pure(self, value: A, /) -> K[Self, A]:
        """Means {value: 1}."""

    @abstractmethod
    def bind(self, computation: K[Self, A], then: Callable[[A], K[Self, B]], /) -> K[Self, B]:
        """Means meaning(computation).bind(lambda x: meaning(then(x)))."""

    @abstractmethod
    def choose(self, probabilities: Sequence[SupportsFloat], /) -> K[Self, int]:
        """Means {i: probabilities[i]}."""

    @abstractmethod
    def score(self, weight: SupportsFloat, /) -> K[Self, None]:
        """Means {None: weight}."""

    def meaning(self, computation: K[Self, A], /) -> Mass[A]:
        """The unnormalised measure that `computation` stands for."""
        raise TypeError(
            f"{self!r} is not exact, so it cannot compute a meaning. "
            "Build the same stack over Enum() instead."
        )

    @property
    def is_exact(self) -> bool:
        return type(self).meaning is not InferenceRepresentation.meaning

    def wrap(self, payload: Any, /) -> K[Self, A]:
        """Brand this representation's own data as a computation."""
        return cast("K[Self, A]", payload)

    def unwrap(self, computation: K[Self, A], /) -> Any:
        """The data that `wrap` branded."""
        return computation

    def as_weight(self, number: SupportsFloat, /) -> Weight:
        """A checked weight, in the form in which stacks on this base hold theirs."""
        return as_weight(number)

    def map(self, computation: K[Self, A], function: Callable[[A], B], /) -> K[Self, B]:
        return self.bind(computation, lambda value: self.pure(function(value)))

    def each(self, computations: Sequence[K[Self, A]], /) -> K[Self, Sequence[A]]:
        """Run the computations independently, and list their results."""
        if len(computations) <= 1:
            return self.map(computations[0], lambda x: [x]) if computations else self.pure([])
        # Halving keeps the depth logarithmic, even where bind calls its continuation at once.
        half = len(computations) // 2
        first, second = self.each(computations[:half]), self.each(computations[half:])
        return self.bind(first, lambda xs: self.map(second, lambda ys: [*xs, *ys]))

    def flip(self) -> K[Self, bool]:
        """A fair coin."""
        return self.map(self.choose(_FAIR), bool)

    def weigh(self, weight: SupportsFloat, /) -> K[Self, None]:
        """A score that never suspends."""
        return self.score(weight)

    def fail(self) -> K[Self, A]:
        """Means zero: the run has ended."""
        return self.map(self.weigh(ZERO), lambda _: NO_VALUE)

    def meet(self, station: Station, /) -> K[Self, None]:
        """Mark a point where particles may wait for each other. Means {None: 1}."""
        return self.pure(None)

    def draw(self, dist: Dist[A], /) -> K[Self, A]:
        """One value from `dist`."""
        if type(dist) is Choice:  # by position, since a model can tell two equal lists apart
            places = Choice(range(len(dist.values)), dist.weights)
            return self.map(self.choose(_masses(places, places.values)), dist.values.__getitem__)
        if isinstance(dist, DiscreteDist):
            values = list(islice(dist.support(), MAX_SUPPORT + 1))
            if len(values) <= MAX_SUPPORT:
                return self.map(self.choose(_masses(dist, values)), values.__getitem__)
            fault = f"has more than {MAX_SUPPORT:,} values. Use infer.exact, or a Sampler base"
        else:
            fault = "is continuous. Use a Sampler base, or a discrete distribution"
        if self.is_exact:
            raise ModelError(f"{self!r} lists every outcome, but {dist!r} {fault}.")
        return self.simulate(dist.sample)

    def draw_at(self, dist: Dist[A], address: Hashable, /) -> K[Self, A]:
        """`draw`, with the address by which a `Trace` finds the choice in another run."""
        return self.draw(dist)

    def simulate(self, function: Callable[[Rng], A], /) -> K[Self, A]:
        """Call `function` with a source of random numbers. Only a sampler can."""
        if self.is_exact:
            raise ModelError(f"{self!r} is exact, so it has no random numbers. Use choose().")

        def seeded(digits: Sequence[int]) -> A:
            return function(Stream(sum(digit << 4 * place for place, digit in enumerate(digits))))

        return self.map(self.each([self.choose(_SEED_DIGIT)] * 16), seeded)

    def unscored(self, computation: K[Self, A], /) -> K[Self, A]:
        """The same computation, refused if it is found not to have total mass 1."""
        if self.is_exact and not _is_one(self.meaning(computation).total):
            raise score_below_list()
        return computation

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def score_below_list() -> ScoreRefusedError:
    return ScoreRefusedError(
        "a score below a List would be counted once for every entry, so it is refused. "
        "Score in a W above the List: Pop(base) is W(List(base)), so call pop.score()."
    )


def require_representation(candidate: object, user: str) -> None:
    if InferenceRepresentation not in type(candidate).__mro__:
        raise TypeError(
            f"{user} needs a representation, but got {candidate!r}. Pass an instance, such as "
            "Sampler() or Enum(), of a subclass of InferenceRepresentation."
        )


def _is_one(weight: Weight) -> bool:
    return weight == 1 if isinstance(weight, Fraction) else math.isclose(weight, 1, rel_tol=1e-6)


def _masses(dist: DiscreteDist[A], values: Sequence[A]) -> list[Weight]:
    masses = [as_weight(dist.mass(value)) for value in values]
    if not _is_one(total := total_of(masses)):
        raise ModelError(
            f"the masses of {dist!r} sum to {total}, not 1. Check its support() and mass()."
        )
    return masses
