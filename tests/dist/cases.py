"""Distributions beside their scipy twins, with points in the bulk, the tails and outside."""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from ppl import dist as d

inf = math.inf


class Case(NamedTuple):
    family: Any
    parameters: dict
    twin: Any
    points: tuple

    def build(self):
        return self.family(**self.parameters)

    def expected(self, point):
        """The twin's log density. scipy gives NaN at some infinities, where it is -inf."""
        if np.isinf(point).any():
            return -inf
        score = getattr(self.twin, "logpmf", None) or self.twin.logpdf
        with np.errstate(all="ignore"):
            return float(np.sum(score(point)))

    def __str__(self):
        return repr(self.build()).replace(" ", "")


class Restricted:
    """A scipy distribution within an interval."""

    def __init__(self, whole, low, high):
        self.whole, self.low, self.high = whole, low, high
        self.discrete = hasattr(whole, "logpmf")
        start = low - 1 if self.discrete else low
        self.tail = whole.sf if whole.cdf(start) > 0.5 else whole.cdf
        self.first, self.last = self.tail(start), self.tail(high)

    def logpdf(self, x):
        score = self.whole.logpmf if self.discrete else self.whole.logpdf
        inside = (self.low <= x) & (x <= self.high)
        return np.where(inside, score(x) - np.log(abs(self.last - self.first)), -inf)

    def cdf(self, x):
        return np.clip((self.tail(x) - self.first) / (self.last - self.first), 0, 1)


class Mixed:
    """A weighted sum of scipy distributions."""

    def __init__(self, parts, weights):
        self.parts, self.weights = parts, weights

    def logpdf(self, x):
        scores = [(getattr(part, "logpmf", None) or part.logpdf)(x) for part in self.parts]
        return special.logsumexp(scores, b=self.weights)

    def cdf(self, x):
        return sum(weight * part.cdf(x) for part, weight in zip(self.parts, self.weights))


LINE = (-inf, -1e6, -40.0, -1.5, 0.0, 0.3, 2, 55.0, 1e6, inf)
HALF_LINE = (-1.0, 0.0, 1e-30, 1e-3, 0.5, 1, 7.0, 900.0, 1e12, inf)
UNIT = (-0.1, 0.0, 1e-200, 0.2, 0.5, 1 - 2**-53, 1.0, 1.1)
ANGLES = (-math.pi, -1.0, 0.0, 0.5, 3.0, math.pi)
COUNTS = (-1, 0, 1, 2, 2.5, 3.0, 7, 10, 11, 60, 1000, inf)


def case(family, twin, points, **parameters):
    return Case(family, parameters, twin, points)


def truncated(dist, twin, low, high, points):
    return case(d.Truncated, Restricted(twin, low, high), points, dist=dist, low=low, high=high)


def table(values, probs):
    return stats.rv_discrete(values=(values, probs))()


