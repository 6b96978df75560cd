"""The result of exact inference."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from ppl.dist import Choice
from ppl.errors import Line
from ppl.measure import Mass
from ppl.numerics.arrays import Floats
from ppl.numerics.weights import LogFloat, Weight, log_of
from ppl.results.columns import Array, as_objects, pack, read_only
from ppl.results.fitted import FittedRuns
from ppl.results.lazy import Lazy
from ppl.results.posterior import Posterior
from ppl.results.quantity import Quantity, Sample
from ppl.results.site import Site
from ppl.results.statistics import normalised
from ppl.results.summary import Precision

A = TypeVar("A")


def _log_weights(mass: Mass[Any]) -> Floats:
    return np.array([log_of(weight) for weight in mass.values()], dtype=float)


def _probabilities(mass: Mass[Any]) -> Array:
    """Fractions if every weight is one, and otherwise floats."""
    weights = list(mass.values())
    if all(isinstance(weight, Fraction) for weight in weights):
        return read_only(as_objects(weights) / sum(weights))
    return normalised(_log_weights(mass))


class ExactPosterior(Posterior[A]):
    """A table of the distinct return values, and of each site's values at each visit.

    `mass` is unnormalised and sums to `evidence`. Probabilities are conditional on the runs that
    were explored, and `unexplored` is the weight of the others when they were set aside.
    """

    def __init__(
        self,
        *,
        mass: Mass[A],
        unexplored: Weight,
        marginals: Mapping[str, Callable[[], list[Mass[Any]]]],
        repeating: Collection[str] = (),
        backend: str,
        log_scale: int = 0,
        extinction: Line | None = None,
        joint: Callable[[], Posterior[A]] | None = None,
        draw_runs: Callable[[int, np.random.Generator], dict[str, Site]] | None = None,
    ) -> None:
        """`marginals` gives a site's unnormalised mass at each visit; `joint` lists whole runs.

        All masses come divided by exp(`log_scale`), since a huge logarithm loses their ratios.
        """
        self._relative = mass
        self._relative_total = mass.total
        self.mass = mass.scaled(LogFloat(float(log_scale))) if log_scale else mass
        self.evidence = self.mass.total
        self.unexplored = unexplored
        self._marginals = {name: Lazy(visits) for name, visits in marginals.items()}
        self._repeating = frozenset(repeating)
        self._joint, self._draw_runs = joint, draw_runs
        super().__init__(
            values=lambda: list(mass),
            log_weights=_log_weights(mass),
            sites={},
            log_evidence=log_of(self.evidence),
            ess=math.inf,
            backend=backend,
            extinction=extinction,
            resampled=False,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Pickling must not list every run."""
        return super().__getstate__() | {"_joint": None, "_draw_runs": None}

    @cached_property
    def weights(self) -> Array:
        """Each value's probability: Fractions if every weight is rational."""
        self._require_runs()
        return _probabilities(self._relative)

    def as_dist(self) -> Choice[A]:
        return self._dist

    @cached_property
    def _dist(self) -> Choice[A]:
        return Choice(list(self.mass), self.weights.tolist())

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._marginals)

    def __getitem__(self, name: str) -> Array:
        self._require_site(name)
        raise TypeError(
            "an exact posterior merges the runs that return the same value, so a site has no "
            f"values in step with them. Use marginal({name!r}), or joint()[{name!r}]."
        )

    def marginal(self, name: str) -> Any:
        """A site's normalised Mass, given that it is reached; a list by visit if it can repeat."""
        quantity = self._quantity(name)
        tables = [mass.normalised() for mass in self._marginals[name].value if mass]
        return tables if quantity.repeats else quantity.per_visit(tables.__getitem__)

    def joint(self) -> Posterior[A]:
        """Whole runs with their sites, listed at each call. There can be exponentially many."""
        self._require_runs()
        if self._joint is None:
            raise ValueError("this posterior cannot list whole runs. Use marginal(name).")
        return self._joint()

    def whole_runs(self, count: int, generator: np.random.Generator) -> FittedRuns:
        self._require_runs()
        if self._draw_runs is None:
            raise ValueError("this posterior has lost its whole runs. Run infer.exact again.")
        return FittedRuns(self._draw_runs(count, generator), np.arange(count))

    def _quantity(self, name: str | None) -> Quantity:
        if name is None:
            return super()._quantity(None)
        self._require_site(name)
        masses = self._marginals[name].value

        def at(visit: int) -> Sample:
            mass = masses[visit]
            reach = math.exp(log_of(mass.total) - log_of(self._relative_total))
            return Sample(pack(list(mass)), _probabilities(mass), reach=reach)

        visits = sum(map(bool, masses))
        return Quantity(name, at, visits, name in self._repeating or visits > 1)

    def _judge(self, sample: Sample) -> Precision:
        return Precision(math.inf)

    def _facts(self) -> str:
        # A long run's rational evidence has more digits than Python will print.
        short = isinstance(self.evidence, Fraction) and self.evidence.denominator < 10**12
        exact = f" (evidence {self.evidence})" if short and self.evidence < 10**12 else ""
        return f"{len(self.weights):,} values, log evidence {self.log_evidence:.4f}{exact}"

    def _remarks(self) -> Iterator[str]:
        if self.unexplored:
            weight = LogFloat(log_of(self.unexplored))
            yield f"Runs of weight {weight!r} were left unexplored; the figures leave them out."
