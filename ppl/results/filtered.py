"""The result of filtering, after one observation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from ppl.errors import Line
from ppl.numerics.arrays import Floats
from ppl.numerics.weights import effective_size, scaled
from ppl.results.posterior import Posterior
from ppl.results.site import Site
from ppl.results.summary import Basis


class FilteredPosterior(Posterior[Any]):
    """Each name's latest value, given the observations up to and including number `step`."""

    basis: Basis = "filtered"

    def __init__(
        self,
        *,
        step: int,
        log_weights: Floats,
        sites: Mapping[str, Callable[[], Site]],
        log_evidence: float,
        backend: str,
        extinction: Line | None,
    ) -> None:
        super().__init__(
            values=list,
            log_weights=log_weights,
            sites=sites,
            log_evidence=log_evidence,
            ess=effective_size(scaled(log_weights)[0]),
            backend=backend,
            extinction=extinction,
        )
        self.step = step
        """Counted from 0, so that it indexes the series."""

    @property
    def values(self) -> NoReturn:
        self._require_runs()
        example = f"such as mean({self.names[0]!r})" if self.names else "with sample(dist, name)"
        raise ValueError(
            f"a model that is being filtered has not returned a value yet. Name a site, {example}."
        )

    def _everything(self) -> Sequence[str | None]:
        return self.names

    def _facts(self) -> str:
        return f"step {self.step:,}, {super()._facts()}"
