"""The built-in, `math` and numpy functions that compile, and how."""

import dataclasses
import functools
import math
import operator
import sys
from collections.abc import Callable
from fractions import Fraction
from types import UnionType
from typing import Any

import attrs
import numpy as np

from ppl.backends.native.compiler import (
    arithmetic,
    arrays,
    calls,
    elementary,
    heap,
    operators,
    prelude,
    sequences,
)
from ppl.backends.native.compiler.assembly import Kind, Scalar
from ppl.backends.native.compiler.emitter import Emitter
from ppl.backends.native.compiler.registry import Compute, check_fit, defined
from ppl.backends.native.compiler.registry import define as define
from ppl.backends.native.compiler.registry import intrinsic as intrinsic
from ppl.backends.native.compiler.values import (
    NONE,
    Const,
    History,
    Struct,
    Text,
    Unsupported,
    Value,
    describe,
    is_numpy,
    is_varying,
    kind_of,
    known,
)
from ppl.numerics.streams import normal_quantile

_C_NAMES = {
    "arcsin": "asin",
    "arccos": "acos",
    "arctan": "atan",
    "arctan2": "atan2",
    "arcsinh": "asinh",
    "arccosh": "acosh",
    "arctanh": "atanh",
    "gamma": "tgamma",
    "rint": "roundeven",
}
_OF_FLOATS = (
    *(
        "exp",
        "log1p",
        "expm1",
        "log2",
        "log10",
        "exp2",
        "sqrt",
        "cbrt",
        "fabs",
        "copysign",
        "hypot",
        "fmod",
    ),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
)
_SKIP_GAPS = (np.mean, np.std, np.var, np.sum, np.min, np.max)  # of a pandas Series
_VIEWS = (np.ravel, np.reshape)  # which our stand-ins copy
_KINDS: dict[str, Kind] = {"float64": "float", "int64": "int", "bool": "bool"}


def implementation(function: object) -> Compute | None:
    if "scipy.special" in sys.modules:  # which is slow to load for models that do not use it
        _define_special()
    return defined(function)


def _written_in_python(function: Any, body: Callable[..., Any], as_arrays: int = 0) -> None:
    """Compile `body` in the function's place, with its first arguments made arrays."""

    @define(function)
    def compute(e: Emitter, *args: Value, **kwargs: Value) -> Value:
        check_fit(function, body, args, kwargs)
        if function in _SKIP_GAPS and args and getattr(args[0], "series", False):
            args = calls.call(e, Const(prelude.without_gaps), [args[0]]), *args[1:]
        with (
            e.explained_by(
                lambda *a: function(*a[: len(args)], **dict(zip(kwargs, a[len(args) :]))),
                *args,
                *kwargs.values(),
            ),
            e.unchecked(bool(as_arrays)),
        ):
            converted = [
                arrays.as_array(e, a)
                if i < as_arrays
                else sequences.indexable(e, a)
                if isinstance(a, History)
                else a
                for i, a in enumerate(args)
            ]
            result = calls.call(e, Const(body), converted, kwargs)
        if function in _VIEWS or (function is np.diag and getattr(result, "ndim", 0) == 1):
            e.aliases.copied(s for a in (result, converted[0]) for s in getattr(a, "sites", ()))
        return (
            attrs.evolve(result, numpy=True, origin=None)
            if as_arrays and isinstance(result, Scalar)
            else result
        )


def _from_math(function: Any, name: str) -> Compute:
    @define(function, pure=True)
    def compute(e: Emitter, *args: Value) -> Value:
        if len(args) != (2 if name in ("copysign", "hypot", "fmod", "pow", "atan2") else 1):
            raise Unsupported(f"math.{name}() is not compiled with {len(args)} arguments.")
        xs = [e.number(arithmetic.as_float_if_fraction(arg)).to("float") for arg in args]
        result = arithmetic.function(e, name, *xs)
        if name == "log" and xs[0].positive:
            return result
        doubtful = ~(elementary.is_tame(xs[0]) if name == "exp" else arithmetic.is_finite(result))
        # Python raises for a NaN that it was not given, and for an infinity from finite numbers.
        with e.narrowed((e.mask & doubtful).any()):
            given_nan = functools.reduce(operator.or_, (x.differs(x) for x in xs))
            finite = functools.reduce(operator.and_, map(arithmetic.is_finite, xs))
            e.check(
                ~arithmetic.is_finite(result) & (finite | (result.differs(result) & ~given_nan)),
                function,
                *args,
            )
        return result

    return compute


