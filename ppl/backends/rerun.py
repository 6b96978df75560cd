"""Run a model again, with its named draws fixed at the values that a fit gave them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ppl.backends.attempts import Backend, attempts
from ppl.backends.interpreted import Unweighted
from ppl.backends.plan import Pauses
from ppl.backends.progress import Progress
from ppl.dist.base import Dist, Family
from ppl.dist.data import as_array, entries, is_container, is_missing
from ppl.dist.sites import as_dist, observed_log_density
from ppl.errors import Line, ModelError, NotNative, user_line
from ppl.lang.execution import Execution
from ppl.lang.forking import snapshot
from ppl.lang.prepared import Prepared
from ppl.lang.sharing import Shared
from ppl.numerics.streams import Stream

Fitted = Mapping[str, Sequence[Any]]
"""One run's values under each name, in order of visit."""


class Keeper(Unweighted):
    """A Handler for one run. It gives back the fitted draws, and draws any others afresh."""

    def __init__(self, shared: Shared, stream: Stream, fitted: Fitted) -> None:
        super().__init__(shared, Pauses.NEVER, stream)
        self.fitted = fitted
        self.visits: dict[str, int] = {}
        self.kept: dict[str, list[int]] = {}
        """The visits whose values came from the fit."""
        self.lost: Line | None = None
        """The first unnamed draw, if the run went on to data that could have informed it."""
        self._unnamed: Line | None = None

    def sample(self, dist: Any, name: str | None = None, *, proposal: Any = None) -> Any:
        if name is None:
            self._unnamed = self._unnamed or user_line()
        elif (visit := self.visits.get(name, 0)) < len(values := self.fitted.get(name, ())):
            value = values[visit]
            if isinstance(value, np.ndarray):
                value = _fitting(value, as_dist(dist), name)
            self.kept.setdefault(name, []).append(visit)
            self.record(name, value := snapshot(value, self.shared))
            return value
        return super().sample(dist, name)

    def record(self, name: str, value: Any) -> None:
        super().record(name, value)
        self.visits[name] = self.visits.get(name, 0) + 1

    @property
    def drew_unnamed(self) -> bool:
        return self._unnamed is not None

    def _meet_data(self, value: Any = 0) -> None:
        if self._unnamed and not self.lost:
            missing = entries(value)[1].all() if is_container(value) else is_missing(value)
            self.lost = None if missing else self._unnamed

    def factor(self, log_weight: Any) -> None:
        self._meet_data()

    def score(self, weight: Any) -> None:
        self._meet_data()

    def condition(self, holds: Any) -> None:
        self._meet_data()


def _fitting(value: np.ndarray[Any, Any], dist: Dist[Any], name: str) -> np.ndarray[Any, Any]:
    if isinstance(dist, Family) and dist.value_shape() not in (None, value.shape):
        raise ModelError(
            f"{name!r} was fitted with shape {value.shape}, and here it has shape "
            f"{dist.value_shape()}. To extend it, draw its entries one by one in a loop."
        )
    return value.copy()


class Simulator(Keeper):
    """Draws each named observation, whether its datum is there or missing."""

    def observe(
        self, dist: Any, value: Any, name: str | None = None, *, skip_missing: bool = False
    ) -> None:
        self._meet_data(value)
        if name is None:
            return
        dist = as_dist(dist)
        if is_container(value) and dist.value_shape() == ():
            shape = entries(value)[0].shape
            draws = [dist.sample(self.stream) for _ in range(math.prod(shape))]
            self.record(name, as_array(draws).reshape(shape))
        else:
            self.record(name, dist.sample(self.stream))


class Scorer(Keeper):
    """Lists the log density of each observed value, leaving out the missing ones."""

    def __init__(self, shared: Shared, stream: Stream, fitted: Fitted) -> None:
        super().__init__(shared, stream, fitted)
        self.terms: list[float] = []
        self.names: set[str | None] = set()

    def observe(
        self, dist: Any, value: Any, name: str | None = None, *, skip_missing: bool = False
    ) -> None:
        self._meet_data(value)
        self.terms += _pointwise(as_dist(dist), value, skip_missing)
        self.names.add(name)
        super().observe(dist, value, name)


def _pointwise(dist: Dist[Any], value: Any, skip_missing: bool) -> list[float]:
    """An array's independent entries are separate observations; any other value is one."""
    if not is_container(value):
        skipped = skip_missing and is_missing(value)
        return [] if skipped else [observed_log_density(dist, value, skip_missing)]
    elementwise = getattr(dist, "elements", None)
    if dist.value_shape() is None and not skip_missing:
        return [observed_log_density(dist, value, skip_missing)]
    values, missing = entries(value)
    if dist.value_shape() == ():
        present = (
            as_array(values[~missing].tolist()) if values.dtype == object else values[~missing]
        )
        terms: list[float] = dist.log_densities(present).tolist() if len(present) else []
        return terms
    if elementwise is None:
        return [] if missing.all() else [observed_log_density(dist, value, skip_missing)]
    rows = zip(elementwise(), values.ravel().tolist(), missing.ravel())
    return [element.log_density(entry) for element, entry, gap in rows if not gap]


K = TypeVar("K", bound=Keeper)
T = TypeVar("T")


def rerun(
    prepared: Prepared,
    handler: type[K],
    fitted: Sequence[Fitted],
    outcome: Callable[[K, Any], T],
    start: int,
    backend: Backend,
    progress: bool | None,
) -> tuple[list[T], str]:
    """`outcome(handler, result)` for a run on each of the fitted values; and the back end."""
    if backend == "native":
        raise NotNative('fitted values are put back by Python code only. Use backend="auto".')
    for attempt in attempts(prepared, 0, backend):  # no particles, so never compiled
        begin = prepared.replay if attempt.backend == "replay" else prepared.machine
        with attempt, Progress(progress, "runs", len(fitted)) as bar, prepared.guarded(False):
            outcomes, root = [], Stream(start)
            for slot, values in enumerate(bar.over(fitted)):
                keeper = handler(prepared.setting.shared, root.child(slot), values)
                run: Execution = begin()
                run.run(keeper)
                outcomes.append(outcome(keeper, run.result))
            return outcomes, attempt.backend
    raise AssertionError("the last attempt returns or raises")
