"""Exact inference, by enumeration."""

from typing import Literal, TypeVar

from ppl.backends.attempts import check_backend
from ppl.backends.exact.limits import Limits
from ppl.backends.exact.nesting import solve_once
from ppl.errors import NotNative
from ppl.lang.effects import Discrete, Score
from ppl.lang.model import Model
from ppl.results import ExactPosterior
from ppl.results.enumerated import posterior_of

A = TypeVar("A")
_DEFAULT = Limits()


def exact(
    m: Model[A, Score | Discrete],
    *,
    tolerance: float = _DEFAULT.tolerance,
    lookahead: int = _DEFAULT.lookahead,
    max_width: int = _DEFAULT.max_width,
    max_depth: int = _DEFAULT.max_depth,
    max_states: int = _DEFAULT.max_states,
    backend: Literal["auto", "python", "replay"] = "auto",
) -> ExactPosterior[A]:
    """Sum over every run of a model whose draws are discrete, merging runs in equal states.

    An endless model is cut off once the weight left `unexplored` is below `tolerance` times the
    evidence, and `lookahead` more states have shown neither an end nor a large score.

    A model is refused if it needs more than `max_width` states at once, more than `max_depth`
    nested calls or iterations of a `while` loop, or more than `max_states` states in all within
    such loops, recursions and endless supports.
    """
    check_backend(backend)
    if str(backend) == "native":
        raise NotNative('infer.exact has no native back end. Use backend="auto".')
    limits = Limits(
        tolerance=tolerance,
        lookahead=lookahead,
        max_width=max_width,
        max_depth=max_depth,
        max_states=max_states,
    )
    return solve_once(m, limits, backend, lambda answer: posterior_of(answer, limits, m))
