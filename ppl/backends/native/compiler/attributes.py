"""Fields, methods and properties."""

import dataclasses
import enum
import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import attrs
import numpy as np

from ppl.backends.native.compiler import (
    arrays,
    calls,
    distributions,
    elementary,
    heap,
    library,
    sequences,
)
from ppl.backends.native.compiler.emitter import Cell, Emitter
from ppl.backends.native.compiler.values import (
    Array,
    Const,
    Link,
    Method,
    Struct,
    Token,
    Unsupported,
    Value,
    advice,
    constant,
    describe,
    kind_of,
)
from ppl.lang.sharing import is_installed, is_users_class, is_users_function

_MISSING: Any = object()


@attrs.frozen
class Builder(Token):
    """An object whose initialiser is running. Each of its fields is a cell."""

    cls: type
    key: int


def _is_users_module(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None) or ""
    return module.__name__ not in sys.builtin_module_names and not is_installed(file)


def _static(e: Emitter, owner: Any, name: str, find: Callable[..., Any]) -> Value | None:
    """An attribute of a module or a class. A user's may change between runs, and ours may not."""
    if find(owner, name, _MISSING) is _MISSING:
        return None
    if not (_is_users_module(owner) if isinstance(owner, ModuleType) else is_users_class(owner)):
        return constant(find(owner, name, _MISSING))
    return e.input((owner, name, find), lambda: find(owner, name, _MISSING))


def get(e: Emitter, owner: Value, name: str) -> Value:
    return e.split(lambda option: _get(e, option, name), owner)


def _get(e: Emitter, owner: Value, name: str) -> Value:
    found: Value | None = None
    match owner:
        case Link(_, cls):
            fields = heap.load(e, e.number(owner.parts[0]), e.inputs.link_shapes[cls])
            assert isinstance(fields, Struct)
            found = fields.field(name) if name in fields.keys else _of_class(e, cls, name, owner)
        case Const(Builder(cls, key)):
            cells = e.builders[key]
            found = cells[name].get() if name in cells else _of_class(e, cls, name, owner)
        case Const(ModuleType() | type() as static):
            found = _static(e, static, name, getattr)
        case Const(enum.Enum() as member) if name in ("name", "value"):
            found = e.input((member, name), lambda: getattr(member, name))
        case Const() if owner == distributions.RNG and name in _DRAWS:
            found = Const(_DRAWS[name])
        case Struct(cls=cls) if cls is dict:
            found = (
                Struct((Const(library.DICT_METHODS[name]), owner), Method)
                if name in library.DICT_METHODS
                else None
            )
        case Struct(_, cls, keys) if name in keys:
            found = owner.field(name)
        case Struct() if distributions.is_broadcast(owner):
            found = (
                Struct((Const(_ON_BROADCASTS[name]), owner), Method)
                if name in _ON_BROADCASTS
                else None
            )
        case Struct(_, type() as cls) if is_users_function(getattr(cls, name, None)):
            found = _of_class(e, cls, name, owner)
        case _ if sequences.is_list(owner) and name in library.LIST_METHODS:
            found = Struct((Const(library.LIST_METHODS[name]), owner), Method)
        case Struct(_, type() as cls) if name == "_replace" and issubclass(cls, tuple):
            found = Struct((Const(library.replace), owner), Method)
        case Struct(_, type() as cls):
            found = _of_class(e, cls, name, owner)
        case Array() if arrays.is_ndarray(owner):
            found = _of_array(e, owner, name)
        case _ if kind_of(owner) and name == "item":
            found = Struct((Const(library.plain_number), owner), Method)
    if found is None:
        changes = name in ("append", "extend", "pop", "insert", "remove", "update", "add", "sort")
        remedy = (
            "Only append() is, on a list that its own function starts as `[]`."
            if changes
            else "Compute it outside the model and pass it in, or use indexing and arithmetic."
        )
        raise Unsupported(
            f"`.{name}` of {describe(owner)} is not compiled. {advice(owner, remedy)}"
        )
    return found