CONTINUOUS = [
    case(d.Normal, stats.norm(1, 2.5), LINE, mean=1, sd=2.5),
    case(d.Normal, stats.norm(0.5, 0.25), LINE, mean=Fraction(1, 2), sd=Fraction(1, 4)),
    case(d.Cauchy, stats.cauchy(-1, 0.5), (*LINE, 1e200), loc=-1.0, scale=0.5),
    case(d.Laplace, stats.laplace(1, 2e3), LINE, loc=1.0, scale=2e3),
    case(d.Logistic, stats.logistic(1, 2), LINE, loc=1.0, scale=2.0),
    case(d.StudentT, stats.t(3, 1, 2), LINE, df=3, loc=1.0, scale=2.0),
    case(d.StudentT, stats.t(0.4), LINE, df=0.4, loc=0.0, scale=1.0),
    case(d.StudentT, stats.t(1e13), LINE, df=1e13, loc=0.0, scale=1.0),
    case(d.Exponential, stats.expon(scale=0.5), HALF_LINE, rate=2.0),
    case(d.Gamma, stats.gamma(2.5, scale=0.25), HALF_LINE, shape=2.5, rate=4.0),
    case(d.Gamma, stats.gamma(1, scale=3), HALF_LINE, shape=1, scale=3.0),
    case(d.Gamma, stats.gamma(0.2), HALF_LINE, shape=0.2, rate=1),
    case(d.Gamma, stats.gamma(5e4), HALF_LINE, shape=5e4, rate=1.0),
    case(d.InverseGamma, stats.invgamma(3, scale=2), HALF_LINE, shape=3.0, scale=2.0),
    case(d.LogNormal, stats.lognorm(0.7, scale=math.e), HALF_LINE, log_mean=1.0, log_sd=0.7),
    case(d.HalfNormal, stats.halfnorm(scale=2), HALF_LINE, scale=2.0),
    case(d.HalfCauchy, stats.halfcauchy(scale=5), HALF_LINE, scale=5),
    case(d.Weibull, stats.weibull_min(1.7, scale=2), HALF_LINE, shape=1.7, scale=2.0),
    case(d.Weibull, stats.weibull_min(0.5), HALF_LINE, shape=0.5, scale=1.0),
    case(d.Weibull, stats.weibull_min(1, scale=2), HALF_LINE, shape=1, scale=2.0),
    case(d.Uniform, stats.uniform(-1.5, 3.5), LINE, low=-1.5, high=2),
    case(d.Beta, stats.beta(2, 5), UNIT, a=2, b=5),
    case(d.Beta, stats.beta(1, 1), UNIT, a=1.0, b=1.0),
    case(d.Beta, stats.beta(0.3, 0.6), UNIT, a=0.3, b=0.6),
    case(d.Beta, stats.beta(2, 1e9), UNIT, a=2.0, b=1e9),
    case(d.VonMises, stats.vonmises(2), ANGLES, mean=0.0, concentration=2.0),
    case(d.VonMises, stats.vonmises(0.05), ANGLES, mean=2 * math.pi, concentration=0.05),
    case(d.VonMises, stats.vonmises(900, 0.5), ANGLES, mean=0.5, concentration=900.0),
    case(d.VonMises, stats.uniform(-math.pi, 2 * math.pi), LINE, mean=3.0, concentration=0),
    case(d.Truncated, stats.truncnorm(-1, inf, 1), LINE, dist=d.Normal(1, 1), low=0),
    case(d.Truncated, stats.truncnorm(50, 60), LINE, dist=d.Normal(0, 1), low=50, high=60),
    case(d.Truncated, stats.truncnorm(-inf, -40), LINE, dist=d.Normal(0, 1), high=-40.0),
    truncated(d.Normal(0, 1), stats.norm(), -0.01, 0.02, LINE),
    truncated(d.Cauchy(0, 1), stats.cauchy(), 1e5, inf, LINE),
    truncated(d.StudentT(4, 0, 1), stats.t(4), -inf, -30, LINE),
    truncated(d.Gamma(3, rate=1), stats.gamma(3), 500, inf, (499, 500, 510.0)),
    truncated(d.Gamma(3, rate=1), stats.gamma(3), -1, 1e-3, HALF_LINE),
    truncated(d.Beta(30, 2), stats.beta(30, 2), 0, 0.2, UNIT),
    case(
        d.Mixture,
        Mixed([stats.norm(-2, 1), stats.expon()], [0.25, 0.75]),
        LINE,
        components=(d.Normal(-2, 1), d.Exponential(1)),
        weights=(1, 3),
    ),
]

THIRD = Fraction(1, 3)

