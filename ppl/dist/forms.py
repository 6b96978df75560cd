"""What sort of value a distribution has, which decides the coordinates that it is given."""

import math
from typing import Any

import numpy as np

from ppl.dist.base import DiscreteDist, Family
from ppl.dist.broadcast import Broadcast
from ppl.dist.counts import Bernoulli, Counts
from ppl.dist.frozen import Scipy
from ppl.dist.iid import IID
from ppl.dist.mixture import Mixture
from ppl.dist.real import Cauchy, Laplace, Logistic, Normal, StudentT
from ppl.dist.truncated import Truncated
from ppl.dist.vectors import Dirichlet, Multinomial, MvNormal
from ppl.numerics.streams import Stream

OPAQUE, COUNT, NUMBER, REAL_ARRAY, ELEMENTS, SIMPLEX = range(6)
"""No coordinates; an integer that is its own; one; an array that is its own; one for each entry;
and the log of each share over the last."""

ON_THE_LINE = (Normal, Cauchy, Laplace, Logistic, StudentT)
_draws_floats: dict[type, bool] = {}


def form_of(dist: Any) -> int:
    if not is_continuous(dist):
        inner = dist.dist if isinstance(dist, Truncated) else dist
        counts = isinstance(inner, Counts) and not isinstance(inner, Bernoulli)
        return COUNT if counts and not is_broadcast(dist) else OPAQUE
    if isinstance(dist, Dirichlet):
        return SIMPLEX
    if not is_array(dist):
        return NUMBER
    if isinstance(dist, Mixture):
        return REAL_ARRAY if form_of(dist.components[0]) == REAL_ARRAY else OPAQUE
    entry = dist.dist if isinstance(dist, IID) else dist
    return REAL_ARRAY if isinstance(entry, (MvNormal, *ON_THE_LINE)) else ELEMENTS


def is_continuous(dist: Any) -> bool:
    if isinstance(dist, (IID, Truncated)):
        return is_continuous(dist.dist)
    if isinstance(dist, Mixture):
        return is_continuous(dist.components[0])
    if isinstance(dist, DiscreteDist):
        return False
    return isinstance(dist, Family) or draws_floats(dist)


def is_array(dist: Any) -> bool:
    if isinstance(dist, Mixture):
        return is_array(dist.components[0])
    return isinstance(dist, (IID, MvNormal, Dirichlet)) or is_broadcast(dist)


def size_of(dist: Any) -> int:
    """How many numbers a value holds."""
    if isinstance(dist, Mixture):
        return size_of(dist.components[0])
    if isinstance(dist, IID):
        return int(dist.size)
    if isinstance(dist, MvNormal):
        return len(dist.mean)
    if isinstance(dist, Dirichlet):
        return len(dist.concentration)
    if isinstance(dist, Multinomial):
        return len(dist.probs)
    return broadcast_size(dist) if is_broadcast(dist) or isinstance(dist, Scipy) else 1


def dimension_of(form: int, size: int) -> int:
    """How many continuous coordinates there are."""
    return 0 if form <= COUNT else size - 1 if form == SIMPLEX else size


# The compiler has its own version of each function below.


def draws_floats(dist: Any) -> bool:
    """For a distribution that is not ours: whether a value is one continuous number."""
    if dist.is_discrete():
        return False
    if isinstance(dist, Scipy):
        return hasattr(dist.frozen, "logpdf") and dist.value_shape() == ()
    if type(dist) not in _draws_floats:
        _draws_floats[type(dist)] = isinstance(dist.sample(Stream(0)), float)
    return _draws_floats[type(dist)]


def is_broadcast(dist: Any) -> bool:
    return isinstance(dist, Broadcast)


def broadcast_size(dist: Any) -> int:
    return int(math.prod(dist.value_shape()))


def elements_of(dist: Any) -> Any:
    """What `element` takes."""
    return dist.elements()


def element(elements: Any, index: int) -> Any:
    """The distribution of an entry, in C order."""
    return elements[index]


def shaped(dist: Any, entries: Any) -> Any:
    """A new array of the value's shape."""
    return np.array(entries).reshape(dist.value_shape())
