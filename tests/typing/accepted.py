"""What mypy must infer. `assert_type` fails on `Any`."""

from collections.abc import Sequence
from fractions import Fraction
from typing import TypeVar, assert_type

from returns.maybe import Maybe

from ppl import DiscreteProgram, Mass, Program, model, observe, sample, score
from ppl.dist import Bernoulli, Categorical, Normal
from ppl.messages import Address, Done, Observe, Run, Sample
from ppl.stack import (
    Enum,
    InferenceRepresentation,
    InferenceTransformation,
    InferenceTransformer,
    K,
    List,
    Pop,
    Sampler,
    Stream,
    Sus,
    Term,
    Trace,
    Traced,
    W,
    Weighted,
    dwrand,
    dwsample,
    identity,
    interpret,
    repeat,
    resample_move,
    smc,
    until_done,
)

T = TypeVar("T", bound=InferenceRepresentation)

pop = Pop(Sampler())
sus = Sus(pop)
assert_type(sus, Sus[Pop[Sampler]])
assert_type(W(List(Term())), W[List[Term]])
a_transformer: InferenceTransformer[Pop[Sampler]] = sus

assert_type(sus.flip(), K[Sus[Pop[Sampler]], bool])
assert_type(sus.draw(Normal(0, 1)), K[Sus[Pop[Sampler]], float])
assert_type(sus.bind(sus.flip(), lambda heads: sus.pure(str(heads))), K[Sus[Pop[Sampler]], str])
assert_type(sus.lift(pop.lift(Sampler().flip())), K[Sus[Pop[Sampler]], bool])
assert_type(dwsample(pop, [(1, "a")]), K[Pop[Sampler], str])
assert_type(dwrand([(1, "a")], 0.5), Maybe[str])

step = sus.tmap_first(pop.resample(10, ess_threshold=0.5)) >> sus.advance()
pipeline = sus.tmap_first(pop.spawn(10)) >> until_done(step) >> sus.finish()
assert_type(step, InferenceTransformation[Sus[Pop[Sampler]], Sus[Pop[Sampler]]])
assert_type(pipeline, InferenceTransformation[Sus[Pop[Sampler]], Pop[Sampler]])
assert_type(
    repeat(sus.align(pop.resample()) >> identity(sus), 3),
    InferenceTransformation[Sus[Pop[Sampler]], Sus[Pop[Sampler]]],
)
assert_type(smc(Enum(), n=2, k=1), InferenceTransformation[Sus[Pop[Enum]], Pop[Enum]])
assert_type(pop.lifting(), InferenceTransformation[Sampler, Pop[Sampler]])

to_enum = Sus(Enum()).finish()
assert_type(W(Sus(Enum())).tmap(to_enum), InferenceTransformation[W[Sus[Enum]], W[Enum]])
assert_type(List(Sus(Enum())).tmap(to_enum), InferenceTransformation[List[Sus[Enum]], List[Enum]])
assert_type(
    Sus(Pop(Sus(Enum()))).tmap(Pop(Sus(Enum())).tmap(to_enum)),
    InferenceTransformation[Sus[Pop[Sus[Enum]]], Sus[Pop[Enum]]],
)


def in_any_stack(representation: T) -> K[T, bool]:
    return representation.bind(representation.score(2), lambda _: representation.flip())


assert_type(in_any_stack(sus), K[Sus[Pop[Sampler]], bool])


@model
def coin() -> DiscreteProgram[bool]:
    heads = yield from sample(Bernoulli(Fraction(1, 2)))
    assert_type(heads, bool)
    yield from score(3 if heads else 1)
    return heads


@model
def level(flows: Sequence[float]) -> Program[float]:
    assert_type((yield from coin()), bool)
    assert_type((yield from sample(Categorical([0.5, 0.5]))), int)
    x = yield from sample(Normal(1000, 200), "level")
    assert_type(x, float)
    yield from observe(Normal(x, 120), flows[0])
    return x


assert_type(Enum().meaning(interpret(coin(), Enum())), Mass[bool])
assert_type(Sus(Pop(Enum())).meaning(interpret(coin(), Sus(Pop(Enum())))), Mass[bool])
result = pipeline.apply(interpret(level([1.0]), sus))
assert_type(result, K[Pop[Sampler], float])
assert_type(Sampler().run(pop.unwrap(result), Stream(1)), Sequence[Weighted[float]])

trace = Trace(pop)
moving = Sus(trace)
move = moving.tmap_first(trace.tmap(pop.resample()) >> trace.mh(2, window=5)) >> moving.advance()
assert_type(moving, Sus[Trace[Pop[Sampler]]])
assert_type(trace.traced(trace.lift(pop.flip())), K[Pop[Sampler], Traced[bool]])
assert_type(
    until_done(move) >> moving.align(trace.mh()) >> moving.finish() >> trace.marginal(),
    InferenceTransformation[Sus[Trace[Pop[Sampler]]], Pop[Sampler]],
)
assert_type(resample_move(Enum(), 2), InferenceTransformation[Sus[Trace[Pop[Enum]]], Pop[Enum]])
assert_type(
    Trace(Sus(Enum())).tmap(to_enum), InferenceTransformation[Trace[Sus[Enum]], Trace[Enum]]
)

match Run(coin()).fork().resume():
    case Sample(address) | Observe(address):
        assert_type(address, Address)
    case finished:
        assert_type(finished, Done[bool])
