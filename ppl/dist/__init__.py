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
from ppl.dist.iid import IID
from ppl.dist.mixture import Mixture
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
from ppl.dist.truncated import Truncated
from ppl.dist.vectors import Dirichlet, Multinomial, MvNormal
from ppl.numerics.streams import Rng

__all__ = [
    "IID",
    "Bernoulli",
    "Beta",
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Choice",
    "Dirichlet",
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
    "Mixture",
    "Multinomial",
    "MvNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Rng",
    "StudentT",
    "Truncated",
    "Uniform",
    "VonMises",
    "Weibull",
]
