"""The log likelihood of each observation in each run, found by running the model again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.backends.rerun import Scorer, rerun
from ppl.errors import ModelError
from ppl.lang.model import Model
from ppl.lang.prepared import Prepared
from ppl.numerics.arrays import Floats, Ints
from ppl.results.export import Pointwise
from ppl.results.fitted import FittedRuns
from ppl.results.site import Site


class NoLikelihood(ModelError):
    """This posterior's runs do not determine the likelihood of each observation."""


def pointwise(m: Model[Any, Any] | None, sites: Mapping[str, Site], runs: Ints) -> Pointwise:
    if m is None:
        raise NoLikelihood(
            "the log likelihood needs the model that a sampler was run on, and this posterior has "
            "none. If it was loaded from a pickle, set post.model to the model."
        )
    names: set[str | None] = set()

    def terms(scorer: Scorer, result: object) -> Floats:
        if scorer.lost:
            raise NoLikelihood(
                "the log likelihood cannot be computed, since this draw has no name and its values "
                "were not kept. Name it, with sample(dist, name), and fit again.",
                scorer.lost,
            )
        if not scorer.terms:
            raise NoLikelihood(
                "a run has no observations to score. Use observe() for data.", m.line
            )
        found = np.array(scorer.terms, float)
        # An unnamed draw after the last observation may lead the run to other sites than before.
        compared = scorer.names if scorer.drew_unnamed else {*sites, *scorer.visits}
        if (found == -np.inf).any() or any(
            len(scorer.fitted.get(name, ())) != scorer.visits.get(name, 0)
            for name in compared
            if name
        ):
            raise NoLikelihood(
                "the model or its data has changed since the fit. Fit again.", m.line
            )
        names.update(scorer.names)
        return found

    distinct, which = np.unique(runs, return_inverse=True)
    rows, _ = rerun(Prepared(m), Scorer, FittedRuns(sites, distinct), terms, 0, "auto", None)
    if len(set(map(len, rows))) > 1:
        raise NoLikelihood(
            "runs make different numbers of observations, so these cannot be matched up. "
            "Observe each datum exactly once on every path.",
            m.line,
        )
    return Pointwise(names, np.stack(rows)[which])
