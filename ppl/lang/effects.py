"""The effects that a model performs with `yield from`, and the types that track them."""

import threading
from collections.abc import Callable, Generator
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    NamedTuple,
    Protocol,
    SupportsFloat,
    TypeAlias,
    TypeVar,
    final,
    overload,
)

import numpy as np

from ppl.dist.base import DiscreteDist, Dist
from ppl.errors import Line, ModelError, user_line

A = TypeVar("A")
A_co = TypeVar("A_co", covariant=True)
E_co = TypeVar("E_co", covariant=True)


@final
class Score:
    """In a program's type: it may change its weight, or record a value."""


@final
class Discrete:
    """In a program's type: it may draw from a distribution whose values can be listed."""


@final
class Continuous:
    """In a program's type: it may draw from any distribution."""


AnyEffect: TypeAlias = Score | Discrete | Continuous
Program: TypeAlias = Generator[AnyEffect, Any, A]
DiscreteProgram: TypeAlias = Generator[Score | Discrete, Any, A]


class FrozenScipy(Protocol):
    """A frozen `scipy.stats` distribution."""

    @property
    def rvs(self) -> Callable[..., Any]: ...


class Request(NamedTuple):
    """What an effect yields: the name of the handler's method, and its arguments."""

    kind: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def forgotten(what: str, line: Line | None = None) -> ModelError:
    return ModelError(
        f"{what} is never run, so it would be left out of the model. Put `yield from` before it.",
        line,
    )


class _Unused(threading.local):
    """Effects that were made and not yet run. A thread keeps one list, which callers may hold."""

    def __init__(self) -> None:
        self.effects: list[Effect[Any, Any]] = []

    def check(self) -> None:
        if self.effects:
            first = self.effects[0]
            self.effects.clear()
            raise forgotten(f"this {first.request.kind}(...)", first.line)

    def take(self) -> "list[Effect[Any, Any]]":
        """For a run that pauses: it may yet run these, and no other run is to blame for them."""
        taken = (effects := self.effects).copy()
        effects.clear()
        return taken


unused = _Unused()
_MOST_UNUSED = 10_000


@final
class Effect(Generic[A_co, E_co]):
    """A request that does nothing until `yield from` runs it."""

    __slots__ = ("line", "request")

    def __init__(self, kind: str, *args: Any, **kwargs: Any) -> None:
        self.request = Request(kind, args, kwargs)
        self.line = user_line()
        unused.effects.append(self)
        if len(unused.effects) > _MOST_UNUSED:
            unused.check()

    def __repr__(self) -> str:
        return f"<Effect {self.request.kind}(...)>"

    def take(self) -> Request:
        if self in unused.effects:
            unused.effects.remove(self)
        return self.request

    def __iter__(self) -> Generator[E_co, Any, A_co]:
        request: Any = self.take()
        reply: A_co = yield request
        return reply

    if TYPE_CHECKING:
        # With `unused-awaitable`, this makes mypy flag a forgotten `yield from`.
        def __await__(self) -> Generator[Any, None, A_co]: ...


@overload
def sample(  # type: ignore[overload-overlap]
    dist: DiscreteDist[A], name: str | None = None, *, proposal: DiscreteDist[A] | None = None
) -> Effect[A, Discrete]: ...
@overload
def sample(
    dist: Dist[A], name: str | None = None, *, proposal: Dist[A] | FrozenScipy | None = None
) -> Effect[A, Continuous]: ...
@overload
def sample(
    dist: FrozenScipy, name: str | None = None, *, proposal: Dist[Any] | FrozenScipy | None = None
) -> Effect[Any, Continuous]: ...
def sample(dist: Any, name: str | None = None, *, proposal: Any = None) -> Effect[Any, Any]:
    """Draw a value. With a proposal, draw from that and weigh by dist / proposal."""
    return Effect("sample", dist, name, proposal=proposal)


@overload
def observe(
    dist: Dist[A], value: A | None, name: str | None = None, *, skip_missing: bool = False
) -> Effect[None, Score]: ...
@overload
def observe(
    dist: Dist[Any],
    value: np.ndarray[Any, Any] | list[Any] | tuple[Any, ...],
    name: str | None = None,
    *,
    skip_missing: bool = False,
) -> Effect[None, Score]: ...
@overload
def observe(
    dist: FrozenScipy, value: Any, name: str | None = None, *, skip_missing: bool = False
) -> Effect[None, Score]: ...
def observe(
    dist: Any, value: Any, name: str | None = None, *, skip_missing: bool = False
) -> Effect[None, Score]:
    """Multiply the run's weight by the density of `value`.

    A missing value (NaN, None, `pd.NA`, masked) is an error, unless `skip_missing` leaves it out.
    """
    return Effect("observe", dist, value, name, skip_missing=skip_missing)


def score(weight: SupportsFloat) -> Effect[None, Score]:
    """Multiply the run's weight by `weight`."""
    return Effect("score", weight)


def factor(log_weight: SupportsFloat) -> Effect[None, Score]:
    """Multiply the run's weight by exp(`log_weight`)."""
    return Effect("factor", log_weight)


def condition(holds: bool | np.bool_) -> Effect[None, Score]:
    """End the run with weight zero unless `holds`."""
    return Effect("condition", holds)


def record(name: str, value: object) -> Effect[None, Score]:
    """Keep a value under a name, as a named `sample` does."""
    return Effect("record", name, value)


EFFECTS: dict[str, Callable[..., Any]] = {
    effect.__name__: effect for effect in (sample, observe, score, factor, condition, record)
}
SCORES = frozenset({"observe", "score", "factor", "condition"})


class Handler(Protocol):
    """What a run performs its effects on. Setting `stopped` pauses the run after that effect."""

    stopped: bool
    aligned: bool
    """Whether the run should also pause at each station."""

    def sample(self, dist: Any, name: str | None = None, *, proposal: Any = None) -> Any: ...
    def observe(
        self, dist: Any, value: Any, name: str | None = None, *, skip_missing: bool = False
    ) -> None: ...
    def score(self, weight: Any) -> None: ...
    def factor(self, log_weight: Any) -> None: ...
    def condition(self, holds: Any) -> None: ...
    def record(self, name: str, value: Any) -> None: ...
