"""What exact inference may spend, and how it says that a model needs more."""

import math
from numbers import Real

import attrs

from ppl.errors import Line, ModelError


class TooLarge(ModelError):
    """Enumeration has reached one of its limits."""


@attrs.frozen(kw_only=True)
class Limits:
    tolerance: float = 1e-12
    lookahead: int = 3_000
    max_width: int = 100_000
    max_depth: int = 150_000
    max_states: int = 1_000_000

    def __attrs_post_init__(self) -> None:
        tolerance: object = self.tolerance
        if not isinstance(tolerance, Real) or not 0 < self.tolerance < 1:
            raise ModelError(f"tolerance must be above 0 and below 1, not {tolerance!r}.")
        for name in ("lookahead", "max_width", "max_depth", "max_states"):
            count = getattr(self, name)
            if isinstance(count, bool) or not hasattr(count, "__index__") or count < 1:
                raise ModelError(f"{name} must be a whole number, 1 or more, not {count!r}.")

    @property
    def log_tolerance(self) -> float:
        return math.log(self.tolerance)

    def too_wide(self, cause: str, line: Line | None = None) -> TooLarge:
        return TooLarge(
            f"this model is too wide to enumerate with max_width={self.max_width:,}: {cause}. "
            "Keep less state at once (name a site instead of returning its values), raise "
            "max_width, or use infer.smc.",
            line,
        )

    def too_deep(self, line: Line) -> TooLarge:
        return TooLarge(
            f"runs here have passed max_depth={self.max_depth:,} iterations or nested calls, so "
            "this model may never end. Check its loops and recursion, or raise max_depth.",
            line,
        )

    def too_long(self, line: Line) -> TooLarge:
        return TooLarge(
            f"the answer has not settled within max_states={self.max_states:,}. The model may "
            "fail to end, have infinite evidence, or have a heavy tail. Bound it, raise "
            "max_states or tolerance, or use infer.smc.",
            line,
        )

    def no_evidence(self, line: Line) -> TooLarge:
        return TooLarge(
            f"no run has ended with positive weight, or got any further, in a tenth of max_states="
            f"{self.max_states:,}, and there are endlessly many more, so the evidence may be "
            "zero. Check that the model can end and produce the data, or raise max_states.",
            line,
        )
