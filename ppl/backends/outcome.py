"""What a back end hands back. The large parts are read only if they are asked for."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ppl.errors import Line
from ppl.numerics.arrays import Floats, Ints

Column: TypeAlias = np.ndarray[Any, Any] | list[Any]
"""One value for each row: an array if they are numbers or equal-shaped arrays."""


class Visits(NamedTuple):
    """The values under one name, particle by particle; `origins` is equal for copies of one."""

    flat: Column
    counts: Ints
    repeats: bool
    origins: Ints


class Part(NamedTuple):
    values: Callable[[], Column]
    sites: dict[str, Callable[[], Visits]]


class Particles(NamedTuple):
    """The finished particles of positive weight."""

    values: Callable[[], Column]
    log_weights: Floats
    sites: dict[str, Callable[[], Visits]]
    log_evidence: float | None
    ess: float
    backend: str
    extinction: Line | None
    resampled: bool = True
    ess_by_step: Sequence[float] = ()
    log_evidence_se: float | None = None
    part: Callable[[Ints], Part] | None = None
    """Reads only the particles in these rows."""