def _ufunc(function: Any, scalar: Callable[..., Value]) -> None:
    """numpy's version of an operation on numbers: it takes arrays, and does not raise."""

    @define(function, pure=function is not np.where)  # that would give an array of no axes
    def compute(e: Emitter, *args: Value) -> Value:
        def one(*values: Value) -> Value:
            with e.unchecked():
                return attrs.evolve(e.number(scalar(e, *values)), numpy=True, origin=None)

        if len(args) != getattr(function, "nin", 3):  # np.where and np.clip take three
            raise Unsupported(
                f"{function.__name__}() is not compiled with {len(args)} arguments. "
                "Use its elementwise form, and assign the result."
            )
        return (
            arrays.elementwise(e, function, one, *args)
            if any(map(arrays.is_array_like, args))
            else one(*args)
        )


def _of_floats(name: str) -> Callable[..., Value]:
    return lambda e, *args: arithmetic.function(e, name, *map(e.number, args))


def _compiled(body: Callable[..., Any]) -> Callable[..., Value]:
    return lambda e, *args: calls.call(e, Const(body), list(args))


for _name in (
    *_OF_FLOATS,
    "pow",
    "erf",
    "erfc",
    "lgamma",
    "gamma",
    *(n for n in _C_NAMES.values() if n[0] == "a"),
):
    _from_math(getattr(math, _name), _C_NAMES.get(_name, _name))
for _name in (*_OF_FLOATS, "log", *(n for n in _C_NAMES if n != "gamma")):
    _ufunc(getattr(np, _name), _of_floats(_C_NAMES.get(_name, _name)))
for _name, _op in {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "power": operator.pow,
    "mod": operator.mod,
    "floor_divide": operator.floordiv,
}.items():
    _ufunc(
        getattr(np, _name),
        functools.partial(lambda op, e, a, b: operators.binary(e, op, a, b), _op),
    )
for _name, _body in prelude.UFUNCS.items():
    _ufunc(getattr(np, _name), _compiled(_body))
for _function, (_body, _arrays) in prelude.FUNCTIONS.items():
    _written_in_python(_function, _body, _arrays)
for _name in ("floor", "ceil", "trunc"):
    _ufunc(
        getattr(np, _name),
        functools.partial(
            lambda name, e, x: _of_floats(name)(e, x) if kind_of(x) == "float" else x, _name
        ),
    )
    define(getattr(math, _name), pure=True)(
        functools.partial(
            lambda name, e, x: arithmetic.to_int(e, x, name, getattr(math, name)), _name
        )
    )
_ufunc(np.where, lambda e, holds, a, b: operators.truth(e, holds).choose(e.number(a), e.number(b)))
_ufunc(np.abs, lambda e, x: operators.unary(e, operator.abs, x))
define(abs)(lambda e, x: operators.unary(e, operator.abs, x))
define(pow)(lambda e, a, b: operators.binary(e, operator.pow, a, b))
define(int, pure=True)(lambda e, x: arithmetic.to_int(e, x, "trunc", int))
define(np.int64, pure=True)(
    lambda e, x: attrs.evolve(e.number(arrays.convert(e, x, "int")), numpy=True, origin=None)
)
define(float, pure=True)(lambda e, x: arithmetic.like(e.number(x).to("float")))
define(np.float64, pure=True)(
    lambda e, x: attrs.evolve(e.number(x).to("float"), numpy=True, origin=None)
)
define(bool)(lambda e, x: operators.truth(e, x))
define(len)(lambda e, x: sequences.length(e, x))
define(list)(lambda e, x=Struct(()): sequences.as_list(e, x))
define(tuple)(lambda e, x=Struct(()): sequences.as_list(e, x, tuple))
define(dict)(lambda e, **entries: Struct(tuple(entries.values()), dict, tuple(entries)))
define(math.isnan, pure=True)(lambda e, x: arithmetic.like(e.number(x).differs(e.number(x))))
define(math.isfinite, pure=True)(lambda e, x: arithmetic.is_finite(e.number(x)))
define(math.isinf, pure=True)(lambda e, x: abs(e.number(x).to("float")).equals(math.inf))
define(normal_quantile)(lambda e, p: elementary.normal_quantile(e.number(p)))
define(enumerate)(
    lambda e, items, start=Const(0): Struct((sequences.indexable(e, items), start), enumerate)
)
define(reversed)(lambda e, items: Struct((sequences.indexable(e, items),), reversed))
define(np.transpose)(lambda e, x: arrays.transposed(e, arrays.as_array(e, x)))
plain_number = intrinsic(lambda e, x: arithmetic.like(e.number(x)))


