"""Sequential Monte Carlo, and the loop that runs a step until every particle has returned."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import attrs

from ppl.numerics.resampling import Resampler
from ppl.stack.kinds import K
from ppl.stack.pauses import Done, Yield
from ppl.stack.population import Pop, Population
from ppl.stack.representation import InferenceRepresentation
from ppl.stack.suspension import Sus
from ppl.stack.suspension_steps import TmapFirst
from ppl.stack.trace import Trace
from ppl.stack.traces import Traced
from ppl.stack.transformation import (
    Chain,
    Endomorphism,
    Identity,
    InferenceTransformation,
    Repeat,
    repeat,
    require_step,
    require_transformation,
)
from ppl.stack.transformer import Tmap

A = TypeVar("A")
T = TypeVar("T", bound=InferenceRepresentation)
P = TypeVar("P", bound=Population | Trace[Pop[Any]])
_State: TypeAlias = Done[A] | Yield[A]


@attrs.frozen(repr=False)
class UntilDone(Endomorphism[Sus[P]]):
    step: InferenceTransformation[Sus[P], Sus[P]]

    def __attrs_post_init__(self) -> None:
        require_transformation(self.step, "until_done")
        sus: object = self.step.source
        if not (isinstance(sus, Sus) and _is_population(sus.inner)):
            raise TypeError(
                f"until_done needs a step of a Sus(Pop(...)), but {self.step!r} is a step of "
                f"{sus!r}. Wrap a population's step in sus.tmap_first()."
            )
        require_step(self.step, sus, sus, "until_done")
        if not _may_advance(self.step):
            raise ValueError(
                f"until_done({self.step!r}) would never end, since its step does not move the "
                "particles on. Add >> sus.advance() to the step."
            )

    @property
    def source(self) -> Sus[P]:
        return self.step.source

    def apply(self, computation: K[Sus[P], A]) -> K[Sus[P], A]:
        sus = self.source

        def loop(states: Sequence[_State[A]], settled: K[P, _State[A]]) -> K[P, _State[A]]:
            if all(isinstance(state, Done) for state in states):
                return settled
            return _inspect(
                sus.inner, sus.segment(self.step.apply(sus.from_segment(settled))), loop
            )

        return sus.from_segment(_inspect(sus.inner, sus.segment(computation), loop))

    def __repr__(self) -> str:
        return f"until_done({self.step!r})"


def _inspect(layer: Any, computation: Any, then: Callable[[Any, Any], Any]) -> K[Any, Any]:
    """`Population.inspect`, through any `Trace` above the population."""
    if not isinstance(layer, Trace):
        population: Population = layer
        return population.inspect(computation, then)

    def look(runs: Sequence[Traced[Any]], settled: Any) -> Any:
        return layer.traced(then([run.value for run in runs], layer.from_traced(settled)))

    return layer.from_traced(_inspect(layer.inner, layer.traced(computation), look))


def _is_population(layer: object) -> bool:
    return _is_population(layer.inner) if isinstance(layer, Trace) else hasattr(layer, "inspect")


def _may_advance(step: InferenceTransformation[Any, Any]) -> bool:
    if isinstance(step, Chain):
        return any(map(_may_advance, step.steps))
    if isinstance(step, Repeat):
        return step.times > 0 and _may_advance(step.step)
    return not isinstance(step, Identity | Tmap | TmapFirst)


def until_done(
    step: InferenceTransformation[Sus[P], Sus[P]],
) -> InferenceTransformation[Sus[P], Sus[P]]:
    """Apply `step` for as long as any live particle is paused."""
    return UntilDone(step)


def smc(
    base: T, n: int, k: int, scheme: str | Resampler = "systematic", ess_threshold: float = 1
) -> InferenceTransformation[Sus[Pop[T]], Pop[T]]:
    """SMC with `n` particles, resampled after each of the first `k` scores."""
    pop = Pop(base)
    sus = Sus(pop)
    step = sus.tmap_first(pop.resample(n, scheme, ess_threshold)) >> sus.advance()
    return sus.tmap_first(pop.spawn(n)) >> repeat(step, k) >> sus.finish()


def resample_move(
    base: T,
    n: int,
    moves: int = 1,
    window: int | None = None,
    scheme: str | Resampler = "systematic",
    ess_threshold: float = 1,
) -> InferenceTransformation[Sus[Trace[Pop[T]]], Pop[T]]:
    """Aligned SMC with `n` particles, each of which takes `moves` MH steps at every station."""
    pop = Pop(base)
    trace = Trace(pop)
    sus = Sus(trace, aligned=True)
    step = trace.tmap(pop.resample(None, scheme, ess_threshold)) >> trace.mh(moves, window)
    spawn = sus.tmap_first(trace.tmap(pop.spawn(n)))
    return spawn >> until_done(sus.align(step)) >> sus.finish() >> trace.marginal()
