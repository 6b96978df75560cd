"""Whether a proposal can reach every value of the prior that it stands in for."""

import itertools
import math
from collections.abc import Sized
from typing import Any

from ppl.dist.base import DiscreteDist, Dist, Family
from ppl.dist.broadcast import Broadcast
from ppl.dist.counts import Counts
from ppl.dist.frozen import ScipyUnivariate
from ppl.errors import ModelError

_VALUES_TRIED = 50  # of a support that may be endless


def check_proposal(dist: Dist[Any], proposal: Dist[Any]) -> None:
    """Raise if the proposal provably leaves out part of the distribution's support."""
    gap = _gap(dist, proposal)
    if gap:
        raise ModelError(
            f"the proposal {proposal!r} does not cover {dist!r}: {gap}. "
            "Use a proposal that can draw every value that the distribution can."
        )


def _gap(dist: Dist[Any], proposal: Dist[Any]) -> str | None:
    discrete = isinstance(dist, DiscreteDist)
    if discrete != isinstance(proposal, DiscreteDist) and _is_continuous(
        proposal if discrete else dist
    ):
        return "one is discrete and the other continuous"
    if isinstance(dist, Family) and isinstance(proposal, Family):
        shape, proposed = dist.value_shape(), proposal.value_shape()
        if shape != proposed and shape is not None and proposed is not None:
            return f"it draws values of shape {proposed}, not {shape}"
    if isinstance(dist, Broadcast) and isinstance(proposal, Broadcast):
        return next(filter(None, map(_gap, dist.elements(), proposal.elements())), None)
    if type(dist).bounds is not Dist.bounds:
        (low, high), (first, last) = dist.bounds(), proposal.bounds()
        if first > low or last < high:
            return f"it draws only from {first} to {last}, not from {low} to {high}"
    if isinstance(dist, DiscreteDist) and not (
        isinstance(dist, Counts) and isinstance(proposal, Counts)
    ):
        return _missed_value(dist, proposal)
    return None


def _is_continuous(dist: Dist[Any]) -> bool:
    """A user's plain Dist may be discrete without listing its values, so it does not count."""
    if isinstance(dist, ScipyUnivariate):
        return hasattr(dist.frozen, "logpdf")
    return isinstance(dist, Family)


def _missed_value(dist: DiscreteDist[Any], proposal: Dist[Any]) -> str | None:
    values = dist.support()
    if not isinstance(values, Sized):
        # One value more than a finite proposal has must show a gap, if there are so many.
        offered = proposal.support() if isinstance(proposal, DiscreteDist) else None
        values = itertools.islice(
            values, len(offered) + 1 if isinstance(offered, Sized) else _VALUES_TRIED
        )
    for value in values:
        if proposal.log_density(value) == -math.inf and dist.mass(value):
            return f"it never draws {value!r}"
    return None
