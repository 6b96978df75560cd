"""The brand that stands in for a higher-kinded type."""

from typing import Generic, TypeVar, final

from returns.primitives.hkt import SupportsKindN

F = TypeVar("F")
A = TypeVar("A")


@final
class K(SupportsKindN[F, A], Generic[F, A]):
    """A computation in the representation F that returns an A.

    It exists only for the type checker: `wrap` and `unwrap` cast to it and from it. It is
    invariant, so that computations of two different stacks have no common type.
    """

    __slots__ = ()
