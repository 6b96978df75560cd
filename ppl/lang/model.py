"""`@model`, and a model applied to its arguments."""

import functools
import inspect
import sys
from collections.abc import Callable, Generator
from types import FunctionType
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, NoReturn, ParamSpec, final

from typing_extensions import TypeVar

from ppl.errors import Line, ModelError
from ppl.lang.bytecode import discards_result
from ppl.lang.effects import AnyEffect, Effect, forgotten
from ppl.lang.lowering.source import remember_source

A = TypeVar("A")
E = TypeVar("E")
P = ParamSpec("P")
A_co = TypeVar("A_co", covariant=True)
E_co = TypeVar("E_co", covariant=True, default=AnyEffect)


class Enter(NamedTuple):
    """What a sub-model yields, so that recursion grows a list and not Python's stack."""

    model: "Model[Any, Any]"


@final
class Model(Generic[A_co, E_co]):
    """A model applied to its arguments. Run it as often as you like."""

    __slots__ = ("args", "function", "kwargs")

    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self.function = function
        self.args = args
        self.kwargs = kwargs

    @property
    def name(self) -> str:
        return str(getattr(self.function, "__name__", self.function))

    @property
    def line(self) -> Line | None:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return code and Line(code.co_filename, code.co_firstlineno)

    def __iter__(self) -> Generator[E_co, Any, A_co]:
        request: Any = Enter(self)
        result: A_co = yield request
        return result

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float):
            _used_as_its_result(self)
        return self is other

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<model {self.name}(...)>"

    if TYPE_CHECKING:
        # With `unused-awaitable`, this makes mypy flag a forgotten `yield from`.
        def __await__(self) -> Generator[Any, None, A_co]: ...


def _used_as_its_result(self: Model[Any, Any], *_: object) -> NoReturn:
    raise forgotten(f"{self.name}(...), which is used here as if it were its result,")


_ARITHMETIC = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow")
for _method in (
    *("bool", "float", "int", "index", "neg", "abs", "getitem", "lt", "le", "gt", "ge"),
    *(side + op for op in _ARITHMETIC for side in ("", "r")),
):
    setattr(Model, f"__{_method}__", _used_as_its_result)


def model(function: Callable[P, Generator[E, Any, A]]) -> Callable[P, Model[A, E]]:
    """Make a generator function a model: calling it gives a reusable `Model`."""
    if not callable(function):
        raise ModelError(f"@model goes on a generator function, not on {function!r}.")
    if isinstance(function, FunctionType):
        remember_source(function.__code__.co_filename, function.__code__)

    @functools.wraps(function)
    def apply(*args: P.args, **kwargs: P.kwargs) -> Model[A, E]:
        applied: Model[A, E] = Model(function, args, kwargs)
        if discards_result(sys._getframe(1)):
            raise forgotten(f"this {applied.name}(...)")
        return applied

    return apply


_APPLY = model(iter).__code__


def body_of(callee: object) -> Any:
    """The function under `@model`, or None if `callee` is anything else."""
    if isinstance(callee, FunctionType) and callee.__code__ is _APPLY:
        return callee.__dict__["__wrapped__"]
    return None


def is_runnable(value: object) -> bool:
    """Whether `yield from value` would perform effects."""
    return isinstance(value, Model | Effect) or inspect.isgenerator(value)


def checked_model(m: object) -> Model[Any, Any]:
    if isinstance(m, Model):
        return m
    if body := body_of(m):
        raise ModelError(f"{body.__name__} has not been called. Pass {body.__name__}(arguments).")
    if inspect.isgenerator(m) or inspect.isgeneratorfunction(m):
        name = m.__name__
        raise ModelError(f"{name} is a plain generator. Put @model on it, and pass {name}(...).")
    raise ModelError(f"expected a model, as returned by calling an @model function, not {m!r}.")
