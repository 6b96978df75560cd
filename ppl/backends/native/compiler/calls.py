"""Calls: of built-ins, helpers, classes and sub-models."""

import ast
import dataclasses
import inspect
from collections.abc import Callable
from types import FunctionType, GeneratorType
from typing import Any

import attrs

from ppl.backends.native.compiler import (
    activation,
    attributes,
    distributions,
    heap,
    library,
    registry,
    scope,
)
from ppl.backends.native.compiler.emitter import Emitter, Unreachable
from ppl.backends.native.compiler.invariants import once_if_invariant
from ppl.backends.native.compiler.plans import plan_for
from ppl.backends.native.compiler.values import (
    UNBOUND,
    Const,
    Method,
    Struct,
    Unsupported,
    Value,
    advice,
    constant,
    describe,
)
from ppl.dist.base import Family
from ppl.errors import is_library
from ppl.lang.effects import EFFECTS, forgotten
from ppl.lang.lowering.syntax import suspends
from ppl.lang.model import Model, body_of, model
from ppl.lang.sharing import is_users_class, is_users_function


class _Decorated:
    """The class of the Struct that holds a closure under `@model`."""


def is_built_in(function: object) -> bool:
    return library.implementation(function) is not None


def is_plain_class(cls: object, *methods: str) -> bool:
    """Whether it is a user's or a distribution's, and has none of these methods."""
    own = isinstance(cls, type) and (is_users_class(cls) or issubclass(cls, Family))
    return own and not any(hasattr(cls, method) for method in methods)


def call(
    e: Emitter, callee: Value, args: list[Value], kwargs: dict[str, Value] | None = None
) -> Value:
    return e.split(lambda option: _call(e, option, args, kwargs or {}), callee)


