"""Distributions are compiled from their own methods. This adds what `sample` and `observe` add."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from ppl.backends.native.compiler import (
    arithmetic,
    arrays,
    attributes,
    calls,
    heap,
    operators,
    prelude,
    sequences,
)
from ppl.backends.native.compiler.assembly import Scalar
from ppl.backends.native.compiler.emitter import Emitter
from ppl.backends.native.compiler.values import (
    NONE,
    Array,
    Const,
    Struct,
    Token,
    Unsupported,
    Value,
    describe,
    kind_of,
)
from ppl.dist import Bernoulli, Categorical, Choice, Dirichlet, Mixture, MvNormal, Truncated
from ppl.dist.base import DiscreteDist, Dist, Elementwise, Family
from ppl.dist.data import is_missing
from ppl.dist.sites import check_proposal, observed_log_density


@attrs.frozen
class _Rng(Token):
    pass


RNG = Const(_Rng())


def checked(dist: Value) -> Struct:
    if isinstance(dist, Struct) and isinstance(dist.cls, type) and issubclass(dist.cls, Dist):
        return dist
    raise Unsupported(
        f"{describe(dist)} is not compiled as a distribution. "
        "Use one from ppl.dist, or subclass Dist."
    )


def is_broadcast(dist: Value) -> bool:
    return (
        isinstance(dist, Struct)
        and isinstance(dist.cls, type)
        and issubclass(dist.cls, Elementwise)
        and any(map(arrays.is_array_like, dist.parts))
    )


def method(e: Emitter, dist: Value, name: str, *args: Value) -> Value:
    return calls.call(e, attributes.get(e, dist, name), list(args))


def elements(
    e: Emitter, dist: Struct, *others: Value
) -> tuple[list[Scalar], Callable[[list[Scalar]], list[Value]]]:
    """The parameters' shape, and for an index, the scalar distribution and the others' items."""
    sizes, fetch = arrays.broadcast(e, [*dist.parts, *others], stretch=False)

    def at(index: list[Scalar]) -> list[Value]:
        values = [arithmetic.like(v) if isinstance(v, Scalar) else v for v in fetch(index)]
        return [
            attrs.evolve(dist, parts=tuple(values[: len(dist.parts)])),
            *values[len(dist.parts) :],
        ]

    return sizes, at


def _parameter(e: Emitter, value: Value) -> Value:
    """A number as a plain one, and an array as it is now."""
    value = arithmetic.as_float_if_fraction(value)
    if isinstance(value, Struct) and sequences.is_display(value):
        return Struct(tuple(_parameter(e, part) for part in value.parts))
    if isinstance(value, Array) and value.kind and heap.is_changed(e, value):
        return arrays.as_array(e, value, copy=True)
    return arithmetic.like(value) if isinstance(value, Scalar) and value.numpy else value


def construct(e: Emitter, cls: type[Family[Any]], given: dict[str, Value]) -> Value:
    def make(*values: Value) -> Value:
        fields = {
            name: value if name == "values" else _parameter(e, value)
            for name, value in zip(given, values)
        }
        if issubclass(cls, Choice):
            options = sequences.indexable(e, fields["values"])
            flat = isinstance(options, Array) and options.ndim == 1
            fields["values"] = _parameter(e, options) if flat else options
        for inner in (fields.get("dist"), fields.get("components")):
            _check_components(cls, inner)
        with (
            e.explained_by(lambda *args: cls(**dict(zip(given, args))), *values),
            e.unchecked(False),
        ):
            dist = Struct(tuple(fields.values()), cls, tuple(fields))
            if is_broadcast(dist):
                sizes, at = elements(e, dist)
                heap.each_index(e, sizes, lambda index: _check_valid(e, at(index)[0]))
                return dist
            _check_valid(e, dist)
            dist = _with_signs(dist)
            return (
                dist
                if cls.prepare is Family.prepare
                else attributes.initialised(e, cls, fields, "prepare")
            )

    return e.split(make, *given.values()) if issubclass(cls, Elementwise) else make(*given.values())


def _with_signs(dist: Struct) -> Struct:
    """Note the parameters that have been found positive, which spares the densities' checks."""
    domains = getattr(dist.cls, "domains", {})
    parts = (
        attrs.evolve(part, positive=True)
        if isinstance(part, Scalar) and name in domains and domains[name].low > 0
        else part
        for name, part in zip(dist.keys, dist.parts)
    )
    return attrs.evolve(dist, parts=tuple(parts))


