"""A wrapper under which compiled code takes some sites' values as given, with no weight."""

from typing import Any

from ppl.backends.native.compiler.inputs import Inputs
from ppl.backends.native.compiler.values import Const, Value
from ppl.lang.model import Model


def pinned(values: dict[str, Any], m: Model[Any, Any]) -> Any:
    """Only the compiler knows what it means, and only for names that it can read in the source."""
    return (yield from m)


def pinned_inputs(inputs: Inputs) -> dict[str, Value]:
    """The shape of each value that is given, by its site's name."""
    model: Any = inputs.shape(inputs.MODEL, lambda: None)
    function, arguments, _ = model.parts
    if not (isinstance(function, Const) and function.value is pinned):
        return {}
    return dict(zip(arguments.parts[0].keys, arguments.parts[0].parts))
