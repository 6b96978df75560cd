"""Which runs one pass may set aside, and how much it may spend."""

import math
from collections.abc import Callable

import attrs

from ppl.errors import Line
from ppl.lang.execution import Execution

_STATES_PER_SPARING = 20


class Endless(Exception):
    """A pass that sets nothing aside would not finish."""


@attrs.define(kw_only=True)
class Cutoff:
    """A run is negligible if both its prior probability and its weight are below these.

    The prior protects a run that is light only until later scores; the weight protects one that
    is improbable, but explains the data.
    """

    prior: float
    log_weight: float = -math.inf
    cuts: bool = True
    budget: int
    refusal: Callable[[Line], Exception]
    spent: int = 0
    patience: int = 0
    """For a pass that cuts nothing: how many negligible places it may still visit."""
    has_spared: bool = False

    def spend(self, states: int, run: Execution) -> None:
        self.spent += states
        if self.spent > self.budget:
            raise self.refusal(run.line)

    def spare(self, prior: float, cost: int, states: int, others_have_left: bool) -> None:
        """Go on with improbable states, in the hope that their loop or recursion will end."""
        if prior <= self.prior:
            self.has_spared = True
            if others_have_left:
                self.patience -= cost * (1 + states // _STATES_PER_SPARING)
                if self.patience < 0:
                    raise Endless
