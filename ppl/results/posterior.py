"""The result of inference: weighted runs of a model."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from ppl.dist import Choice
from ppl.errors import InferenceWarning, Line, ModelError
from ppl.lang.model import Model
from ppl.numerics.arrays import Floats
from ppl.results import export, plots, statistics
from ppl.results.collapse import (
    FEW_DRAWS,
    ancestral_size,
    collapse_message,
    is_collapsed,
    origins_from_ties,
)
from ppl.results.columns import Array, Column, leaves, map_numbers, pack, unpack
from ppl.results.extras import require
from ppl.results.fitted import FittedRuns
from ppl.results.lazy import Lazy
from ppl.results.likelihood import NoLikelihood, pointwise
from ppl.results.quantity import Quantity, Sample
from ppl.results.site import Site
from ppl.results.summary import INTERVAL, Basis, Precision, Summary, summarise

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

A = TypeVar("A")

_UNRELIABLE_ERROR = 0.5  # the estimate cannot pass 1, however far apart the replicates are


class Posterior(Generic[A]):
    """Weighted runs of a model that returns an A.

    A statistic is of the return value, or of the site `name`. It keeps the value's structure,
    has an entry for each visit if the name can repeat, and is conditional on making that visit.
    """

    model: Model[Any, Any] | None = None
    """The model that was fitted, from which the pointwise log likelihood is computed."""
    basis: Basis = "smoothed"
    _chains: int | None = None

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
        ess_by_step: Sequence[float] = (),
        log_evidence_se: float | None = None,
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
        self.log_evidence_se = log_evidence_se
        """The standard error of `log_evidence`, if there were replicates to measure it by."""
        self._ess_by_step = ess_by_step
        self.backend = backend

    def __getstate__(self) -> dict[str, Any]:
        """Results must load where the model's code is not to be had."""
        return vars(self) | {"model": None}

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
    def ess_by_step(self) -> Floats:
        """The effective size at each point where a filter considered resampling, in order."""
        return np.array(self._ess_by_step, float)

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

    def as_dist(self) -> Choice[A]:
        """The return value's distribution, for another model to draw from."""
        return Choice(unpack(self.values), self.weights.tolist())

    def summary(self, *names: str, interval: float = INTERVAL) -> Summary:
        """Figures for the named sites, or for everything. `interval` is a central probability."""
        self._require_runs()
        if not 0 < interval <= 1:
            raise ValueError(f"interval must be a probability such as 0.9, but it is {interval!r}")
        return self._summary(names, interval, brief=False)

    def plot(self, *names: str) -> "Figure":
        """A matplotlib figure of the named sites, or of everything."""
        sizes = self.ess_by_step[: 0 if names else None]
        quantities = self._quantities(names)
        return plots.plot(
            quantities, self._judge, self._chains, len(self.weights), sizes, self.basis
        )

    def to_pandas(self, *, weight: str = "weight") -> "DataFrame":
        """A row for each run: its probability in the column `weight`, then each of its numbers."""
        return export.to_pandas(self._tables(), self.weights.astype(float), weight)

    def to_arviz(self, *, draws: int | None = None, log_likelihood: bool | None = None) -> Any:
        """Equally weighted draws as ArviZ's `posterior` group. Weighted runs are resampled.

        The `log_likelihood` group takes a run of the model for each draw. By default it is there
        if it can be computed; True raises if it cannot, and False saves the time.
        """
        require("arviz")
        if self._chains and draws is not None:
            raise ValueError("chains are exported whole, so leave out draws=; thin them in ArviZ")
        exact = self._ess == math.inf
        if exact and draws is None:
            draws = max(len(self.weights), export.FEWEST_DRAWS)
        runs = export.equally_weighted(self.weights.astype(float), draws)
        if exact:  # draws from an exact table are independent, and should look it
            runs = np.random.default_rng(0).permutation(runs)
        facts: dict[str, Any] = {"backend": self.backend}
        if self.log_evidence is not None:
            facts["log_evidence"] = self.log_evidence
        terms = None
        if log_likelihood or (log_likelihood is None and self.model is not None):
            try:
                terms = pointwise(self.model, self._read_sites(), runs)
            except NoLikelihood as error:
                if log_likelihood:
                    raise
                facts["no_log_likelihood"] = str(error)
        return export.to_arviz(self._tables(), runs, self._chains or 1, facts, terms)

    def whole_runs(self, count: int, generator: np.random.Generator) -> FittedRuns:
        """The named values of so many equally weighted runs."""
        runs = export.equally_weighted(self.weights.astype(float), count, generator)
        return FittedRuns(self._read_sites(), runs)

    def _read_sites(self) -> dict[str, Site]:
        return {name: site.value for name, site in self._sites.items()}

    def __repr__(self) -> str:
        return repr(self._summary((), INTERVAL, brief=True))

    def _repr_html_(self) -> str:
        return self._summary((), INTERVAL, brief=True)._repr_html_()

    def _summary(self, names: Sequence[str], interval: float, brief: bool) -> Summary:
        kind = type(self).__name__
        if not len(self._log_weights):
            where = f"; the last lost its weight at {self._extinction}" if self._extinction else ""
            return Summary(f"{kind}: log evidence -inf. Every run has weight zero{where}.", (), ())
        heading = f"{kind}: {self._facts()}, {self.backend} back end"
        quantities = self._quantities(names)
        return summarise(
            heading, quantities, self._judge, self._remarks(), interval, brief, self.basis
        )

    def _facts(self) -> str:
        evidence = "" if self.log_evidence is None else f", log evidence {self.log_evidence:.4f}"
        if self.log_evidence_se is not None:
            evidence += f" (standard error {self.log_evidence_se:.2g})"
        return f"{len(self.weights):,} particles, effective size {self.ess:,.0f}{evidence}"

    def _remarks(self) -> Iterator[str]:
        if self.ess < FEW_DRAWS:
            yield "Few particles carry the weight, so every figure is rough. Use more particles."
        elif len(sizes := self.ess_by_step) and sizes.min() < FEW_DRAWS:
            yield (
                f"The filter's effective size fell to {sizes.min():.1f} at step {sizes.argmin()}, "
                "so the evidence may be rough. Measure its error with replicates=."
            )
        if self.log_evidence_se is not None and self.log_evidence_se > _UNRELIABLE_ERROR:
            yield "A few replicates carry the evidence and its error is understated. Add particles."

    def _judge(self, sample: Sample) -> Precision:
        """How far to trust the figures of a sample of scalars."""
        if sample.origins is None and self._resampled:
            sample = attrs.evolve(sample, origins=origins_from_ties(sample.values))
        size = ancestral_size(sample)
        return Precision(min(size, self.ess), collapsed=is_collapsed(size, sample))

    def _tables(self) -> Iterator[export.Table]:
        sites, returned = self._read_sites(), {}
        if None in self._everything():
            returned[self._return_label] = Site(self.values, np.ones(len(self.weights), np.int64))
        for name, site in (returned | sites).items():
            if name in sites:
                self._checked_quantity(name, stacklevel=5)
            for label, flat in leaves(site.flat, name):
                if isinstance(flat, np.ndarray) or any(value is not None for value in flat):
                    table = attrs.evolve(site, flat=flat).table()
                    yield export.Table(label, table, site.repeats)

    @property
    def _return_label(self) -> str:
        return "return value" if "value" in self.names else "value"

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
            return Quantity(self._return_label, lambda visit: sample)
        self._require_site(name)
        return self._sites[name].value.weighted(name, self._log_weights)

    def _quantities(self, names: Sequence[str]) -> list[Quantity]:
        return [self._quantity(name) for name in names or self._everything()]

    def _everything(self) -> Sequence[str | None]:
        """None stands for the return value."""
        return [None, *self.names]

    def _checked_quantity(self, name: str | None, stacklevel: int = 3) -> Quantity:
        """Warns the public method's caller of a collapse, which strikes the first visit first."""
        quantity = self._quantity(name)
        if quantity.visits and (first := quantity.at(0)).origins is not None:
            size = ancestral_size(first)
            if is_collapsed(size, first):
                message = collapse_message(quantity.label(0), size)
                warnings.warn(message, InferenceWarning, stacklevel=stacklevel)
        return quantity
