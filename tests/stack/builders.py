"""Small computations and stacks that several test files use."""

from fractions import Fraction as F

from hypothesis import HealthCheck, settings

from ppl import Mass
from ppl.lang.addresses import Station
from ppl.stack import InferenceRepresentation, Stream

SCORED_COIN = {True: F(3, 2), False: F(1, 2)}


def quick(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def then(rep, first, second):
    return rep.bind(first, lambda _: second)


def scored_coin(rep, times=1):
    def scores(heads):
        result = rep.pure(heads)
        for _ in range(times):
            result = then(rep, rep.score(3 if heads else 1), result)
        return result

    return rep.bind(rep.flip(), scores)


def station(position, rejoins=False):
    return Station(None, (position,), rejoins)


def uniform(rep):
    return rep.simulate(lambda rng: rng.uniform())


def particles(pop, computation, start=1):
    """One run of a population on a Sampler."""
    return pop.inner.run(pop.unwrap(computation), Stream(start))


def populations(pop, computation):
    """The probability of each list of particles, on an exact base."""
    return pop.inner.meaning(pop.unwrap(computation)).map(tuple)


class Table(InferenceRepresentation):
    """A user's exact base, with only the required methods: a computation is its own meaning."""

    def pure(self, value):
        return self.wrap(Mass.dirac(value))

    def bind(self, computation, then):
        return self.wrap(self.unwrap(computation).bind(lambda value: self.unwrap(then(value))))

    def choose(self, probabilities):
        return self.wrap(Mass(enumerate(probabilities)))

    def score(self, weight):
        return self.wrap(Mass({None: weight}))

    def meaning(self, computation):
        return self.unwrap(computation)
