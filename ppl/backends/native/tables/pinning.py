"""A wrapper under which compiled code takes some sites' values as given, with no weight."""

from typing import Any

from ppl.lang.model import Model


def pinned(values: dict[str, Any], m: Model[Any, Any]) -> Any:
    """Only the compiler knows what it means, and only for names that it can read in the source."""
    return (yield from m)