def _check_components(cls: type, inner: Value | None) -> None:
    """What these constructors check of the distributions that they are given."""
    if inner is None:
        return
    parts = _alternatives(inner) if sequences.is_list(inner) else [inner]
    ranks = {_rank(checked(part)) for part in parts}
    has_tails = all(
        getattr(checked(p).cls, "log_tails", Elementwise.log_tails) is not Elementwise.log_tails
        for p in parts
    )
    if (
        len(ranks) > 1
        or (cls is not Mixture and ranks != {0})
        or (cls is Truncated and not has_tails)
    ):
        raise Unsupported(
            f"{cls.__name__} of {describe(inner)} is not compiled. Give it scalar distributions."
        )


def _check_valid(e: Emitter, dist: Value) -> None:
    e.check(~operators.truth(e, method(e, dist, "valid")), None)


def _alternatives(items: Value) -> list[Value]:
    """All that an item of this sequence can be."""
    parts = [items.element] if isinstance(items, Array) else getattr(items, "parts", ())
    present = [part for part in parts if part is not None]
    return [option for part in present for option in getattr(part, "options", [part])]


def _rank(dist: Struct) -> int | None:
    """The number of axes of a value, or None if the distribution takes any value whole."""
    if is_broadcast(dist):
        return max(part.ndim if isinstance(part, Array) else _depth(part) for part in dist.parts)
    if issubclass(dist.cls, Mixture | Choice):
        options = _alternatives(dist.parts[0])
        if issubclass(dist.cls, Mixture) and options:
            return _rank(checked(options[0]))
        nested = getattr(dist.parts[0], "ndim", 1) > 1 or any(map(arrays.is_array_like, options))
        return None if nested else 0
    return dist.cls.value_ndim if issubclass(dist.cls, Family) else None


def _depth(value: Value) -> int:
    if not arrays.is_array_like(value):
        return 0
    if isinstance(value, Array):
        return value.ndim
    return 1 + (_depth(value.parts[0]) if isinstance(value, Struct) and value.parts else 0)


def draw(e: Emitter, dist: Value, rng: Value = RNG) -> Value:
    dist = checked(dist)
    if not is_broadcast(dist):
        value = method(e, dist, "sample", rng)
        return (
            arithmetic.like(value)
            if isinstance(value, Scalar) and issubclass(dist.cls, Family)
            else value
        )
    sizes, at = elements(e, dist)
    kind = {"f": "float", "i": "int", "b": "bool"}[np.dtype(dist.cls.dtype).kind]
    result = heap.new_array(e, kind, sizes, True)  # type: ignore[arg-type]
    heap.each_index(e, sizes, lambda index: heap.put(e, result, index, draw(e, at(index)[0])))
    return result


def log_density(e: Emitter, dist: Value, value: Value) -> Value:
    dist = checked(dist)
    if is_broadcast(dist):
        return _total(e, dist, value, lambda d, x: log_density(e, d, x))
    return method(
        e, dist, "log_density", arithmetic.like(value) if isinstance(value, Scalar) else value
    )


def _total(e: Emitter, dist: Struct, values: Value, term: Callable[[Value, Value], Value]) -> Value:
    """The sum over an array of values, in which one impossible value outweighs all."""
    if is_broadcast(dist):
        if _depth(
            sequences.indexable(e, values) if arrays.is_array_like(values) else values
        ) != _rank(dist):
            e.fail(None)
        sizes, at = elements(e, dist, values)
    else:
        sizes, fetch = arrays.broadcast(e, [values])
        at = lambda index: [dist, *fetch(index)]  # noqa: E731

    def add(total: Value, index: list[Scalar]) -> Value:
        so_far, new = e.number(total), e.number(e.split(term, *at(index))).to("float")
        return (so_far.equals(-math.inf) | new.equals(-math.inf)).choose(-math.inf, so_far + new)

    return arrays.fold_indexes(e, sizes, Const(0.0), add)


