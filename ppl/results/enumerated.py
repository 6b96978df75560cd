"""Build an exact posterior from the graph of a model's merged runs."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.backends.exact.amounts import Scaled
from ppl.backends.exact.limits import Limits
from ppl.backends.exact.search import Answer
from ppl.backends.exact.smoothing import Smoother
from ppl.backends.outcome import Visits
from ppl.backends.sites import sites_of
from ppl.lang.lowering.calls import repeating_names
from ppl.lang.model import Model
from ppl.lang.records import Records
from ppl.measure.mass import ZERO, Mass
from ppl.numerics.weights import log_of
from ppl.results.exact import ExactPosterior
from ppl.results.posterior import Posterior
from ppl.results.site import Site


def _site(visits: Callable[[], Visits]) -> Site:
    return Site(*visits())


def posterior_of(answer: Answer, limits: Limits, m: Model[Any, Any]) -> ExactPosterior[Any]:
    branches, unexplored = answer.table.branches, answer.table.unexplored
    exponent = answer.evidence.exponent if isinstance(answer.evidence, Scaled) else 0
    repeating = repeating_names(m.function) if answer.edges else set()
    smoother = Smoother(answer.edges, [(one.value, one.via) for one in branches if one.via])

    def marginals(name: str) -> list[Mass[Any]]:
        return [
            Mass((value, amount.weight(exponent)) for value, amount in visit)
            for visit in smoother.marginals(name)
        ]

    def joint() -> Posterior[Any]:
        runs = smoother.runs(limits)
        chains: list[Records] = []
        for _, named, _ in runs:
            chain: Records = None
            for name, value in named:
                chain = name, value, chain
            chains.append(chain)
        sites = sites_of(chains, repeating)
        return Posterior(
            values=lambda: [value for value, _, _ in runs],
            log_weights=np.array([log_of(amount.weight(exponent)) for _, _, amount in runs]),
            sites={name: functools.partial(_site, visits) for name, visits in sites.items()},
            log_evidence=answer.evidence.log if answer.evidence else None,
            ess=math.inf,
            backend=answer.backend,
            resampled=False,
        )

    return ExactPosterior(
        mass=Mass((one.value, one.amount.weight(exponent)) for one in branches),
        log_scale=exponent,
        unexplored=unexplored.weight() if unexplored else ZERO,
        marginals={name: functools.partial(marginals, name) for name in smoother.names},
        repeating=repeating,
        backend=answer.backend,
        extinction=answer.extinction,
        joint=joint,
    )