@functools.cache
def _define_special() -> None:
    from ppl.backends.native.compiler import special

    for function, name in special.IN_C.items():
        _ufunc(function, _of_floats(name))
    for function, body in special.UFUNCS.items():
        _ufunc(function, _compiled(body))
    for function, body in special.FUNCTIONS.items():
        _written_in_python(function, body, 1)


@define(round, pure=True)
def _round(e: Emitter, number: Value, ndigits: Value = NONE) -> Value:
    if ndigits == NONE:
        return arithmetic.to_int(e, number, "roundeven", round)
    return arithmetic.rounded(e, number, ndigits)


@define(np.round, np.around, pure=True)
def _round_each(e: Emitter, a: Value, decimals: Value = Const(0)) -> Value:
    def one(x: Value) -> Value:
        return attrs.evolve(arithmetic.rounded(e, x, decimals, by_numpy=True), numpy=True)

    if arrays.is_array_like(a):
        return arrays.elementwise(e, np.round, one, a, depends_on=decimals)
    return one(a)


@define(Fraction, str, pure=True)
def _only_of_constants(e: Emitter, *args: Value) -> Value:
    raise Unsupported("Fractions and text are compiled only as constants. Use floats or ints.")


_log = _from_math(math.log, "log")


@define(math.log, pure=True)
def _log_to_base(e: Emitter, x: Value, base: Value | None = None) -> Value:
    return (
        _log(e, x)
        if base is None
        else operators.binary(e, operator.truediv, _log(e, x), _log(e, base))
    )


@define(zip)
def _zip(e: Emitter, *items: Value, strict: Value = Const(False)) -> Value:
    parts = [sequences.indexable(e, part) for part in items]
    for part in parts[1:]:
        differ = sequences.length(e, part).differs(sequences.length(e, parts[0]))
        e.check(
            differ & operators.truth(e, strict),
            lambda *a: list(zip(*a, strict=True)),
            parts[0],
            part,
        )
    return Struct(tuple(parts), zip) if parts else Struct(())


@define(range)
def _range(e: Emitter, first: Value, stop: Value | None = None, step: Value = Const(1)) -> Value:
    limits = (first, stop, step) if stop is not None else (Const(0), first, step)
    if any(kind_of(limit) not in ("int", "bool") for limit in limits):
        raise Unsupported(
            "range() takes ints, and this may be given a float. Convert it with int()."
        )
    e.check(e.number(step).equals(0), range, *limits)
    return Struct(
        tuple(
            known(
                plain_number(e, e.number(limit).to("int"))
                if is_numpy(limit)
                else e.number(limit).to("int")
            )
            for limit in limits
        ),
        range,
        ("start", "stop", "step"),
    )


def _extreme(function: Any, better: Any) -> None:
    @define(function)
    def compute(e: Emitter, *args: Value) -> Value:
        def keep(best: Value, new: Value) -> Value:
            wins = operators.truth(e, operators.binary(e, better, new, best))
            return sequences.select(e, [(wins, new), (~wins, best)])

        items = sequences.indexable(e, args[0] if len(args) == 1 else Struct(args))
        e.check(sequences.length(e, items).equals(0), function, Struct(()))
        first = sequences.item(e, items, e.code.literal(0))
        return (
            functools.reduce(keep, args[1:], first)
            if len(args) > 1
            else sequences.fold(e, items, first, keep)
        )


_extreme(min, operator.lt)
_extreme(max, operator.gt)


@define(sum)
def _sum(e: Emitter, items: Value, start: Value = Const(0)) -> Value:
    return sequences.fold(e, items, start, functools.partial(operators.binary, e, operator.add))


