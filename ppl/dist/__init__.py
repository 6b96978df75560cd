"""Distributions: each one's sampler, density and support, written once."""

from ppl.dist.base import DiscreteDist, Dist
from ppl.dist.bounded import Beta, Uniform, VonMises
from ppl.dist.counts import (
    Bernoulli,
    BetaBinomial,
    Binomial,
    DiscreteUniform,
    Geometric,
    NegativeBinomial,
    Poisson,
)
from ppl.dist.finite import Categorical, Choice
from ppl.dist.positive import (
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    InverseGamma,
    LogNormal,
    Weibull,
)
from ppl.dist.real import Cauchy, Laplace, Logistic, Normal, StudentT
from ppl.numerics.streams import Rng

__all__ = [
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Choice",
    "DiscreteDist",
    "DiscreteUniform",
    "Dist",
    "Exponential",
    "Gamma",
    "Geometric",
    "HalfCauchy",
    "HalfNormal",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "Logistic",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Rng",
    "StudentT",
    "Uniform",
    "VonMises",
    "Weibull",
]
