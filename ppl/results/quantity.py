"""The return value or a site, as weighted samples: what statistics, summaries and plots read."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from ppl.numerics.arrays import Ints
from ppl.results.columns import Array, Column, as_numbers, map_numbers, matches, scalars


@attrs.frozen(eq=False)
class Sample:
    """The values at one visit, in the runs that make it.

    If some runs do not, `runs` has the indices of those that do, and `reach` their probability.
    """

    values: Column
    weights: Array
    origins: Ints | None = None
    reach: float = 1.0
    runs: Ints | None = None

    def scalars(self, label: str) -> Iterator[tuple[str, "Sample"]]:
        """A labelled sample for each number in the values, and for each part that is no number."""
        for name, part in scalars(self.values, label):
            yield name, attrs.evolve(self, values=part)

    def prob(self, value: Any) -> Any:
        share = self.weights[matches(self.values, value)].sum() / self.weights.sum()
        return share.item() if isinstance(share, np.generic) else share


@attrs.frozen(eq=False)
class Quantity:
    """`at(visit)` is a visit's sample. `whole` holds all visits at once, where runs are alike."""

    name: str
    at: Callable[[int], Sample]
    visits: int = 1
    repeats: bool = False
    whole: Sample | None = None

    def label(self, visit: int) -> str:
        return f"{self.name}[{visit}]" if self.repeats else self.name

    def per_visit(self, compute: Callable[[int], Any], axis: int = 0) -> Any:
        """The one result of a name that cannot repeat, or else the results along `axis`."""
        if not self.repeats:
            if not self.visits:
                raise ValueError(
                    f"no run of positive weight reached the site {self.name!r}, so it has no "
                    "posterior. Use more particles if it should be reachable."
                )
            return compute(0)
        results = [compute(visit) for visit in range(self.visits)]
        numbers = as_numbers(results)
        return results if numbers is None else np.moveaxis(numbers, 0, min(axis, numbers.ndim - 1))

    def statistic(self, of_numbers: Callable[[Array, Array], Any], axis: int = 0) -> Any:
        """A function of values and weights, for each visit and each numeric part."""
        return self.map(lambda part, sample: of_numbers(part, sample.weights), axis)

    def map(self, of_part: Callable[[Array, Sample], Any], axis: int = 0) -> Any:
        def of_sample(sample: Sample, label: str) -> Any:
            return map_numbers(lambda part: of_part(part, sample), sample.values, label)

        if self.whole is not None:
            return of_sample(self.whole, self.name)
        return self.per_visit(lambda visit: of_sample(self.at(visit), self.label(visit)), axis)
