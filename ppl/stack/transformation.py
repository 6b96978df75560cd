"""Inference transformations, and the ways to compose them."""

from abc import abstractmethod
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import attrs

from ppl.stack.kinds import K

A = TypeVar("A")
T = TypeVar("T")
S = TypeVar("S")
U = TypeVar("U")


class InferenceTransformation(Protocol[T, S]):
    """A map from computations of `source` to computations of `target` with the same meaning."""

    __slots__ = ()

    if TYPE_CHECKING:  # at run time, properties here would shadow a subclass's plain attributes

        @property
        def source(self) -> T: ...

        @property
        def target(self) -> S: ...

    @abstractmethod
    def apply(self, computation: K[T, A], /) -> K[S, A]: ...

    def __rshift__(
        self, then: "InferenceTransformation[S, U]", /
    ) -> "InferenceTransformation[T, U]":
        return Chain((self, then))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Endomorphism(InferenceTransformation[T, T]):
    """A transformation that stays in one representation."""

    __slots__ = ()

    @property
    def target(self) -> T:
        return self.source


def require_transformation(step: object, user: str) -> None:
    if isinstance(step, type) or not all(hasattr(step, n) for n in ("source", "target", "apply")):
        raise TypeError(
            f"{user} needs a transformation, but got {step!r}. Call a step such as sus.advance(), "
            "or subclass InferenceTransformation, with source, target and apply."
        )


def same_stack(first: object, second: object) -> bool:
    # A user's plain class has no equality of its own, but it inherits a repr.
    return first == second or repr(first) == repr(second)


def require_step(step: Any, source: object, target: object, user: str) -> None:
    """Refuse at run time what mypy refuses: a step that starts or ends in the wrong stack."""
    require_transformation(step, user)
    if not same_stack(step.source, source):
        raise TypeError(
            f"{user} needs a step that starts from {source!r}, but {step!r} starts from "
            f"{step.source!r}. Check the order of the steps, and reach inner layers with tmap."
        )
    if target is not None and not same_stack(step.target, target):
        raise TypeError(
            f"{user} needs a step that stays in {target!r}, but {step!r} ends in "
            f"{step.target!r}. Apply that step afterwards, with >>."
        )


def checked_count(count: object, what: str, least: int) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral):
        raise TypeError(f"{what} must be an integer, but it is {count!r}.")
    if int(count) < least:
        raise ValueError(f"{what} must be {least} or more, but it is {count}.")
    return int(count)


@attrs.frozen(repr=False)
class Identity(Endomorphism[T]):
    source: T

    def apply(self, computation: K[T, A]) -> K[T, A]:
        return computation

    def __repr__(self) -> str:
        return "identity()"


@attrs.frozen(repr=False, eq=False, match_args=False)
class Chain(InferenceTransformation[T, S]):
    """Steps applied in order. `parts` may nest, which keeps `>>` cheap; `steps` is flat."""

    __match_args__ = ("steps",)

    parts: tuple[InferenceTransformation[Any, Any], ...] = attrs.field()
    source: T = attrs.field(init=False)
    target: S = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        require_transformation(self.parts[0] if self.parts else None, ">>")
        for before, after in zip(self.parts, self.parts[1:]):
            require_step(after, before.target, None, ">>")
        object.__setattr__(self, "source", self.parts[0].source)
        object.__setattr__(self, "target", self.parts[-1].target)

    @cached_property
    def steps(self) -> tuple[InferenceTransformation[Any, Any], ...]:
        steps, pending = [], list(reversed(self.parts))
        while pending:
            part = pending.pop()
            if isinstance(part, Chain):
                pending += reversed(part.parts)
            else:
                steps.append(part)
        return tuple(steps)

    def apply(self, computation: K[T, A]) -> K[S, A]:
        current: K[Any, A] = computation
        for step in self.steps:
            current = step.apply(current)
        return current

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chain) and self.steps == other.steps

    def __hash__(self) -> int:
        return hash(self.steps)

    def __repr__(self) -> str:
        return " >> ".join(map(repr, self.steps))


@attrs.frozen(repr=False)
class Repeat(Endomorphism[T]):
    step: InferenceTransformation[T, T]
    times: int

    def __attrs_post_init__(self) -> None:
        require_transformation(self.step, "repeat")
        require_step(self.step, self.step.source, self.step.source, "repeat")
        checked_count(self.times, "the number of repeats", least=0)

    @property
    def source(self) -> T:
        return self.step.source

    def apply(self, computation: K[T, A]) -> K[T, A]:
        for _ in range(self.times):
            computation = self.step.apply(computation)
        return computation

    def __repr__(self) -> str:
        return f"repeat({self.step!r}, {self.times})"


def identity(representation: T) -> InferenceTransformation[T, T]:
    """The transformation that changes nothing."""
    return Identity(representation)


def repeat(step: InferenceTransformation[T, T], times: int) -> InferenceTransformation[T, T]:
    """`step >> step >> ...`, `times` times over."""
    return Repeat(step, times)
