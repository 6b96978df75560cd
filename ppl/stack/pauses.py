"""The two ways in which a segment of a suspended computation can end."""

from typing import Any, Generic, TypeVar

import attrs

from ppl.lang.addresses import Station
from ppl.stack.kinds import K

A = TypeVar("A")


@attrs.define
class Done(Generic[A]):
    """A run that has returned."""

    value: A


@attrs.define(eq=False)
class Yield(Generic[A]):
    """A run that has paused, at a station if its `Sus` is aligned."""

    rest: K[Any, A] = attrs.field(repr=False)
    station: Station | None = None
