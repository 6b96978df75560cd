"""Families whose value is a vector with dependent entries."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import NDArray

from ppl.dist.base import Bools, DiscreteDist, Dist, Family, Shape
from ppl.dist.broadcast import check_shape
from ppl.dist.counts import Binomial
from ppl.dist.finite import Weights, as_weights, is_one, sum_problem, total_of
from ppl.dist.parameters import COUNT, POSITIVE, REAL, Scalar, as_number, as_numbers, as_vector
from ppl.dist.variates import binomial_variate, log_gamma_variate, positive
from ppl.errors import BeyondFloats, ModelError
from ppl.numerics.arrays import Floats, Ints
from ppl.numerics.special import LOG_SQRT_2PI, is_whole, lgamma, log_poisson, native_form, xlogy
from ppl.numerics.streams import Rng
from ppl.numerics.weights import LogFloat, Weight

Vector: TypeAlias = Sequence[Scalar] | NDArray[Any]

_SYMMETRY_TOLERANCE = 1e-6  # relative to the two standard deviations


def _of_length(dist: Dist[Any], value: Any, length: int) -> Any:
    if len(value) != length:
        raise ModelError("the value's length is not the distribution's")
    return value


@native_form(_of_length)
def vector_value(dist: Dist[Any], value: Any, length: int) -> Any:
    """The entries of a value, which must be a vector of this length."""
    array = np.asarray(value)
    check_shape(dist, array.shape)
    return array.tolist()


def _is_symmetric_by_scan(matrix: Any, size: int) -> bool:
    for row in matrix:
        if len(row) != size:
            return False
    for i in range(size):
        for j in range(i + 1):
            scale = math.sqrt(abs(matrix[i][i])) * math.sqrt(abs(matrix[j][j]))
            if not abs(matrix[i][j] - matrix[j][i]) <= _SYMMETRY_TOLERANCE * scale:
                return False
    return True


@native_form(_is_symmetric_by_scan)
def _is_symmetric(matrix: Floats, size: int) -> bool:
    if matrix.shape != (size, size):
        return False
    sds = np.sqrt(np.abs(matrix.diagonal()))
    return bool((np.abs(matrix - matrix.T) <= _SYMMETRY_TOLERANCE * sds * sds[:, None]).all())


@attrs.define(init=False, eq=False, repr=False)
class MvNormal(Family[Floats]):
    """The multivariate normal distribution, by its mean and covariance matrix."""

    mean: Floats
    cov: Floats
    factor: Floats = attrs.field(init=False)

    value_ndim = 1

    def __init__(self, mean: Vector, cov: Sequence[Vector] | NDArray[Any]) -> None:
        self.mean = as_vector(mean, "MvNormal", "mean", REAL).astype(float, copy=False)
        self.cov = np.asarray(as_numbers(cov, "MvNormal", "cov"), dtype=float)
        if self.cov.shape != self.mean.shape * 2:
            raise ModelError(
                f"MvNormal's cov must have shape {self.mean.shape * 2} to match its mean, but it "
                f"has shape {self.cov.shape}. For independent entries, use Normal(mean, sd)."
            )
        REAL.check(self.cov, "MvNormal", "cov")
        try:
            self.__attrs_post_init__()
        except np.linalg.LinAlgError:
            raise (BeyondFloats if self.is_degenerate() else ModelError)(self.problem()) from None

    def is_degenerate(self) -> bool:
        least = np.linalg.eigvalsh(self.cov).min(initial=0.0)
        rounding = 1e-12 * np.abs(self.cov).max()
        return bool(least >= -rounding and np.abs(self.cov - self.cov.T).max() <= rounding)

    def valid(self) -> bool:
        for entry in self.mean:
            if not math.isfinite(entry):
                return False
        size = len(self.mean)
        return size > 0 and len(self.cov) == size and _is_symmetric(self.cov, size)

    def problem(self) -> str:
        return (
            f"MvNormal's cov must be symmetric and positive definite, but it is\n{self.cov}\n"
            "For a Cholesky factor L, pass L @ L.T. If it is singular, add to its diagonal."
        )

    def prepare(self) -> None:
        self.factor = np.asarray(np.linalg.cholesky(np.asarray(self.cov)))

    def value_shape(self) -> Shape:
        return self.mean.shape

    def sample(self, rng: Rng) -> Floats:
        noise = np.empty(len(self.mean), np.float64)
        for index in range(len(noise)):
            noise[index] = rng.normal()
        return np.asarray(self.mean) + self.factor @ noise

    def log_density(self, value: Floats) -> float:
        offset = np.empty(len(self.mean), np.float64)
        for index, entry in enumerate(vector_value(self, value, len(offset))):
            if abs(entry) == math.inf:
                return -math.inf
            offset[index] = entry - self.mean[index]
        total = 0.0
        for index, entry in enumerate(np.linalg.solve(self.factor, offset)):
            z = float(entry)
            total -= 0.5 * z * z + math.log(self.factor[index, index]) + LOG_SQRT_2PI
        return total

    def marginal(self, present: Bools) -> "MvNormal":
        return MvNormal(self.mean[present], self.cov[np.ix_(present, present)])


@attrs.define(init=False, eq=False, repr=False)
class Dirichlet(Family[Floats]):
    """Probabilities that sum to 1, whose means are in proportion to `concentration`."""

    concentration: Sequence[float]

    value_ndim = 1

    def __init__(self, concentration: Vector) -> None:
        vector = as_vector(concentration, "Dirichlet", "concentration", POSITIVE)
        self.concentration = tuple(vector.tolist())

    def valid(self) -> bool:
        for shape in self.concentration:
            if not 0 < shape < math.inf:
                return False
        return len(self.concentration) > 0

    def value_shape(self) -> Shape:
        return (len(self.concentration),)

    def sample(self, rng: Rng) -> Floats:
        shares = np.empty(len(self.concentration), np.float64)
        top = -math.inf
        for index, shape in enumerate(self.concentration):
            shares[index] = log_gamma_variate(shape, rng)
            top = max(top, shares[index])
        total = 0.0
        for index in range(len(shares)):
            shares[index] = math.exp(shares[index] - top)
            total += shares[index]
        for index in range(len(shares)):
            shares[index] = positive(shares[index] / total)
        return shares

    def log_density(self, value: Floats) -> float:
        shares = vector_value(self, value, len(self.concentration))
        if not is_one(float(total_of(shares))):
            return -math.inf
        total = lgamma(sum(self.concentration))
        for shape, share in zip(self.concentration, shares):
            if share == 0 and shape > 1:
                return -math.inf
            total += xlogy(shape - 1, share) - lgamma(shape)
        return total


@attrs.define(init=False, eq=False, repr=False)
class Multinomial(Family[Ints], DiscreteDist[Ints]):
    """How many of n draws from Categorical(probs) fall on each index."""

    n: int
    probs: Sequence[float]

    value_ndim = 1

    def __init__(self, n: int | np.integer[Any], probs: Weights) -> None:
        self.n = int(as_number(n, "Multinomial", "n", COUNT))
        self.probs = as_weights(probs, "Multinomial", "probs")
        self.__attrs_post_init__()

    def valid(self) -> bool:
        return self.n >= 0 and is_whole(self.n) and is_one(total_of(self.probs))

    def problem(self) -> str:
        return sum_problem("Multinomial", self.probs)

    def value_shape(self) -> Shape:
        return (len(self.probs),)

    def _chances(self) -> Floats:
        """The probability of each index, given that no earlier one was drawn."""
        chances = np.zeros(len(self.probs), np.float64)
        rest = 0.0
        for index in range(len(chances) - 1, -1, -1):
            rest += self.probs[index]
            if rest > 0:
                chances[index] = self.probs[index] / rest
        return chances

    def sample(self, rng: Rng) -> Ints:
        counts = np.zeros(len(self.probs), np.int64)
        left = int(self.n)
        for index, chance in enumerate(self._chances()):
            count = binomial_variate(left, chance, rng)
            counts[index] = count
            left -= count
        return counts

    def _contains(self, counts: Sequence[float]) -> bool:
        for count in counts:
            if not (is_whole(count) and count >= 0):
                return False
        return sum(counts) == self.n

    def log_density(self, value: Ints) -> float:
        counts = vector_value(self, value, len(self.probs))
        if not self._contains(counts):
            return -math.inf
        # Independent Poisson counts, given their sum.
        scale = self.n / sum(self.probs)
        total = -log_poisson(self.n, self.n)
        for count, prob in zip(counts, self.probs):
            total += log_poisson(count, scale * prob)
        return total

    def mass(self, value: Ints) -> Weight:
        if float in map(type, self.probs):
            return LogFloat(self.log_density(value))
        counts = vector_value(self, value, len(self.probs))
        if not self._contains(counts):
            return Fraction(0)
        terms = (Fraction(p) ** k / math.factorial(k) for k, p in zip(map(int, counts), self.probs))
        return math.prod(terms, start=Fraction(math.factorial(self.n)))

    def support(self) -> Iterator[Ints]:
        return (np.array(counts, dtype=np.int64) for counts in self._completions(0, self.n))

    def _completions(self, index: int, left: int) -> Iterator[tuple[int, ...]]:
        """Each way to share `left` draws among the indices from this one on."""
        if not left:
            yield (0,) * (len(self.probs) - index)
            return
        prob, later = Fraction(self.probs[index]), sum(map(Fraction, self.probs[index + 1 :]))
        for count in Binomial(left, prob / (prob + later)).support():
            for rest in self._completions(index + 1, left - count):
                yield count, *rest
