"""Enumerate, weigh by a proposal and resample a scored coin, with exact tables at each stage."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, TypeVar

import attrs

from ppl import DiscreteProgram, Mass, check, model, sample, score
from ppl.dist import Bernoulli
from ppl.examples.fair_bits import show
from ppl.stack import Enum, InferenceTransformation, K, Pop, Weighted, dwrand

A = TypeVar("A")

enum = Enum()
pop = Pop(enum)


@model
def scored_coin() -> DiscreteProgram[bool]:
    heads = yield from sample(Bernoulli(Fraction(1, 2)))
    yield from score(3 if heads else 1)
    return heads


@attrs.frozen
class Importance(InferenceTransformation[Enum, Pop[Enum]]):
    """One particle for each value x of the proposal, of weight proposal(x) * ratio(x)."""

    proposal: Mass[Any]
    source: Enum = attrs.field(default=enum, repr=False)
    target: Pop[Enum] = attrs.field(default=pop, repr=False)

    def apply(self, computation: K[Enum, A]) -> K[Pop[Enum], A]:
        measure = enum.meaning(computation)
        if missed := [value for value in measure if value not in self.proposal]:
            raise ValueError(f"the proposal never gives {missed[0]!r}. It must cover the target.")
        proposed = pop.from_particles((chance, value) for value, chance in self.proposal.items())
        return pop.bind(
            proposed,
            lambda x: pop.map(pop.score(measure.weight(x) / self.proposal[x]), lambda _: x),
        )


@attrs.frozen
class ResampleWith(InferenceTransformation[Pop[Enum], Pop[Enum]]):
    """One draw of multinomial resampling, from given uniforms."""

    uniforms: Sequence[Fraction]
    source: Pop[Enum] = attrs.field(default=pop, repr=False)
    target: Pop[Enum] = attrs.field(default=pop, repr=False)

    def apply(self, computation: K[Pop[Enum], A]) -> K[Pop[Enum], A]:
        def resampled(particles: Sequence[Weighted[A]]) -> K[Pop[Enum], A]:
            total = sum((weight for weight, _ in particles), Fraction(0))
            if not total:
                return pop.fail()
            drawn = [dwrand(particles, uniform).unwrap() for uniform in self.uniforms]
            return pop.from_particles((total / len(drawn), value) for value in drawn)

        return pop.with_particles(computation, resampled)


def table(measure: Mass[bool]) -> str:
    cells = (f"{show(value)} ↦ {measure[value]}" for value in sorted(measure, reverse=True))
    return "{" + ", ".join(cells) + "}"


def main() -> None:
    prior = Mass({True: Fraction(1, 2), False: Fraction(1, 2)})
    resample = ResampleWith([Fraction(1, 8), Fraction(7, 8)])
    report = check.stages(enum.aggr() >> Importance(prior) >> resample, scored_coin())
    for name, stage in zip(["enumeration", "importance", "resampling"], report.stages):
        (particles,) = stage.after.populations
        print(name)
        print(f"  particles: [{', '.join(f'({show(x)}, {w})' for w, x in particles)}]")
        print(f"  total weight: {stage.before.total} before, {stage.after.total} after")
        if name == "resampling":
            print(f"  population: [{', '.join(show(value) for _, value in particles)}]")
        print(f"  unnormalised: {table(stage.after.meaning)}")
        print(f"  posterior: {table(stage.after.meaning.normalised())}")
        print(f"  table: {'unchanged' if stage.preserves_meaning else 'changed by this one draw'}")

    # Resampling keeps the measure only on average over its uniforms.
    averaged = check.stages(Importance(prior) >> pop.resample(2, "multinomial"), scored_coin())
    print(f"resampling, over all uniforms: {table(averaged.stages[-1].after.meaning)}")


if __name__ == "__main__":
    main()
