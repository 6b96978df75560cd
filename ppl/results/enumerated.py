"""Build an exact posterior from the graph of a model's merged runs."""

import functools
import math
from typing import Any

import numpy as np

from ppl.backends.exact.amounts import Scaled
from ppl.backends.exact.drawing import Paths
from ppl.backends.exact.limits import Limits
from ppl.backends.exact.search import Answer
from ppl.backends.exact.smoothing import Smoother
from ppl.backends.sites import sites_of
from ppl.lang.lowering.calls import repeating_names
from ppl.lang.model import Model
from ppl.lang.records import Records
from ppl.measure.mass import ZERO, Mass
from ppl.numerics.streams import Stream
from ppl.numerics.weights import log_of
from ppl.results.exact import ExactPosterior
from ppl.results.export import equally_weighted
from ppl.results.posterior import Posterior
from ppl.results.site import Site, lazy_sites
from ppl.results.statistics import normalised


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
            sites=lazy_sites(sites),
            log_evidence=answer.evidence.log if answer.evidence else None,
            ess=math.inf,
            backend=answer.backend,
            resampled=False,
        )

    def draw_runs(count: int, generator: np.random.Generator) -> dict[str, Site]:
        logs = np.array([log_of(one.amount.weight(exponent)) for one in branches])
        ends = equally_weighted(normalised(logs), count, generator).tolist()
        paths = Paths(answer.edges, Stream.from_seed(generator))
        sites = sites_of([paths.records(branches[end].via) for end in ends], repeating)
        return {name: site() for name, site in lazy_sites(sites).items()}

    return ExactPosterior(
        mass=Mass((one.value, one.amount.weight(exponent)) for one in branches),
        log_scale=exponent,
        unexplored=unexplored.weight() if unexplored else ZERO,
        marginals={name: functools.partial(marginals, name) for name in smoother.names},
        repeating=repeating,
        backend=answer.backend,
        extinction=answer.extinction,
        joint=joint,
        draw_runs=draw_runs,
    )
