"""The table in CPython, with rational weights and a chooser that takes every branch."""

import math
from typing import Any

from ppl.backends.tables.python import Pauser, PythonEngine
from ppl.dist import choosing
from ppl.dist.sites import as_dist, observed_weight
from ppl.kernels.exact import ExactChooser, log_of
from ppl.lang.messages import checked_truth
from ppl.numerics.weights import LogFloat, as_weight


class _ExactPauser(Pauser):
    __slots__ = ()

    def observe(
        self, dist: Any, value: Any, name: str | None = None, *, skip_missing: bool = False
    ) -> None:
        self.score(observed_weight(as_dist(dist), value, skip_missing))
        if name is not None:
            self.record(name, value)

    def score(self, weight: Any) -> None:
        self.scores += 1
        self.log_weight += log_of(as_weight(weight))
        self.stopped = self.at_scores or self.log_weight == -math.inf

    def factor(self, log_weight: Any) -> None:
        self.score(1 if log_weight == 0 else LogFloat(log_weight))

    def condition(self, holds: Any) -> None:
        self.score(int(checked_truth(holds)))


class ExactEngine(PythonEngine):
    """Its logarithms are `ExactLog`s, or the floats 0 and -inf."""

    handler_type = _ExactPauser

    def _draw(self, form: int, dist: Any, proposal: Any) -> tuple[Any, Any]:
        chooser = self.table.chooser
        assert isinstance(chooser, ExactChooser)
        return choosing.with_value(form, dist, chooser.draw(proposal or dist))

    def _weigh(
        self, form: int, dist: Any, proposal: Any, value: Any, coordinates: Any, target: int
    ) -> None:
        table = self.table
        table.log_prior[target], table.log_jacobian[target] = log_of(dist.mass(value)), 0.0
        table.log_proposal[target] = log_of((proposal or dist).mass(value))
