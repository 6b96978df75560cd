"""The transformer that remembers each run's choices, so that they can be changed afterwards."""

from collections.abc import Hashable, Sequence
from typing import Any, Generic, Self, SupportsFloat, TypeVar

import attrs

from ppl.dist import Choice
from ppl.dist.base import Dist
from ppl.lang.addresses import Station
from ppl.measure.mass import ONE, Mass, shares_of
from ppl.numerics.weights import as_weight
from ppl.stack.deferred import Deferred, Pure, Rest, next_effect
from ppl.stack.kinds import K
from ppl.stack.representation import InferenceRepresentation
from ppl.stack.trace_steps import Marginal, Move
from ppl.stack.traces import Chosen, Draw, Event, Extended, Opaque, Point, Traced, Weigh, Weighed
from ppl.stack.transformation import InferenceTransformation
from ppl.stack.transformer import InferenceTransformer

A = TypeVar("A")
T = TypeVar("T", bound=InferenceRepresentation)
S = TypeVar("S", bound=InferenceRepresentation)


@attrs.frozen(repr=False)
class Trace(Deferred, InferenceTransformer[T], Generic[T]):
    """A computation of `inner` that returns a `Traced`: its value, and the way that it came."""

    inner: T

    def traced(self, computation: K[Self, A]) -> K[T, Traced[A]]:
        """The computation underneath."""
        return self._run(computation, None, None)

    def from_traced(self, runs: K[T, Traced[A]]) -> K[Self, A]:
        """The inverse of `traced`. Like `lift`, it freezes the choices made before it."""
        return self.wrap(Opaque(runs))

    def _run(self, node: Any, rest: Rest, last: Event | None) -> K[T, Traced[Any]]:
        inner = self.inner
        node, rest = next_effect(node, rest)
        if type(node) is Pure:
            return inner.pure(Traced(node.value, last))
        if type(node) is Weigh:
            weighed = Weighed(last, node)
            return inner.bind(node.perform, lambda _: self._run(Pure(None), rest, weighed))

        def drawn(point: Point) -> K[T, Traced[Any]]:
            return self._run(Pure(node.reply(point)), rest, Chosen(last, node, point, rest))

        def extended(run: Traced[Any]) -> K[T, Traced[Any]]:
            return self._run(Pure(run.value), rest, run.last and Extended(run.last, rest))

        if type(node) is Draw:
            return inner.bind(node.fresh(inner), drawn)
        runs: K[T, Traced[Any]] = node.traced
        return runs if rest is None else inner.bind(runs, extended)

    def lift(self, computation: K[T, A]) -> K[Self, A]:
        """It cannot be run again on other inputs, so it freezes every earlier choice."""
        return self.from_traced(self.inner.map(computation, Traced))

    def choose(self, probabilities: Sequence[SupportsFloat]) -> K[Self, int]:
        shares: list[Any] = [s if self.is_exact else float(s) for s in shares_of(probabilities)]
        return self.draw(Choice(range(len(shares)), shares))

    def draw(self, dist: Dist[A]) -> K[Self, A]:
        return self.wrap(Draw(dist))

    def draw_at(self, dist: Dist[A], address: Hashable) -> K[Self, A]:
        return self.wrap(Draw(dist, address))

    def score(self, weight: SupportsFloat) -> K[Self, None]:
        return self.wrap(Weigh(self.inner.score(weight), as_weight(weight), is_score=True))

    def weigh(self, weight: SupportsFloat) -> K[Self, None]:
        return self.wrap(Weigh(self.inner.weigh(weight), as_weight(weight)))

    def meet(self, station: Station) -> K[Self, None]:
        return self.wrap(Weigh(self.inner.meet(station), ONE))

    def meaning(self, computation: K["Trace[T]", A]) -> Mass[A]:
        return self.inner.meaning(Marginal(self).apply(computation))

    def tmap(
        self, step: InferenceTransformation[T, S]
    ) -> InferenceTransformation[Self, "Trace[S]"]:
        """Apply `step` to the runs below, each of which keeps its choices."""
        return super().tmap(step)

    def apply_inside(
        self, step: InferenceTransformation[T, S], computation: K[Self, A]
    ) -> K[Any, A]:
        return self.wrap(Opaque(step.apply(self.traced(computation))))

    def marginal(self) -> InferenceTransformation["Trace[T]", T]:
        """Forget the choices."""
        return Marginal(self)

    def mh(
        self, steps: int = 1, window: int | None = None
    ) -> InferenceTransformation["Trace[T]", "Trace[T]"]:
        """Metropolis-Hastings steps on each run, each changing one choice picked at random.

        With a `window`, only the choices that have at most that many scores after them can move.
        """
        return Move(self, steps, window)