def _call(e: Emitter, callee: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
    def deferred(cls: type, function: Value) -> Value:
        return Struct(
            (function, Struct(tuple(args)), Struct(tuple(kwargs.values()), dict, tuple(kwargs))),
            cls,
        )

    if isinstance(callee, Struct) and callee.cls is Method:
        return call(e, callee.parts[0], [callee.parts[1], *args], kwargs)
    if isinstance(callee, Struct) and callee.cls is _Decorated:
        return deferred(Model, callee.parts[0])
    if not isinstance(callee, Const):
        return call(e, attributes.get(e, callee, "__call__"), args, kwargs)
    function = getattr(callee.value, "native_form", callee.value)
    if compute := library.implementation(function):
        return registry.apply(e, function, compute, args, kwargs)
    if function is model:
        return Struct(tuple(args), _Decorated)
    if any(function is effect for effect in EFFECTS.values()):
        raise Unsupported(forgotten(f"this {function.__name__}(...)").problem)
    if body := body_of(function):
        return deferred(Model, Const(body))
    if _is_generator(function):
        return deferred(GeneratorType, callee)
    if isinstance(function, type):
        return _construct(e, function, args, kwargs)
    if (
        isinstance(function, scope.Closure)
        or is_users_function(function)
        or (isinstance(function, FunctionType) and is_library(function.__code__.co_filename))
    ):
        return run_helper(e, function, args, kwargs)
    raise Unsupported(
        f"{describe(callee)}() is not compiled. "
        + advice(
            callee,
            "Call it outside the model and pass the result in, "
            "or write it as a plain function of numbers and arrays.",
        )
    )


def _is_generator(function: object) -> bool:
    if isinstance(function, scope.Closure):
        return isinstance(function.tree, ast.FunctionDef) and any(map(suspends, function.tree.body))
    return isinstance(function, FunctionType) and inspect.isgeneratorfunction(function)


def check_discarded(value: Value) -> None:
    if isinstance(value, Struct) and value.cls in (Model, GeneratorType):
        raise Unsupported(forgotten("this model").problem)


def bind(
    e: Emitter, function: Any, args: list[Value], kwargs: dict[str, Value]
) -> dict[str, Value]:
    """Each parameter's value, as Python would match them."""
    signature = _signature(function)
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise Unsupported(f"the arguments do not fit: {error}.") from None
    bound: dict[str, Value] = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            bound[name] = Struct(given.get(name, ()))
        elif parameter.kind is parameter.VAR_KEYWORD:
            bound[name] = Struct(
                tuple(given.get(name, {}).values()), dict, tuple(given.get(name, ()))
            )
        elif name in given:
            bound[name] = given[name]
        elif is_users_function(function) or (
            isinstance(function, type) and is_users_class(function)
        ):
            bound[name] = e.input((function, "default", name), _default(function, name))
        else:
            bound[name] = constant(parameter.default)
    return bound


def _default(function: Any, name: str) -> Callable[[], Any]:
    return lambda: getattr(_signature(function).parameters.get(name), "default", None)


def _signature(function: Any) -> inspect.Signature:
    if not isinstance(function, scope.Closure):
        return inspect.signature(function, follow_wrapped=False)
    given = function.tree.args
    if (
        given.vararg
        or given.kwarg
        or given.kwonlyargs
        or not all(isinstance(d, ast.Constant) for d in given.defaults)
    ):
        raise Unsupported(
            "a function defined in a model is compiled with plain parameters and constant "
            "defaults. Define it outside."
        )
    names = [parameter.arg for parameter in [*given.posonlyargs, *given.args]]
    defaults = [inspect.Parameter.empty] * (len(names) - len(given.defaults)) + [
        ast.literal_eval(d) for d in given.defaults
    ]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature(
        [inspect.Parameter(name, kind, default=d) for name, d in zip(names, defaults)]
    )


def _resolve(e: Emitter, function: Any) -> tuple[FunctionType, Any, "scope.Scope | None"]:
    """The function whose globals apply, the plan of the code, and the scope around it."""
    if isinstance(function, scope.Closure):
        owner = next((a for a in e.stack if a.key == function.owner and not a.in_cycle), None)
        if owner is None:
            raise Unsupported(
                "this function is defined in a recursive model, or one that has returned. "
                "Define it at the top level."
            )
        return owner.scope.function, plan_for(owner.scope.function, function.tree), owner.scope
    plan = plan_for(function)
    if is_users_function(function):
        e.input(
            (function, "unchanged"),
            lambda: function.__code__ if plan.lowered.holds_for(function) else None,
        )
    return function, plan, None


def _running(e: Emitter, function: FunctionType, plan: Any) -> "activation.Activation | None":
    return next((a for a in e.stack if a.plan is plan and a.scope.function is function), None)


def run_helper(e: Emitter, callee: Any, args: list[Value], kwargs: dict[str, Value]) -> Value:
    function, plan, outer = _resolve(e, callee)
    if is_users_function(function) and _running(e, function, plan):
        raise Unsupported(
            "a plain function that calls itself is not compiled. Use a loop, or make it a model."
        )
    lanes, arguments = e.mask, bind(e, callee, args, kwargs)

    def inline() -> Value:
        with e.in_users_code() if is_users_function(function) else e.unchecked(not e.checked):
            result = activation.Activation(e, function, plan, outer).run(arguments)
        e.mask = lanes
        if result == UNBOUND:
            raise Unreachable
        return result

    result = inline() if outer else once_if_invariant(e, arguments.values(), inline)
    return result if e.settled else heap.foreseen(e, result)


def run_model(e: Emitter, source: Value) -> Value:
    """`yield from source`. Afterwards some lane is running, or else the code is skipped."""
    if not (isinstance(source, Struct) and source.cls in (Model, GeneratorType)):
        raise Unsupported(
            f"`yield from` of {describe(source)} is not compiled. "
            "Call one effect or one model here, and choose with `if`."
        )
    body, args, kwargs = source.parts
    if not (
        isinstance(body, Const)
        and _is_generator(body.value)
        and isinstance(args, Struct)
        and isinstance(kwargs, Struct)
    ):
        raise Unsupported(
            f"`yield from` of {describe(body)} is not compiled. "
            "Call one generator function here, and choose with `if`."
        )
    function, plan, outer = _resolve(e, body.value)
    arguments = bind(e, body.value, list(args.parts), dict(zip(kwargs.keys, kwargs.parts)))
    if running := _running(e, function, plan):
        e.mark(running.key, "recursive")
        for inside in e.stack[e.stack.index(running) :]:
            e.mark(inside.key, "in a cycle")
        if running.recursion is None:
            raise Unreachable
        return running.recursion.call(arguments)
    result = activation.Activation(e, function, plan, outer).run(arguments)
    if result == UNBOUND:
        raise Unreachable
    if e.stack:
        e.stack[-1].stop_unless_any()
    return result


def _construct(e: Emitter, cls: Any, args: list[Value], kwargs: dict[str, Value]) -> Value:
    if issubclass(cls, Family):
        return distributions.construct(e, cls, bind(e, cls, args, kwargs))
    if not is_users_class(cls) or (type(cls) is not type and not hasattr(cls, "log_density")):
        raise Unsupported(
            f"making a {cls.__name__} is not compiled. Use a tuple, a NamedTuple or a dataclass."
        )
    named_tuple = "_fields" in vars(next(base for base in cls.__mro__ if "__new__" in vars(base)))
    if named_tuple or _is_plain_record(cls):
        fields = bind(e, cls, args, kwargs)
        hook = next(
            (name for name in ("__post_init__", "__attrs_post_init__") if hasattr(cls, name)), None
        )
        return (
            attributes.initialised(e, cls, fields, hook)
            if hook
            else Struct(tuple(fields.values()), cls, tuple(fields))
        )
    if cls.__new__ is not object.__new__ or cls.__setattr__ is not object.__setattr__:
        raise Unsupported(
            f"making a {cls.__name__} is not compiled. Use a NamedTuple or a plain dataclass."
        )
    if cls.__init__ is object.__init__:
        return Struct((), cls)
    return attributes.initialised(e, cls, {}, "__init__", *args, **kwargs)


def _is_plain_record(cls: Any) -> bool:
    """Whether its constructor is generated, in which case it must just store its parameters."""
    code = getattr(cls.__init__, "__code__", None)
    if code is None or not code.co_filename.startswith(("<string>", "<attrs")):
        return False
    if dataclasses.is_dataclass(cls):
        stored = [
            f.name for f in dataclasses.fields(cls) if f.default_factory is dataclasses.MISSING
        ]
    else:
        fields = attrs.fields(cls)
        stored = [
            f.name
            for f in fields
            if not (f.converter or f.validator or hasattr(f.default, "factory"))
        ]
    declared = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else attrs.fields(cls)
    if len(stored) != len(declared) or set(stored) != set(inspect.signature(cls).parameters):
        raise Unsupported(
            f"making a {cls.__name__} is not compiled. Give it plain fields, with no factories, "
            "converters, validators or init=False."
        )
    return True
