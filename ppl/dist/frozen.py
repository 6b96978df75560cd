"""Frozen scipy.stats distributions, as distributions of this library."""

import math
import reprlib
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from ppl.dist.base import Bools, DiscreteDist, Dist, Shape
from ppl.dist.broadcast import check_shape, check_shapes, total_log_density
from ppl.dist.supports import integers
from ppl.errors import ModelError
from ppl.numerics.arrays import Floats
from ppl.numerics.special import is_whole
from ppl.numerics.streams import Rng


@attrs.frozen
class Scipy(Dist[Any]):
    """Any frozen distribution; scipy draws from it with a generator seeded by the stream."""

    frozen: Any

    def sample(self, rng: Rng) -> Any:
        draw = np.asarray(self.frozen.rvs(random_state=np.random.default_rng(rng.key())))
        if not hasattr(self.frozen, "dist") and draw.ndim > 1 and len(draw) == 1:
            draw = draw[0]  # some multivariate families return a batch of one
        return draw if draw.ndim else draw.item()

    def _scores(self, value: Any) -> Floats:
        score = getattr(self.frozen, "logpmf", None) or self.frozen.logpdf
        with np.errstate(all="ignore"):
            return np.asarray(score(value), dtype=float)

    def log_density(self, value: Any) -> float:
        check_shape(self, np.shape(value))
        try:
            return total_log_density(self._scores(value))
        except (ValueError, np.linalg.LinAlgError):  # how scipy says "outside the support"
            return -math.inf

    def is_numeric(self) -> bool:
        return True

    def value_shape(self) -> Shape:
        return tuple(np.shape(self.sample(Rng(lambda: 0.5))))


class ScipyUnivariate(Scipy):
    __slots__ = ()

    def log_density(self, value: Any) -> float:
        check_shape(self, np.shape(value))
        return total_log_density(self.log_densities(np.asarray(value)))

    def log_densities(self, values: NDArray[Any]) -> Floats:
        return self._scores(values.astype(float, copy=False))

    def value_shape(self) -> Shape:
        return np.broadcast_shapes(*map(np.shape, (*self.frozen.args, *self.frozen.kwds.values())))

    def bounds(self) -> tuple[float, float]:
        low, high = self.frozen.support()
        return float(np.min(low)), float(np.max(high))

    def marginal(self, present: Bools) -> Dist[Any]:
        def kept(parameter: Any) -> Any:
            return np.broadcast_to(parameter, present.shape)[present]

        keywords = {name: kept(value) for name, value in self.frozen.kwds.items()}
        return ScipyUnivariate(self.frozen.dist(*map(kept, self.frozen.args), **keywords))


class ScipyDiscrete(ScipyUnivariate, DiscreteDist[Any]):
    __slots__ = ()

    def support(self) -> Iterable[Any]:
        low, high = self.bounds()
        listed = getattr(self.frozen.dist, "xk", None)
        if listed is not None:
            values: Iterable[Any] = (listed + (self.frozen.support()[0] - listed[0])).tolist()
        elif is_whole(low) or low == -math.inf:
            values = integers(low, high, self.frozen.median())
        else:
            raise ModelError("a discrete scipy.stats distribution needs a whole loc. Shift draws.")
        return (value for value in values if self.log_density(value) > -math.inf)


def _wrap(frozen: Any) -> Dist[Any] | None:
    """The distribution, if this is a frozen one of scipy.stats. It imports nothing."""
    kinds = {kind.__name__ for kind in type(frozen).__mro__}
    if "multi_rv_frozen" in kinds:
        return Scipy(frozen)
    if "rv_sample" in kinds or "rv_histogram" in kinds:  # these have no parameters to freeze
        return _wrap(frozen())
    if "rv_frozen" not in kinds:
        return None
    dist = ScipyUnivariate(frozen)
    parameters = (*frozen.args, *frozen.kwds.values())
    check_shapes({f"argument {i + 1}": np.shape(p) for i, p in enumerate(parameters)}, "scipy")
    with np.errstate(all="ignore"):
        if math.isnan(sum(map(abs, dist.bounds()))):
            raise ModelError(
                f"scipy.stats.{frozen.dist.name} has invalid parameters {parameters}. "
                "Check the values that they are computed from."
            )
    listable = "rv_discrete_frozen" in kinds and dist.value_shape() == ()
    return ScipyDiscrete(frozen) if listable else dist


def as_dist(given: Any) -> Dist[Any]:
    """A distribution as it is, or a frozen scipy.stats one wrapped."""
    if isinstance(given, Dist):
        return given
    wrapped = _wrap(given)
    if wrapped is not None:
        return wrapped
    if isinstance(given, type) and issubclass(given, Dist):
        remedy = f"Call it with its parameters: {given.__name__}(...)."
    elif type(given).__module__.startswith("scipy.stats"):
        remedy = "Use a classic scipy.stats distribution with its parameters, as in norm(0, 1)."
    else:
        remedy = "Use one from ppl.dist, a frozen scipy.stats one, or your own subclass of Dist."
    raise ModelError(f"{reprlib.repr(given)} is not a distribution. {remedy}")
