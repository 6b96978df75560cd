"""The computations that a check runs on. A model alone is one particle, which hides most faults."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any, TypeAlias, TypeGuard

from ppl.check.small_programs import SmallProgram
from ppl.lang.addresses import Station
from ppl.lang.model import Model
from ppl.stack import (
    InferenceRepresentation,
    InferenceTransformation,
    InferenceTransformer,
    K,
    List,
    Pop,
    ScoreRefusedError,
    Sus,
    Yield,
    dwsample,
)
from ppl.stack.interpret import interpret

Checkable: TypeAlias = Model[Any, Any] | SmallProgram
Input: TypeAlias = tuple[str, K[Any, Any]]
_Particles: TypeAlias = Sequence[tuple[Fraction, str]]

_POPULATIONS = tuple(
    tuple(zip(map(Fraction, weights.split()), values))
    for weights, values in [
        ("3/2 1/2", "ab"),
        ("0 1 3", "abc"),
        ("2 0 1/3", "abc"),
        ("1/5 7/10 0", "abc"),
        ("1/6 1/3 5/2", "abc"),
        ("1/3 1/4 1/5", "aba"),
        ("1 1", "ab"),
        ("5", "a"),
        ("0 0", "ab"),
    ]
)


def computation_of(m: Checkable, representation: InferenceRepresentation) -> K[Any, Any]:
    if isinstance(m, SmallProgram):
        return m.computation(representation)
    return interpret(m, representation)


def variants(
    representation: InferenceRepresentation, computation: K[Any, Any], name: str
) -> Iterator[Input]:
    """The computation spawned into two particles, and advanced, as far as the stack allows."""
    if spawn := _spawn(representation):
        computation, name = spawn.apply(computation), f"{name}, spawned into two particles"
        yield name, computation
    if isinstance(representation, Sus):
        yield f"{name}, advanced", representation.advance().apply(computation)


def populations(representation: InferenceRepresentation) -> Iterator[Input]:
    """Fixed populations with unequal and zero weights, both finished and paused."""
    for particles in _POPULATIONS:
        name = f"the population [{', '.join(f'({w}, {x!r})' for w, x in particles)}]"
        with suppress(ScoreRefusedError):
            population = _population(representation, particles)
            yield name, population
            if isinstance(representation, Sus):
                paused = representation.bind(population, lambda x: _pausing(representation, x))
                yield f"{name}, paused", paused


def _layers(representation: InferenceRepresentation) -> Iterator[InferenceRepresentation]:
    yield representation
    if is_transformer(representation):
        yield from _layers(representation.inner)


def is_transformer(candidate: object) -> TypeGuard[InferenceTransformer[Any]]:
    return InferenceTransformer in type(candidate).__mro__


def _spawn(representation: InferenceRepresentation) -> InferenceTransformation[Any, Any] | None:
    if isinstance(representation, Pop):
        return representation.spawn(2)
    if not is_transformer(representation) or not (below := _spawn(representation.inner)):
        return None
    if isinstance(representation, Sus):
        return representation.tmap_first(below)
    return representation.tmap(below)


def _population(representation: InferenceRepresentation, particles: _Particles) -> K[Any, str]:
    if isinstance(representation, Pop):
        return representation.from_particles(particles)
    if isinstance(representation, List):
        return representation.wrap(representation.inner.pure([x for w, x in particles if w]))
    if is_transformer(representation) and any(
        isinstance(layer, Pop | List | Sus) for layer in _layers(representation)
    ):
        return representation.lift(_population(representation.inner, particles))
    return dwsample(representation, particles)


def _pausing(sus: Sus[Any], value: str) -> K[Any, str]:
    """Pause at a station that depends on the value, and then return it."""
    station = Station(None, (int(value == "b"),)) if sus.aligned else None
    return sus.from_segment(sus.inner.pure(Yield(sus.pure(value), station)))