@define(isinstance)
def _isinstance(e: Emitter, value: Value, kinds: Value) -> Value:
    listed = kinds.parts if isinstance(kinds, Struct) else [kinds]
    classes = tuple(
        c.value for c in listed if isinstance(c, Const) and isinstance(c.value, type | UnionType)
    )
    kind = kind_of(value)
    if isinstance(value, Struct) and value.cls is Text:
        candidates: list[type] = [str]
    elif isinstance(value, Const):
        candidates = [type(value.value)]
    elif kind and e.stack[-1].scope.is_users:
        # An int may have been widened to a float, and a number may be numpy's.
        order = [bool, int, float]
        plain = order[: [c.__name__ for c in order].index(kind) + 1]
        candidates = [*plain, *(np.dtype(c).type for c in plain if is_numpy(value))]
    else:
        candidates = [
            {"bool": bool, "int": int, "float": float}[kind]
            if kind
            else getattr(value, "cls", list)
        ]
    answers = {issubclass(candidate, classes) for candidate in candidates}
    if len(answers) > 1 or len(classes) != len(listed):
        raise Unsupported(
            "this isinstance() cannot be decided natively. Test for None, or use a flag."
        )
    return Const(answers.pop())


@define(dataclasses.replace)
def replace(e: Emitter, record: Value, /, **changes: Value) -> Value:
    if not isinstance(record, Struct) or not changes.keys() <= set(record.keys):
        raise Unsupported(
            f"replacing fields of {describe(record)} is not compiled. Build a new one."
        )
    return calls.call(e, Const(record.cls), [], {**dict(zip(record.keys, record.parts)), **changes})


intrinsic(replace)


def _kind(dtype: Value, default: Kind | None) -> Kind | None:
    if dtype == NONE:
        return default
    try:
        return _KINDS[np.dtype(getattr(dtype, "value", object)).name]
    except (KeyError, TypeError):
        raise Unsupported(
            "arrays are compiled with the dtypes float, int and bool. Use one of those."
        ) from None


@define(np.array, np.copy)
def _array(e: Emitter, items: Value, dtype: Value = NONE) -> Value:
    return arrays.as_array(e, items, True, _kind(dtype, None))


@define(np.asarray)
def _asarray(e: Emitter, items: Value, dtype: Value = NONE) -> Value:
    return arrays.as_array(e, items, False, _kind(dtype, None))


@define(np.full)
def _full(e: Emitter, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    lengths = [shape] if kind_of(shape) else sequences.items_of(e, shape)
    if not lengths or any(kind_of(length) != "int" for length in lengths):
        raise Unsupported("an array's shape must be made of ints. Convert it with int().")
    sizes, kind = list(map(e.number, lengths)), _kind(dtype, e.number(fill_value).kind)
    assert kind
    array = heap.new_array(e, kind, sizes, is_varying(fill_value))
    value = arrays.convert(e, fill_value, kind)
    heap.each_index(e, sizes, lambda at: heap.put(e, array, at, value))
    return array


define(np.zeros, np.empty)(lambda e, shape, dtype=NONE: _full(e, shape, Const(0.0), dtype))
define(np.ones)(lambda e, shape, dtype=NONE: _full(e, shape, Const(1.0), dtype))


@define(np.result_type)
def _result_type(e: Emitter, *args: Value) -> Value:
    return Const(
        np.result_type(*(getattr(a, "kind", None) or kind_of(a) or "float" for a in args)).type
    )


def _values(e: Emitter, table: Struct) -> Struct:
    e.aliases.copied(table.sites)  # Python's view would show later changes
    return Struct(table.parts)


def _entries(e: Emitter, table: Struct) -> Value:
    return Struct(tuple(map(Struct, zip(map(Const, table.keys), _values(e, table).parts))))


DICT_METHODS = {
    "get": intrinsic(lambda e, table, key, default=NONE: sequences.look_up(e, table, key, default)),
    "keys": intrinsic(lambda e, table: sequences.indexable(e, table)),
    "values": intrinsic(_values),
    "items": intrinsic(_entries),
}
SERIES_METHODS: dict[str, Any] = {
    "std": prelude.sample_std,
    "var": prelude.sample_variance,
    "to_numpy": np.asarray,
}
LIST_METHODS = {"copy": list, "index": prelude.index, "count": prelude.count}
ARRAY_METHODS: dict[str, Any] = {
    **{
        name: getattr(np, name)
        for name in (
            "sum",
            "prod",
            "mean",
            "std",
            "var",
            "min",
            "max",
            "any",
            "all",
            "argmax",
            "argmin",
            "cumsum",
            "cumprod",
            "dot",
            "copy",
            "clip",
            "ravel",
            "round",
            "trace",
            "transpose",
        )
    },
    "astype": np.array,
    "flatten": prelude.flatten,
    "reshape": prelude.reshape,
    "tolist": intrinsic(
        lambda e, array: (
            sequences.as_list(e, array) if array.ndim == 1 else sequences.as_list(e, NONE)
        )
    ),
}