def _of_class(e: Emitter, cls: type, name: str, instance: Value) -> Value | None:
    found = _static(e, cls, name, inspect.getattr_static)
    match found:
        case Const(FunctionType()):
            return Struct((found, instance), Method)
        case Const(property() as computed):
            return calls.call(e, Const(computed.fget), [instance])
        case Const(functools.cached_property() as computed):
            return calls.call(e, Const(computed.func), [instance])
        case Const(staticmethod() as wrapped):
            return Const(wrapped.__func__)
        case Const(classmethod() as wrapped):
            return Struct((Const(wrapped.__func__), Const(cls)), Method)
        case Const(other) if hasattr(other, "__get__"):
            return None
    return found


def _of_array(e: Emitter, array: Array, name: str) -> Value | None:
    if array.element and heap.arrays_in(array.element):
        return None  # a table of text, or one with gaps, is held row by row
    if array.series and name in ("values", "T"):
        return attrs.evolve(array, series=False)
    if array.series and name in library.SERIES_METHODS:
        return Struct((Const(library.SERIES_METHODS[name]), array), Method)
    if name == "shape":
        return Struct(tuple(heap.dims(e, array)))
    if name == "size":
        return heap.size_of(e, heap.dims(e, array))
    if name == "ndim":
        return Const(array.ndim)
    if name == "dtype" and array.kind:
        return Const(np.dtype(array.kind))
    if name == "T":
        return arrays.transposed(e, array)
    function = library.ARRAY_METHODS.get(name)
    return function and Struct((Const(function), array), Method)


def by_position(e: Emitter, series: Value, key: Value) -> Value:
    """`series.iloc[key]`. Any key but an int would give a Series that goes by its labels."""
    if not getattr(series, "series", False) or kind_of(key) != "int":
        raise Unsupported(
            "`.iloc` is compiled for one item of a Series that is an argument. "
            "Pass each column to the model, and index it directly."
        )
    return sequences.subscript(e, series, key)


def assign(e: Emitter, owner: Value, name: str, value: Value) -> None:
    if not (isinstance(owner, Const) and isinstance(owner.value, Builder)):
        raise Unsupported(
            f"changing `.{name}` of {describe(owner)} is not compiled. "
            "Use plain variables, or build a new object."
        )
    key, cls = owner.value.key, owner.value.cls
    shadowed = getattr(cls, name, _MISSING) if is_users_class(cls) else _MISSING
    is_new = name not in e.builders[key] and not dataclasses.is_dataclass(cls)
    if is_new and shadowed is not _MISSING and not inspect.ismemberdescriptor(shadowed):
        raise Unsupported(
            f"`.{name}` is both set here and defined by the class. Keep one, or use a dataclass."
        )
    e.builders[key].setdefault(name, Cell(e, (key, name), e.state.made_under[key])).set(value)


def initialised(
    e: Emitter, cls: type, fields: dict[str, Value], method: str, *args: Value, **kwargs: Value
) -> Struct:
    """The object that results from calling a method on one with these fields."""
    key = e.key()
    e.builders[key], e.state.made_under[key] = {}, e.divergence
    builder = Const(Builder(cls, key))
    for name, value in fields.items():
        assign(e, builder, name, value)
    calls.call(e, get(e, builder, method), list(args), kwargs)
    cells = e.builders.pop(key)
    return Struct(tuple(cell.get() for cell in cells.values()), cls, tuple(cells))


_DRAWS = {
    "uniform": library.intrinsic(lambda e: e.state.uniform()),
    "normal": library.intrinsic(lambda e: elementary.normal_quantile(e.state.uniform())),
}
_ON_BROADCASTS = {
    "sample": library.intrinsic(lambda e, dist, rng: distributions.draw(e, dist)),
    "log_density": library.intrinsic(
        lambda e, dist, value: distributions.log_density(e, dist, value)
    ),
    "is_discrete": library.intrinsic(lambda e, dist: Const(hasattr(dist.cls, "support"))),
}
