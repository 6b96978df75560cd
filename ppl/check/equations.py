"""The laws that make a representation's meaning compositional, and their analogue for samplers."""

import random
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

from ppl.check.inputs import Input, is_transformer, populations, variants
from ppl.check.small_programs import SmallProgram, generate
from ppl.check.tables import require_equal
from ppl.lang.addresses import Station
from ppl.measure import BitSampler, Mass, bisection, constant, pushforward
from ppl.stack import InferenceRepresentation, ScoreRefusedError, identity
from ppl.stack.representation import require_representation

_PROGRAMS = 12


def _require(
    representation: InferenceRepresentation, law: str, computation: Any, expected: Mass[Any]
) -> None:
    claim = f"{representation!r} breaks the {law}"
    require_equal(claim, expected, representation.meaning(computation))


def _pure(representation: InferenceRepresentation) -> None:
    for value in (0, "a", None):
        _require(representation, "pure law", representation.pure(value), Mass.dirac(value))
    met = representation.meet(Station(None, (0,)))
    _require(representation, "pure law for meet", met, Mass.dirac(None))


def _choose(representation: InferenceRepresentation) -> None:
    fair = Mass({False: Fraction(1, 2), True: Fraction(1, 2)})
    _require(representation, "flip law", representation.flip(), fair)
    for odds in ("1", "1/3 2/3", "1/6 0 1/2 1/3"):
        chances = [Fraction(chance) for chance in odds.split()]
        expected = Mass((index, chance) for index, chance in enumerate(chances))
        _require(representation, "flip law for choose", representation.choose(chances), expected)


def _score(representation: InferenceRepresentation) -> None:
    if not _takes_scores(representation):
        return
    for weight in map(Fraction, ("3", "1/2", "1", "0")):
        expected = Mass({None: weight})
        _require(representation, "score law", representation.score(weight), expected)
        _require(representation, "score law for weigh", representation.weigh(weight), expected)
    _require(representation, "score law for fail", representation.fail(), Mass())


def _bind(representation: InferenceRepresentation) -> None:
    pick = random.Random(0).randrange
    for name, computation in _inputs(representation):
        sequels = {x: _program(representation, pick, depth=1) for x in (0, 1, 2, "a", "b", "c")}

        def then(value: Any, sequels: dict[Any, SmallProgram] = sequels) -> Any:
            # A base may go on after a weight of zero, when there is no value to go on from.
            sequel = sequels.get(value, SmallProgram()).computation(representation)
            return representation.map(sequel, lambda last: (value, last))

        expected = Mass(
            ((value, result), weight * part)
            for value, weight in representation.meaning(computation).items()
            for result, part in sequels[value].mass().items()
        )
        bound = representation.bind(computation, then)
        _require(representation, f"bind law, after {name}", bound, expected)


def _lift(representation: InferenceRepresentation) -> None:
    if is_transformer(representation):
        for name, computation in _inputs(representation.inner):
            with suppress(ScoreRefusedError):
                lifted = representation.lift(computation)
                expected = representation.inner.meaning(computation)
                _require(representation, f"lift law, on {name}", lifted, expected)


def _tmap(representation: InferenceRepresentation) -> None:
    if is_transformer(representation):
        step = representation.tmap(identity(representation.inner))
        for name, computation in _inputs(representation):
            expected = representation.meaning(computation)
            _require(representation, f"tmap law, on {name}", step.apply(computation), expected)


def laws(representation: InferenceRepresentation) -> None:
    """Raise `MeaningError` unless `pure`, `bind`, `flip` and `score` mean what they should.

    For a transformer, `lift` and `tmap` must preserve meaning too. A stack that refuses scores,
    as `List` does, is checked without them.
    """
    require_representation(representation, "laws")
    for law in (_pure, _choose, _score, _bind, _lift, _tmap):
        law(representation)


def _takes_scores(representation: InferenceRepresentation) -> bool:
    try:
        representation.score(Fraction(2))
    except ScoreRefusedError:
        return False
    return True


def _program(
    representation: InferenceRepresentation, pick: Callable[[int], int], depth: int
) -> SmallProgram:
    return generate(pick, depth, max_scores=2 if _takes_scores(representation) else 0)


def _inputs(representation: InferenceRepresentation) -> Iterator[Input]:
    pick = random.Random(1).randrange
    for _ in range(_PROGRAMS):
        program = _program(representation, pick, depth=2)
        computation = program.computation(representation)
        _require(representation, f"bind law, in {program!r}", computation, program.mass())
        yield repr(program), computation
        yield from variants(representation, computation, repr(program))
    yield from populations(representation)


def sequencing(
    combine: Callable[[BitSampler[Any], Callable[[Any], BitSampler[Any]]], BitSampler[Any]],
    length: int = 16,
) -> None:
    """Raise `MeaningError` unless the pushforward of `combine(s, f)` is the bind of theirs.

    `length` bits must be enough for `combine` to run two samplers that read three each.
    """
    stages: list[BitSampler[Any]] = [constant(0), lambda bits: bits[0], bisection(3)]
    for first in stages:
        for second in stages:

            def then(value: Any, second: BitSampler[Any] = second) -> BitSampler[Any]:
                return lambda bits: (value, second(bits))

            require_equal(
                f"{getattr(combine, '__name__', combine)} does not run its stages independently",
                pushforward(first, length).bind(lambda value: pushforward(then(value), length)),
                pushforward(combine(first, then), length),
            )
