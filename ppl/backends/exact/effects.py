"""The handler that runs a model up to its next draw."""

import math
from typing import Any

from ppl.backends.exact.amounts import ONE, Amount, amount_of, from_log
from ppl.backends.exact.graph import Named
from ppl.backends.exact.listings import Listing, Listings
from ppl.dist.sites import as_dist, check_proposal
from ppl.lang.forking import snapshot
from ppl.lang.messages import checked_name, checked_truth
from ppl.lang.sharing import Shared
from ppl.numerics.weights import as_weight, checked_log_weight


class Collector:
    """Gathers scores and records, and stops at a draw or when the weight is zero (None)."""

    __slots__ = ("amount", "dist", "listing", "listings", "name", "records", "shared", "stopped")
    aligned = False

    def __init__(self, shared: Shared, listings: Listings) -> None:
        self.shared, self.listings = shared, listings
        self.stopped = False
        self.amount: Amount | None = ONE
        self.records: Named = ()
        self.dist: Any = None
        self.name: str | None = None
        self.listing: Listing

    def sample(self, dist: Any, name: str | None = None, *, proposal: Any = None) -> None:
        self.listing = self.listings.of(dist)
        if proposal is not None:  # its weight would cancel, so it is only checked
            check_proposal(as_dist(dist), as_dist(proposal))
        self.dist, self.name = dist, name if name is None else checked_name(name)
        self.stopped = True

    def _weigh(self, amount: Amount | None) -> None:
        if amount is None or self.amount is None:
            self.amount, self.stopped = None, True
        else:
            self.amount = amount if self.amount is ONE else self.amount * amount

    def observe(
        self, dist: Any, value: Any, name: str | None = None, *, skip_missing: bool = False
    ) -> None:
        self._weigh(self.listings.likelihood(dist, value, skip_missing))
        if name is not None:
            self.record(name, value)

    def score(self, weight: Any) -> None:
        self._weigh(amount_of(as_weight(weight)))

    def factor(self, log_weight: Any) -> None:
        log = checked_log_weight(log_weight)
        self._weigh(from_log(log) if log > -math.inf else None)

    def condition(self, holds: Any) -> None:
        if not checked_truth(holds):
            self._weigh(None)

    def record(self, name: str, value: Any) -> None:
        self.records += ((checked_name(name), snapshot(value, self.shared)),)
