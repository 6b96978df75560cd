"""Simulated data, predictive checks and forecasts."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import attrs
import numpy as np

from ppl.backends.attempts import Backend
from ppl.backends.outcome import Visits
from ppl.backends.parallel import check_count
from ppl.backends.rerun import Simulator, rerun
from ppl.backends.sites import Repeating, sites_of
from ppl.errors import InferenceWarning, Line, ModelError
from ppl.lang.execution import MAX_STEPS
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.lang.records import Records
from ppl.numerics.streams import Seed, Stream
from ppl.results import FilteredPosterior, Posterior, Site
from ppl.results.fitted import FittedRuns

A = TypeVar("A")

_RUNS_TO_FIND_UNNAMED = 10


class _Run(NamedTuple):
    value: Any
    records: Records
    kept: dict[str, list[int]]
    lost: Line | None


def _run_of(simulator: Simulator, value: Any) -> _Run:
    return _Run(value, simulator.records, simulator.kept, simulator.lost)


def predict(
    m: Model[A, Any],
    post: Posterior[Any] | None = None,
    draws: int = 4_000,
    *,
    seed: Seed = None,
    backend: Backend = "auto",
    progress: bool | None = None,
    max_steps: int = MAX_STEPS,
) -> Posterior[A]:
    """Run the model forward, keeping the named draws of `post` and drawing all else afresh.

    Named observations are drawn too, so they hold simulated data. Scores are ignored.
    """
    check_count(draws, "draws")
    generator = np.random.default_rng(seed)
    prepared, fitted = Prepared(m, max_steps), _fitted(post, draws, generator)
    start = Stream.from_seed(generator).start
    runs, used = rerun(prepared, Simulator, fitted, _run_of, start, backend, progress)
    if post is not None:
        _check_kept(post, runs, fitted, prepared)
    sites = sites_of([run.records for run in runs], Repeating(prepared.model))
    kept, values = [run.kept for run in runs], [run.value for run in runs]
    predicted: Posterior[A] = Posterior(
        values=lambda: values,
        log_weights=np.zeros(draws),
        sites={
            name: functools.partial(_site, name, visits, kept, fitted)
            for name, visits in sites.items()
        },
        log_evidence=None,
        ess=float(np.fmin(draws, post.ess)) if post is not None else draws,
        backend=used,
        resampled=post is not None and post.ess < np.inf,
    )
    predicted.basis = "prior" if post is None else "predictive"
    return predicted


def _fitted(post: object, draws: int, generator: np.random.Generator) -> FittedRuns:
    if post is None:
        return FittedRuns({}, np.zeros(draws, np.int64))
    if isinstance(post, FilteredPosterior):
        raise ModelError(
            "a filtered posterior holds only each name's latest value, so the model cannot be run "
            "on it. Fit with infer.smc, or forecast by filtering on through missing observations."
        )
    if not isinstance(post, Posterior):
        raise ModelError(f"post must be a Posterior or None, not {post!r}. Pass a count as draws=.")
    return post.whole_runs(draws, generator)


def _check_kept(
    post: Posterior[Any], runs: Sequence[_Run], fitted: FittedRuns, prepared: Prepared
) -> None:
    if not any(run.kept for run in runs):
        raise ModelError(
            f"this model draws none of the posterior's sites {list(post.names)}, so the fit would "
            "be ignored. Name the draws, with sample(dist, name), alike in both models.",
            prepared.model.line,
        )
    if post.model is not None:  # what matters is whether the fit's own data informed the draw
        few = FittedRuns(fitted.sites, fitted.runs[:: -(-len(fitted) // _RUNS_TO_FIND_UNNAMED)])
        runs, _ = rerun(Prepared(post.model), Simulator, few, _run_of, 0, "auto", False)
    if lost := next((run.lost for run in runs if run.lost), None):
        message = (
            f"{lost}: this draw has no name, so the fit did not keep it and it is drawn from its "
            "prior, whatever the data said of it. Name it, with sample(dist, name), and fit again."
        )
        warnings.warn(message, InferenceWarning, stacklevel=3)


def _site(
    name: str, visits: Callable[[], Visits], kept: list[dict[str, list[int]]], fitted: FittedRuns
) -> Site:
    """Kept values have the origins that they had in the fit, so that a collapse still shows."""
    site, source = Site(*visits()), fitted.sites.get(name)
    origins = -1 - np.arange(len(site.flat))
    if source is not None:
        inherited = np.arange(len(source.flat)) if source.origins is None else source.origins
        for index, start in enumerate(np.cumsum(site.counts) - site.counts):
            own = np.array(kept[index].get(name, ()), np.int64)
            origins[start + own] = inherited[fitted.rows(name, index)][own]
    return attrs.evolve(site, origins=origins)
