"""The values of a discrete distribution with their weights, listed as far as they matter."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ppl.backends.exact.amounts import ONE, Amount, Ratio, amount_of, from_log, plus
from ppl.backends.exact.fingerprints import Fingerprints, Key, Opaque
from ppl.backends.exact.graph import Node
from ppl.backends.exact.limits import Limits
from ppl.dist import Categorical, Choice
from ppl.dist.base import DiscreteDist, Family
from ppl.dist.counts import Counts
from ppl.dist.finite import share
from ppl.dist.sites import as_dist, observed_weight
from ppl.errors import ModelError
from ppl.numerics.weights import LogFloat, Weight, as_weight, checked_log_weight

_PEEK = 1024  # a support of unknown length counts as endless beyond this
_ROUNDING = 1e-9  # below this, 1 - (a sum of floats) says little
_MOST_CACHED = 100_000


class Branch(NamedTuple):
    """One way to go on from a draw or a call. Those with equal keys lead to the same state."""

    key: Key
    value: Any
    amount: Amount
    prior: float
    via: Node | None = None
    """For a call, the sub-model's outcome."""


def checked_amount(weight: Weight) -> Amount | None:
    if isinstance(weight, LogFloat):
        checked_log_weight(weight.log)
    return amount_of(as_weight(weight))


class Listing:
    """`detached` says that the values are constants, which alias nothing in a run."""

    def __init__(self, dist: DiscreteDist[Any], prints: Fingerprints, limits: Limits) -> None:
        self.branches: list[Branch] = []
        self._prints = prints
        self._total: Amount | None = None
        self._tails: list[tuple[int, Amount | None]] = [(0, ONE)]
        """After so many branches, the probability of all the others."""
        self._rest = _weighted(dist, limits)
        self.endless = not _is_known_finite(dist)
        self.detached = True
        if self.endless and type(dist) not in _CHEAP_KEYS:
            ahead = list(itertools.islice(dist.support(), _PEEK + 1))
            self.endless = len(ahead) > _PEEK
            self.detached = not self.endless or all(type(value) is int for value in ahead)
        if not self.endless:
            self._extend(limits.max_width + 1)
            if len(self.branches) > limits.max_width:
                raise limits.too_wide(f"this {type(dist).__name__} has more values than that")

    def _extend(self, count: int) -> bool:
        """List so many more values, and say whether there were so many."""
        listed = 0
        for value, weight in itertools.islice(self._rest, count):
            listed += 1
            if amount := checked_amount(weight):
                key: Key = object()
                if self._prints.shared.is_inert(value):
                    key = self._prints.of([value])[0]
                else:
                    self.detached = False
                self.branches.append(Branch(key, value, amount, math.exp(amount.log)))
                if self.endless:
                    self._total = plus(self._total, amount)
        return listed == count

    def head(
        self, is_negligible: Callable[[Amount], bool], spend: Callable[[int], None]
    ) -> tuple[list[Branch], Amount | None]:
        """The first branches, and the negligible probability of the others."""
        for stage in itertools.count():
            if stage == len(self._tails):
                count = 8 + len(self.branches) // 8
                spend(count * (self._total or ONE).cost)
                more = self._extend(count)
                self._tails.append((len(self.branches), self._tail() if more else None))
            count, tail = self._tails[stage]
            if tail is None or is_negligible(tail):
                break
        return self.branches[:count], tail

    def _tail(self) -> Amount | None:
        total = self._total
        if total is None:
            return ONE
        if isinstance(total, Ratio):
            left = total.denominator - total.numerator
            return Ratio(left, total.denominator) if left > 0 else None
        if (rest := -math.expm1(total.log)) > _ROUNDING:
            return from_log(math.log(rest))
        # This far out, the last quarter listed outweighs any tail that decays geometrically.
        last = [branch.amount for branch in self.branches[len(self.branches) * 3 // 4 :]]
        return sum(last[1:], last[0])


def _weighted(dist: Any, limits: Limits) -> Iterator[tuple[Any, Weight]]:
    if type(dist) is Choice:  # its support would take 1 and True, or two equal lists, for one
        weights = dist.weights or [1] * len(dist.values)
        total = sum(weights)
        return ((value, share(w, total)) for value, w in zip(dist.values, weights))
    support = dist.support()
    if isinstance(support, range) and len(support) > limits.max_width:
        raise limits.too_wide(f"this {type(dist).__name__} has {len(support):,} values")
    return ((value, dist.mass(value)) for value in support)


def _is_known_finite(dist: DiscreteDist[Any]) -> bool:
    if hasattr(dist.support(), "__len__"):
        return True
    return isinstance(dist, Family) and all(map(math.isfinite, dist.bounds()))


class Listings:
    """Remembers listings and likelihoods, since a model builds equal distributions many times."""

    def __init__(self, prints: Fingerprints, limits: Limits) -> None:
        self._prints, self._limits = prints, limits
        self._listings: dict[Key, Listing] = {}
        self._listed = 0
        self._likelihoods: dict[Key, Amount | None] = {}

    def _key(self, dist: Any) -> Key:
        kind = type(dist)
        if kind is Categorical:
            return dist.probs, type(dist.total)
        try:
            if names := _CHEAP_KEYS.get(kind):
                return kind, self._prints.of([getattr(dist, name) for name in names])
            return self._prints.of([dist])
        except Opaque:
            return None

    def of(self, dist: Any) -> Listing:
        key = self._key(dist)
        if listing := self._listings.get(key):
            return listing
        dist = as_dist(dist)
        if not isinstance(dist, DiscreteDist):
            raise ModelError(
                f"infer.exact lists every value of every draw, and cannot list {dist!r}. Draw "
                "from a discrete distribution, such as a Choice over a grid, or use infer.smc."
            )
        listing = Listing(dist, self._prints, self._limits)
        if key is not None and listing.detached:
            self._listed += len(listing.branches)
            if self._listed > _MOST_CACHED:
                self._listings, self._listed = {}, 0
            self._listings[key] = listing
        return listing

    def likelihood(self, dist: Any, value: Any, skip_missing: bool) -> Amount | None:
        kind, key = type(value), None
        if (kind is int or kind is bool) and type(dist) in _CHEAP_KEYS:
            key = self._key(dist), kind, value
            if amount := self._likelihoods.get(key):
                return amount
        amount = checked_amount(observed_weight(as_dist(dist), value, skip_missing))
        if key is not None and len(self._likelihoods) < _MOST_CACHED:
            self._likelihoods[key] = amount
        return amount


_CHEAP_KEYS: dict[type, tuple[str, ...]] = {
    Categorical: (),
    **{
        kind: tuple(field.name for field in getattr(kind, "__attrs_attrs__", ()))
        for kind in Counts.__subclasses__()
        if kind.__module__ == Counts.__module__
    },
}
"""The built-in families of counts, with the fields that hold their parameters."""
