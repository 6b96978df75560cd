"""The result of inference: weighted runs of a model."""

import math
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ppl import dist
from ppl.errors import InferenceWarning, Line, ModelError
from ppl.numerics.arrays import Floats
from ppl.results import statistics
from ppl.results.collapse import ancestral_size, collapse_message, is_collapsed
from ppl.results.columns import Array, Column, map_numbers, pack, unpack
from ppl.results.lazy import Lazy
from ppl.results.quantity import RETURN_LABEL, Quantity, Sample
from ppl.results.site import Site

A = TypeVar("A")


class Posterior(Generic[A]):
    """Weighted runs of a model that returns an A.

    A statistic is of the return value, or of the site `name`. It keeps the value's structure,
    has an entry for each visit if the name can repeat, and is conditional on making that visit.
    """

    def __init__(
        self,
        *,
        values: Callable[[], Column],
        log_weights: Floats,
        sites: Mapping[str, Callable[[], Site]],
        log_evidence: float | None,
        ess: float,
        backend: str,
        extinction: Line | None = None,
        resampled: bool = True,
    ) -> None:
        """Takes the particles of positive weight only. Each callable is called once, if needed.

        `extinction` is the line where the last run lost its weight, if none is left.
        `resampled=False` promises that no particle is a copy of another.
        """
        if not np.isfinite(log_weights).all():
            raise ValueError("log weights must be finite; leave out the particles of weight zero")
        self._values = Lazy(lambda: pack(values()))
        self._log_weights = log_weights
        self._sites = {name: Lazy(site) for name, site in sites.items()}
        self._ess = ess
        self._extinction = extinction
        self._resampled = resampled
        self.log_evidence = log_evidence if len(log_weights) else -math.inf
        self.backend = backend

    @property
    def values(self) -> Any:
        """The return values: an array of numbers or of equal-shaped arrays, or else a list."""
        self._require_runs()
        values = self._values.value
        return values.copy() if isinstance(values, list) else values

    @cached_property
    def weights(self) -> Array:
        """Each run's probability, in step with `values`."""
        self._require_runs()
        return statistics.normalised(self._log_weights)

    @property
    def ess(self) -> float:
        """The effective sample size, before any last resampling."""
        self._require_runs()
        return self._ess

    @property
    def names(self) -> tuple[str, ...]:
        """The named sites."""
        return tuple(self._sites)

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Array:
        """A site's values by run, then by visit if it can repeat; masked where a run has none."""
        self._require_site(name)
        return self._sites[name].value.table()

    def prob(self, value: object, name: str | None = None) -> Any:
        """The probability of a value, and 0 if no run has it."""
        quantity = self._checked_quantity(name)
        return quantity.per_visit(lambda visit: quantity.at(visit).prob(value))

    def expect(self, f: Callable[[A], Any]) -> Any:
        """The mean of `f(value)`. `f` is given one return value at a time."""
        results = [f(value) for value in unpack(self.values)]
        return map_numbers(lambda part: statistics.mean(part, self.weights), results, "f(value)")

    def mean(self, name: str | None = None) -> Any:
        return self._checked_quantity(name).statistic(statistics.mean)

    def sd(self, name: str | None = None) -> Any:
        return self._checked_quantity(name).statistic(statistics.sd)

    def quantile(self, q: ArrayLike, name: str | None = None) -> Any:
        """The least value whose cumulative probability reaches `q`. Several q add a first axis."""
        levels = None if isinstance(q, str) else np.asarray(q, dtype=float)
        if levels is None or levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(
                f"q must be a probability from 0 to 1, or a list of them, but it is {q!r}. "
                "For a site's median, write quantile(0.5, name)."
            )
        return self._checked_quantity(name).statistic(
            lambda values, weights: statistics.quantile(values, weights, levels), levels.ndim
        )

    def as_dist(self) -> "dist.Choice[A]":
        """The return value's distribution, for another model to draw from."""
        return dist.Choice(unpack(self.values), self.weights.tolist())

    def _require_runs(self) -> None:
        if not len(self._log_weights):
            raise ModelError(
                "every run has weight zero, so there is no posterior; the last lost its weight "
                "here. Check that the model can produce the data, or use more particles.",
                self._extinction,
            )

    def _require_site(self, name: str) -> None:
        self._require_runs()
        if name not in self.names:
            known = f"The sites are {', '.join(map(repr, self.names))}. " if self.names else ""
            raise KeyError(
                f"no site is named {name!r}. {known}To keep a value, name it in the model, with "
                "sample(dist, name) or record(name, value)."
            )

    def _quantity(self, name: str | None) -> Quantity:
        if name is None:
            sample = Sample(self.values, self.weights)
            return Quantity(RETURN_LABEL, lambda visit: sample)
        self._require_site(name)
        return self._sites[name].value.weighted(name, self._log_weights)

    def _checked_quantity(self, name: str | None) -> Quantity:
        """Warns the public method's caller of a collapse, which strikes the first visit first."""
        quantity = self._quantity(name)
        if quantity.visits and (first := quantity.at(0)).origins is not None:
            size = ancestral_size(first)
            if is_collapsed(size, first):
                message = collapse_message(quantity.label(0), size)
                warnings.warn(message, InferenceWarning, stacklevel=3)
        return quantity
