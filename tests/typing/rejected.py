"""What mypy must reject. Strict mypy reports an ignore whose error does not occur."""

from typing import TypeVar

from ppl import DiscreteProgram, Program, model, observe, sample, score
from ppl.dist import Bernoulli, Normal
from ppl.messages import Run
from ppl.stack import Enum, K, Pop, Sampler, Sus, Trace, repeat, until_done

A = TypeVar("A")

pop = Pop(Sampler())
sus = Sus(pop)


def bare(computation: K[Pop[Sampler], A]) -> K[Pop[Sampler], A]:
    return computation


def wrong_pipelines() -> None:
    _wrong_order = sus.finish() >> sus.advance()  # type: ignore[operator]
    _finish_twice = sus.finish() >> sus.finish()  # type: ignore[operator]
    _another_base = pop.spawn(2) >> Pop(Enum()).spawn(2)  # type: ignore[operator]
    _resample_outside_pop = sus.resample(2)  # type: ignore[attr-defined]
    _resample_on_sus = sus.advance() >> pop.resample(2)  # type: ignore[operator]
    _tmap_too_shallow = sus.tmap(sus.advance())  # type: ignore[arg-type]
    _tmap_too_deep = Sus(Pop(Enum())).tmap(Enum().aggr())  # type: ignore[arg-type]
    _tmap_first_too_shallow = sus.tmap_first(sus.advance())  # type: ignore[arg-type]
    _bare_function: object = pop.spawn(2) >> bare  # type: ignore[operator]
    _bare_function_inside = sus.tmap_first(bare)  # type: ignore[arg-type]
    _repeat_changes_the_stack = repeat(sus.finish(), 2)  # type: ignore[misc]
    _loop_changes_the_stack = until_done(sus.finish())  # type: ignore[arg-type]
    _loop_without_a_population = until_done(Sus(Enum()).advance())  # type: ignore[type-var]
    _align_without_pop: object = Sus(Enum()).align(Enum().aggr())  # type: ignore[misc, arg-type]
    _not_a_base = Pop(3)  # type: ignore[type-var]


def wrong_moves() -> None:
    trace = Trace(pop)
    moving = Sus(trace)
    _move_without_a_trace = pop.mh()  # type: ignore[attr-defined]
    _move_after_forgetting = trace.marginal() >> trace.mh()  # type: ignore[operator]
    _resample_skips_the_trace = moving.tmap_first(pop.resample())  # type: ignore[arg-type]
    _move_in_another_stack = sus.align(trace.mh())  # type: ignore[arg-type]
    _loop_without_a_population = until_done(Sus(Trace(Enum())).advance())  # type: ignore[type-var]
    _unmatched_message = Run(noise()).resume().address  # type: ignore[union-attr]


def wrong_computations() -> None:
    _wrong_stack = pop.spawn(2).apply(sus.flip())  # type: ignore[arg-type]
    _lift_skips_a_layer = sus.lift(Sampler().flip())  # type: ignore[arg-type]
    _wrong_value: K[Pop[Sampler], str] = pop.flip()  # type: ignore[assignment]


@model
def noise() -> Program[float]:
    return (yield from sample(Normal(0, 1)))


@model
def wrongly_typed_observations() -> Program[None]:
    yield from observe(Normal(0, 1), "high")  # type: ignore[misc]
    yield from observe(Bernoulli(0.5), 0.3)  # type: ignore[misc]


@model
def continuous_draws() -> DiscreteProgram[None]:
    yield from sample(Normal(0, 1))  # type: ignore[misc]
    yield from noise()  # type: ignore[misc]


@model
def forgotten_yields() -> Program[float]:
    yield from score(1)
    score(2)  # type: ignore[unused-awaitable]
    observe(Normal(0, 1), 0.5)  # type: ignore[unused-awaitable]
    noise()  # type: ignore[unused-awaitable]
    return sample(Normal(0, 1))  # type: ignore[return-value]
