"""Transformations of a population."""

import math
from collections.abc import Sequence
from fractions import Fraction
from numbers import Real
from typing import TYPE_CHECKING, TypeVar

import attrs
import numpy as np

from ppl.numerics.arrays import Floats
from ppl.numerics.integration import ancestor_probabilities
from ppl.numerics.resampling import Resampler, checked_ancestors, resampler_name
from ppl.numerics.streams import Rng
from ppl.numerics.weights import LogFloat, Weight, effective_size, log_of, scaled
from ppl.stack.kinds import K
from ppl.stack.representation import InferenceRepresentation
from ppl.stack.selection import Weighted
from ppl.stack.transformation import Endomorphism, checked_count

if TYPE_CHECKING:
    from ppl.stack.population import Pop

A = TypeVar("A")
T = TypeVar("T", bound=InferenceRepresentation)


@attrs.frozen(repr=False)
class Spawn(Endomorphism["Pop[T]"]):
    source: "Pop[T]"
    count: int

    def __attrs_post_init__(self) -> None:
        checked_count(self.count, "the number of particles", least=1)

    def apply(self, computation: "K[Pop[T], A]") -> "K[Pop[T], A]":
        return self.source.bind(self.source.spark(self.count), lambda _: computation)

    def __repr__(self) -> str:
        return f"spawn({self.count})"


@attrs.frozen(repr=False)
class Resample(Endomorphism["Pop[T]"]):
    """`count` is None to keep the population's size."""

    source: "Pop[T]"
    count: int | None
    resampler: Resampler
    ess_threshold: float

    def __attrs_post_init__(self) -> None:
        if self.count is not None:
            checked_count(self.count, "the number of particles", least=1)
        threshold: object = self.ess_threshold
        if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
            raise ValueError(
                f"ess_threshold must be a share of the population's size, from 0 (never resample) "
                f"to 1 (always), but it is {threshold!r}."
            )

    def apply(self, computation: "K[Pop[T], A]") -> "K[Pop[T], A]":
        return self.source.with_particles(computation, self._resampled)

    def _resampled(self, particles: Sequence[Weighted[A]]) -> "K[Pop[T], A]":
        pop, weights = self.source, [weight for weight, _ in particles]
        if not any(weights) or not self._is_due(weights):
            return pop.wrap(pop.inner.pure(particles))
        count = int(self.count or len(particles))
        share = _total(weights) / count

        def offspring(ancestors: Sequence[int]) -> list[Weighted[A]]:
            return [Weighted(share, particles[index].value) for index in ancestors]

        return pop.wrap(pop.inner.map(self._ancestors(weights, count), offspring))

    def _is_due(self, weights: Sequence[Weight]) -> bool:
        if self.ess_threshold == 1:
            return True
        if exact := _fractions(weights):
            size = sum(exact) ** 2 / sum((weight * weight for weight in exact), Fraction())
            return size < Fraction(str(self.ess_threshold)) * len(weights)
        return effective_size(scaled(_logs(weights))[0]) < self.ess_threshold * len(weights)

    def _ancestors(self, weights: Sequence[Weight], count: int) -> K[T, Sequence[int]]:
        base, (linear, _) = self.source.inner, scaled(_logs(weights))
        if base.is_exact:
            exact = _fractions(weights) or [Fraction(weight) for weight in linear]
            table = ancestor_probabilities(self.resampler, exact, count)
            return base.map(base.choose(list(table.values())), list(table).__getitem__)

        def draw(rng: Rng) -> Sequence[int]:
            result = self.resampler(linear.copy(), rng.uniforms(count))
            return list(checked_ancestors(self.resampler, result, linear, count).tolist())

        return base.simulate(draw)

    def __repr__(self) -> str:
        count = "" if self.count is None else f"{self.count}, "
        threshold = "" if self.ess_threshold == 1 else f", ess_threshold={self.ess_threshold}"
        return f"resample({count}scheme={resampler_name(self.resampler)}{threshold})"


def _fractions(weights: Sequence[Weight]) -> list[Fraction] | None:
    exact = [weight for weight in weights if isinstance(weight, Fraction)]
    return exact if len(exact) == len(weights) else None


def _logs(weights: Sequence[Weight]) -> Floats:
    return np.array([log_of(weight) for weight in weights])


def _total(weights: Sequence[Weight]) -> Weight:
    if exact := _fractions(weights):
        return sum(exact, Fraction())
    linear, log_scale = scaled(_logs(weights))
    return LogFloat(log_scale + math.log(linear.sum()))