def _is_missing(e: Emitter, x: Value) -> Scalar:
    if kind_of(x) == "float":
        return e.number(x).differs(e.number(x))
    return e.code.literal(isinstance(x, Const) and is_missing(x.value))


def observed(e: Emitter, dist: Value, value: Value, skip_missing: Value) -> Value:
    dist, skips = checked(dist), operators.truth(e, skip_missing)

    def one(dist: Value, x: Value) -> Value:
        if x == NONE and issubclass(checked(dist).cls, Choice):
            e.fail(None)
        missing = _is_missing(e, x)
        e.check(missing & ~skips, None)
        return e.branch(missing, lambda: Const(0.0), lambda: log_density(e, dist, x))

    def whole() -> Value:
        # Leaving out part of a value is left to Python.
        sizes, fetch = arrays.broadcast(e, [value])

        def count(total: Value, index: list[Scalar]) -> Value:
            missing = e.split(lambda x: _is_missing(e, x), fetch(index)[0])
            return e.number(total) + e.number(missing).to("int")

        gaps = e.number(arrays.fold_indexes(e, sizes, Const(0), count))
        e.check((gaps > 0) & ~(skips & gaps.equals(heap.size_of(e, sizes))), None)
        return e.branch(gaps > 0, lambda: Const(0.0), lambda: log_density(e, dist, value))

    with e.explained_by(observed_log_density, dist, value, skip_missing):
        rank = _rank(dist)
        if not arrays.is_array_like(value):
            if (
                rank
                and (kind_of(value) or is_broadcast(dist))
                and kind_of(value) != "float"
                and not (isinstance(value, Const) and is_missing(value.value))
            ):
                e.fail(None)
            return one(dist, value)
        if rank is None and not issubclass(dist.cls, Family):
            rank = 0 if kind_of(example(e, dist)) else None
        return _total(e, dist, value, one) if rank == 0 or is_broadcast(dist) else whole()


def example(e: Emitter, dist: Struct) -> Value | None:
    """What a user's distribution draws, from code that never runs."""
    with e.code.only_if(e.code.literal(False)):
        return draw(e, dist)


def check_covers(e: Emitter, dist: Value, proposal: Value) -> None:
    """`check_proposal`, for the pairs that are easily settled. Any doubt is passed on to it."""
    dist, proposal = checked(dist), checked(proposal)
    with e.explained_by(check_proposal, dist, proposal):
        if is_broadcast(dist) and is_broadcast(proposal) and _rank(dist) == _rank(proposal):
            sizes, at = elements(e, dist, *proposal.parts)

            def check(index: list[Scalar]) -> None:
                one, *parts = at(index)
                check_covers(e, one, attrs.evolve(proposal, parts=tuple(parts)))

            return heap.each_index(e, sizes, check)
        if dist.cls is proposal.cls and dist.cls in (MvNormal, Dirichlet):
            return None  # the densities check the lengths
        scalar = not (is_broadcast(dist) or is_broadcast(proposal))
        listed = {
            Bernoulli: prelude.covers_booleans,
            Categorical: prelude.covers_indexes,
            Choice: prelude.covers_values,
        }
        by_bounds = all(
            issubclass(d.cls, Elementwise | Truncated | Mixture)
            and not issubclass(d.cls, Bernoulli)
            for d in (dist, proposal)
        )
        if scalar and dist.cls in listed and issubclass(proposal.cls, DiscreteDist):
            test = listed[dist.cls]
        elif (
            scalar
            and by_bounds
            and not (_rank(dist) or _rank(proposal))
            and proposal.cls is not Mixture
        ):
            test = prelude.covers_bounds
        else:
            raise Unsupported(
                f"{describe(proposal)} as a proposal for {describe(dist)} is not compiled. "
                "Sample from it, and add the log ratio with factor()."
            )
        return e.check(~operators.truth(e, calls.call(e, Const(test), [dist, proposal])), None)
