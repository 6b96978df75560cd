"""Stand-ins for scipy.special, written as those in `prelude` are."""

import math
from typing import Any

import numpy as np
from scipy import special


def _logit(p: Any) -> Any:
    if 0.3 < p < 0.65:  # where the ratio is too near 1 for its log to be accurate
        return np.log1p(2 * p - 1) - np.log1p(1 - 2 * p)
    return np.log(p / (1 - p))


def _logsumexp(a: Any) -> Any:
    top = np.max(a)
    return top + np.log(np.sum(np.exp(a - top))) if math.isfinite(top) else top + 0.0


def _softmax(x: Any) -> Any:
    scaled = np.exp(x - np.max(x))
    return scaled / np.sum(scaled)


IN_C: dict[Any, str] = {
    special.gammaln: "lgamma",
    special.gamma: "tgamma",
    special.erf: "erf",
    special.erfc: "erfc",
}

UFUNCS: dict[Any, Any] = {
    special.expit: lambda x: 1 / (1 + np.exp(-x)),
    special.log_expit: lambda x: np.minimum(x, 0) - np.log1p(np.exp(-abs(x))),
    special.logit: _logit,
    special.ndtr: lambda x: special.erfc(-x / math.sqrt(2)) / 2,
    special.xlogy: lambda x, y: 0.0 if x == 0 and y == y else x * np.log(y),
    special.xlog1py: lambda x, y: 0.0 if x == 0 and y == y else x * np.log1p(y),
    special.betaln: lambda a, b: special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b),
}

FUNCTIONS: dict[Any, Any] = {special.logsumexp: _logsumexp, special.softmax: _softmax}
