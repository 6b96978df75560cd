"""Step a run one effect at a time, each reported as a message."""

from typing import Any, TypeAlias

import attrs
import numpy as np

from ppl.dist.base import DiscreteDist, Dist
from ppl.dist.sites import as_dist, check_proposal, observed_weight
from ppl.errors import ModelError
from ppl.lang.addresses import Station
from ppl.lang.execution import Execution
from ppl.lang.forking import snapshot
from ppl.lang.sharing import Shared
from ppl.numerics.weights import LogFloat, Weight, as_weight, checked_log_weight


@attrs.frozen
class Sample:
    """The run waits for a value from `dist`."""

    dist: Dist[Any]
    name: str | None
    proposal: Dist[Any] | None

    def correction(self, value: Any) -> Weight:
        """The weight that makes up for drawing `value` from the proposal: dist / proposal."""
        assert self.proposal
        if isinstance(self.dist, DiscreteDist) and isinstance(self.proposal, DiscreteDist):
            return as_weight(self.dist.mass(value)) / as_weight(self.proposal.mass(value))
        return LogFloat(log_correction(self.dist, self.proposal, value))


def log_correction(dist: Dist[Any], proposal: Dist[Any], value: Any) -> float:
    return checked_log_weight(dist.log_density(value) - proposal.log_density(value))


@attrs.frozen
class Weigh:
    """The run's weight is multiplied by `weight`."""

    weight: Weight


@attrs.frozen
class Observe(Weigh):
    """`weight` is the density of `value` under `dist`."""

    dist: Dist[Any]
    value: Any
    name: str | None


@attrs.frozen
class Record:
    name: str
    value: Any


@attrs.frozen
class Wait:
    station: Station


@attrs.frozen
class Done:
    value: Any


Message: TypeAlias = Sample | Weigh | Record | Wait | Done


def checked_name(name: Any) -> str:
    if not isinstance(name, str):
        raise ModelError(
            f"a site's name must be a string, not {name!r}. "
            "The order is sample(dist, name), observe(dist, value, name) and record(name, value)."
        )
    return name


def checked_truth(holds: Any) -> bool:
    if isinstance(holds, bool | np.bool_) or (
        isinstance(holds, int | np.integer) and holds in (0, 1)
    ):
        return bool(holds)
    raise ModelError(
        f"condition() takes True or False, not {holds!r}. Compare it with something; for an "
        "array, use all(); for a weight, use score()."
    )


@attrs.define
class Messenger:
    """A Handler that stops at every effect."""

    shared: Shared
    aligned: bool = False
    stopped: bool = False
    _message: Message | None = None

    def next(self, run: Execution) -> Message:
        self._message = None
        run.run(self)
        if run.done:
            return Done(run.result)
        station = run.station
        message = Wait(station) if station and self._message is None else self._message
        assert message
        return message

    def _stop(self, message: Message) -> None:
        self._message, self.stopped = message, True

    def sample(self, dist: Any, name: str | None = None, *, proposal: Any = None) -> None:
        dist = as_dist(dist)
        if proposal is not None:
            check_proposal(dist, proposal := as_dist(proposal))
        self._stop(Sample(dist, name if name is None else checked_name(name), proposal))

    def observe(
        self, dist: Any, value: Any, name: str | None = None, *, skip_missing: bool = False
    ) -> None:
        weight = observed_weight(dist := as_dist(dist), value, skip_missing)
        if isinstance(weight, LogFloat):
            checked_log_weight(weight.log)
        if name is not None:
            name, value = checked_name(name), snapshot(value, self.shared)
        self._stop(Observe(weight, dist, value, name))

    def score(self, weight: Any) -> None:
        self._stop(Weigh(as_weight(weight)))

    def factor(self, log_weight: Any) -> None:
        self._stop(Weigh(LogFloat(checked_log_weight(log_weight))))

    def condition(self, holds: Any) -> None:
        self._stop(Weigh(as_weight(int(checked_truth(holds)))))

    def record(self, name: str, value: Any) -> None:
        self._stop(Record(checked_name(name), snapshot(value, self.shared)))
