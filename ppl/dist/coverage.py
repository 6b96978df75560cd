"""Whether a proposal can reach every value of the prior that it stands in for."""

import itertools
import math
from collections.abc import Iterable, Sized
from typing import Any

from ppl.dist.base import DiscreteDist, Dist, Elementwise, Family
from ppl.dist.broadcast import Broadcast
from ppl.dist.counts import Counts
from ppl.dist.frozen import ScipyUnivariate
from ppl.dist.iid import IID
from ppl.dist.mixture import Mixture
from ppl.dist.vectors import Dirichlet, MvNormal
from ppl.errors import ModelError

_VALUES_TRIED = 100  # of a long support, when the proposal's is long too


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
    if isinstance(dist, Broadcast | IID) and isinstance(proposal, Broadcast | IID):
        return _first_gap(zip(dist.elements(), proposal.elements()))
    if isinstance(dist, Mixture):
        return _first_gap((component, proposal) for component, _ in dist.shares())
    on_simplex = isinstance(dist, Dirichlet)
    if on_simplex != isinstance(proposal, Dirichlet) and isinstance(
        proposal if on_simplex else dist, Broadcast | IID | MvNormal
    ):
        return "only one of them draws vectors that sum to 1"
    if _knows_bounds(dist):
        (low, high), (first, last) = dist.bounds(), proposal.bounds()
        if first > low or last < high:
            return f"it draws only from {first} to {last}, not from {low} to {high}"
    if isinstance(dist, DiscreteDist) and not (
        isinstance(dist, Counts) and isinstance(proposal, Counts)
    ):
        return _missed_value(dist, proposal)
    return None


def _first_gap(pairs: Iterable[tuple[Dist[Any], Dist[Any]]]) -> str | None:
    return next(filter(None, itertools.starmap(_gap, pairs)), None)


def _knows_bounds(dist: Dist[Any]) -> bool:
    """The default bounds, the whole line, say nothing of where the support ends."""
    if isinstance(dist, IID):
        return _knows_bounds(dist.dist)
    return isinstance(dist, Elementwise | MvNormal) or type(dist).bounds is not Dist.bounds


def _is_continuous(dist: Dist[Any]) -> bool:
    """A user's plain Dist may be discrete without listing its values, so it does not count."""
    if isinstance(dist, ScipyUnivariate):
        return hasattr(dist.frozen, "logpdf")
    return isinstance(dist, Family)


def _missed_value(dist: DiscreteDist[Any], proposal: Dist[Any]) -> str | None:
    values = dist.support()
    offered = proposal.support() if isinstance(proposal, DiscreteDist) else None
    if isinstance(offered, Sized):  # more values than it has must show a gap
        values = itertools.islice(values, _VALUES_TRIED + len(offered))
    elif not isinstance(values, list | tuple):
        values = itertools.islice(values, _VALUES_TRIED)
    for value in values:
        if proposal.log_density(value) == -math.inf and dist.mass(value):
            return f"it never draws {value!r}"
    return None
