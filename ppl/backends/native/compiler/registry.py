"""The table from a Python function to what compiles a call of it."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from ppl.backends.native.compiler import operators
from ppl.backends.native.compiler.emitter import Emitter
from ppl.backends.native.compiler.values import Const, Unsupported, Value, describe

Compute: TypeAlias = Callable[..., Value]
"""Takes the emitter, and then the call's arguments."""

_TABLE: dict[int, tuple[Any, Compute]] = {}
_PURE: set[int] = set()


def defined(function: object) -> Compute | None:
    entry = _TABLE.get(id(function))
    return entry[1] if entry else None


def define(*functions: object, pure: bool = False) -> Callable[[Compute], Compute]:
    """A `pure` function of constants is evaluated at once."""

    def register(compute: Compute) -> Compute:
        for function in functions:
            _TABLE[id(function)] = function, compute
            if pure:
                _PURE.add(id(function))
        return compute

    return register


def intrinsic(compute: Compute) -> Compute:
    """For an operation that has no Python function to stand for it."""
    return define(compute)(compute)


def check_fit(function: Any, stand_in: Any, args: Sequence[Any], kwargs: dict[str, Value]) -> None:
    try:
        inspect.signature(stand_in).bind(*args, **kwargs)
    except TypeError:
        raise Unsupported(
            f"{describe(Const(function))}() is not compiled with these arguments. "
            "Use its simplest form."
        ) from None


def apply(
    e: Emitter, function: Any, compute: Compute, args: list[Value], kwargs: dict[str, Value]
) -> Value:
    check_fit(function, compute, [e, *args], kwargs)

    def run(*values: Value) -> Value:
        if id(function) in _PURE and not kwargs and all(map(operators.is_foldable, values)):
            return operators.fold(e, function, *values)
        return compute(e, *values, **kwargs)

    return e.split(run, *args)