DISCRETE = [
    *(case(d.Bernoulli, stats.bernoulli(float(p)), COUNTS, p=p) for p in (0, 0.3, THIRD, 1.0)),
    case(d.DiscreteUniform, stats.randint(-1, 11), COUNTS, low=-1, high=10),
    case(d.DiscreteUniform, stats.randint(2, 3), COUNTS, low=2, high=2),
    *(
        case(d.Binomial, stats.binom(n, float(p)), COUNTS, n=n, p=p)
        for n, p in [(10, THIRD), (10, 0), (10, 1), (0, 0.5), (60, 0.9), (41, 0.5), (1000, 0.7)]
    ),
    case(d.Binomial, stats.binom(10**6, 0.3), (0, 300_000, 310_000, 10**6), n=10**6, p=0.3),
    *(case(d.Poisson, stats.poisson(r), COUNTS, rate=r) for r in (0, 0.01, 3, 19.9, 20.0, 900.0)),
    case(d.Poisson, stats.poisson(1e6), (0, 10**6, 1_010_000, 10**8), rate=1e6),
    case(d.Geometric, stats.geom(1 / 3), COUNTS, p=THIRD, start=1),
    case(d.Geometric, stats.geom(0.02, loc=-1), COUNTS, p=0.02, start=0),
    case(d.Geometric, table([1], [1]), COUNTS, p=1, start=1),
    case(d.NegativeBinomial, stats.nbinom(3, 1 / 3), COUNTS, successes=3, p=THIRD),
    case(d.NegativeBinomial, stats.nbinom(0.5, 0.2), COUNTS, mean=2.0, concentration=0.5),
    case(d.NegativeBinomial, stats.poisson(4), COUNTS, mean=4.0, concentration=1e18),
    case(d.NegativeBinomial, table([0], [1]), COUNTS, successes=2.5, p=1.0),
    case(d.NegativeBinomial, table([0], [1]), COUNTS, mean=0, concentration=2),
    case(d.BetaBinomial, stats.betabinom(10, 2, 1 / 3), COUNTS, n=10, a=2, b=THIRD),
    case(d.BetaBinomial, stats.binom(10, 0.25), COUNTS, n=10, a=1e15, b=3e15),
    case(d.BetaBinomial, table([0], [1]), COUNTS, n=0, a=1.0, b=1.0),
    case(d.Categorical, table([1, 2], [0.25, 0.75]), COUNTS, probs=(0.0, 0.25, 0.75, 0.0)),
    case(d.Choice, table([2, 7], [0.75, 0.25]), COUNTS, values=(2, 7, 2, 1), weights=(1, 1, 2, 0)),
    case(d.Choice, table([2, 7], [2 / 3, 1 / 3]), COUNTS, values=(2, 7, 2)),
    case(
        d.Choice,
        table(range(20), np.arange(20) / 190),
        COUNTS,
        values=tuple(range(20)),
        weights=tuple(map(float, range(20))),
    ),
    truncated(d.Poisson(2), stats.poisson(2), 1, inf, COUNTS),
    truncated(d.NegativeBinomial(mean=4, concentration=1e18), stats.poisson(4), 2, 7, COUNTS),
    truncated(d.Poisson(2), stats.poisson(2), 60, inf, COUNTS),
    truncated(d.Poisson(50), stats.poisson(50), 0, 2, COUNTS),
    truncated(d.Binomial(10, THIRD), stats.binom(10, 1 / 3), 7, 10, COUNTS),
    truncated(d.Geometric(THIRD, start=1), stats.geom(1 / 3), 10, inf, COUNTS),
    truncated(d.NegativeBinomial(successes=2, p=0.5), stats.nbinom(2, 0.5), 60, inf, COUNTS),
    case(
        d.Mixture,
        Mixed([table([0], [1]), stats.poisson(3)], [0.3, 0.7]),
        COUNTS,
        components=(d.DiscreteUniform(0, 0), d.Poisson(3)),
        weights=(0.3, 0.7),
    ),
]

MEAN = np.array([1.0, -2.0, 0.5])
COV = np.array([[2.0, 0.9, -0.3], [0.9, 1.0, 0.2], [-0.3, 0.2, 0.7]])
VECTORS = tuple(map(np.array, ([0.0, 0.0, 0.0], [1.0, -2.0, 0.5], [1e3, 5.0, -80.0], [inf, 0, 0])))
SHARES = tuple(map(np.array, ([0.2, 0.3, 0.5], [1e-200, 0.5, 0.5], [0.5, 0.5, 0.0])))
TALLIES = tuple(map(np.array, ([1, 0, 4], [5, 0, 0], [2, 1, 2], [1, 0, 1], [6, 0, -1])))

VECTOR = [
    case(d.MvNormal, stats.multivariate_normal(MEAN, COV), VECTORS, mean=MEAN, cov=COV),
    case(d.Dirichlet, stats.dirichlet([0.5, 2, 1]), SHARES, concentration=(0.5, 2.0, 1.0)),
    case(d.Multinomial, stats.multinomial(5, [0.25, 0, 0.75]), TALLIES, n=5, probs=(0.25, 0, 0.75)),
    case(d.IID, stats.norm(1, 2), VECTORS, dist=d.Normal(1, 2), size=3),
    case(d.IID, stats.poisson(2), TALLIES, dist=d.Poisson(2), size=3),
    case(d.Normal, stats.norm(MEAN, 2), VECTORS, mean=MEAN, sd=2),
    case(d.Binomial, stats.binom([5, 1, 4], 0.4), TALLIES, n=np.array([5, 1, 4]), p=0.4),
]

SCALAR = CONTINUOUS + DISCRETE
ALL = SCALAR + VECTOR
