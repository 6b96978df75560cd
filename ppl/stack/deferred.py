"""Computations as data, so that binds run in a loop and not on Python's stack."""

from collections.abc import Callable
from typing import Any, Self, TypeAlias, TypeVar

import attrs

from ppl.stack.kinds import K
from ppl.stack.representation import InferenceRepresentation

A = TypeVar("A")
B = TypeVar("B")

# What is left to do, as a linked list that branches can share. An item is a function of the
# last result, or another such list.
Rest: TypeAlias = "tuple[Any, Rest] | None"


@attrs.define(eq=False, repr=False)
class Pure:
    value: Any


@attrs.define(eq=False, repr=False)
class Bind:
    first: Any
    then: Any


def next_effect(node: Any, rest: Rest) -> tuple[Any, Rest]:
    """Run up to the next effect, and give it with what follows; a `Pure` means the end."""
    while True:
        if type(node) is Bind:
            node, rest = node.first, (node.then, rest)
        elif type(node) is not Pure or rest is None:
            return node, rest
        else:
            then, rest = rest
            while type(then) is tuple:
                then, later = then
                if later is not None:
                    rest = (later, rest)
            node = then(node.value)


def followed_by(node: Any, rest: Rest) -> Any:
    return node if rest is None else Bind(node, rest)


class Deferred(InferenceRepresentation):
    """A representation whose computations are trees of `Pure`, `Bind` and effects of its own."""

    __slots__ = ()

    def pure(self, value: A) -> K[Self, A]:
        return self.wrap(Pure(value))

    def bind(self, computation: K[Self, A], then: Callable[[A], K[Self, B]]) -> K[Self, B]:
        return self.wrap(Bind(computation, then))
