"""Kernels made of others."""

import math
from collections.abc import Sequence
from fractions import Fraction
from numbers import Real

import attrs

from ppl.errors import ModelError
from ppl.kernels.chooser import pick
from ppl.kernels.state import Kernel, State, require_kernel


@attrs.frozen
class Cycle:
    kernels: tuple[Kernel, ...]

    def move(self, state: State) -> None:
        for kernel in self.kernels:
            kernel.move(state)


@attrs.frozen
class Mixture:
    kernels: tuple[Kernel, ...]
    weights: tuple[Fraction, ...]

    def move(self, state: State) -> None:
        self.kernels[pick(state.table.chooser, self.weights, len(self.weights))].move(state)


def _checked(kernels: tuple[Kernel, ...], user: str) -> tuple[Kernel, ...]:
    if not kernels:
        raise ModelError(f"{user} needs at least one kernel.")
    for kernel in kernels:
        require_kernel(kernel, user)
    return kernels


def cycle(*kernels: Kernel) -> Kernel:
    """Each kernel in turn. It is invariant if they are, though seldom reversible."""
    return Cycle(_checked(kernels, "cycle"))


def mixture(*kernels: Kernel, weights: Sequence[float | Fraction] | None = None) -> Kernel:
    """One of the kernels, picked in proportion to `weights`, or uniformly."""
    given = [1] * len(_checked(kernels, "mixture")) if weights is None else list(weights)
    valid = all(isinstance(weight, Real) and 0 <= float(weight) < math.inf for weight in given)
    if len(given) != len(kernels) or not valid or not any(given):
        raise ModelError(
            f"mixture needs a weight of 0 or more for each of its {len(kernels)} kernels, not all "
            f"0, but they are {given}."
        )
    exact = (
        weight if isinstance(weight, Fraction) else Fraction(float(weight)) for weight in given
    )
    return Mixture(_checked(kernels, "mixture"), tuple(exact))
