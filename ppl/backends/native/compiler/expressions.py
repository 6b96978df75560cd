"""Evaluate expressions within one inlined call."""

import ast
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ppl.backends.native.compiler import (
    arithmetic,
    attributes,
    calls,
    histories,
    operators,
    sequences,
)
from ppl.backends.native.compiler.emitter import Emitter
from ppl.backends.native.compiler.values import (
    NONE,
    Const,
    History,
    Struct,
    Text,
    Unsupported,
    Value,
    constant,
    describe,
    kind_of,
    known,
)
from ppl.lang.lowering.graph import LOOPS, SEEN

if TYPE_CHECKING:
    from ppl.backends.native.compiler.scope import Scope

_INSTEAD = {
    ast.Set: "a tuple",
    ast.SetComp: "a list",
    ast.DictComp: "an array indexed by number",
    ast.Starred: "an index",
}


def evaluate(e: Emitter, scope: "Scope", node: ast.expr) -> Value:
    with scope.at(node):
        return known(_evaluate(e, scope, node))


def _evaluate(e: Emitter, scope: "Scope", node: ast.expr) -> Value:
    def value(inner: ast.expr | None) -> Value:
        return evaluate(e, scope, inner) if inner else NONE

    match node:
        case ast.Constant(literal):
            return constant(literal)
        case ast.Name(name):
            return e.state.seen() if name == SEEN else scope.get(name)
        case ast.Attribute(owner, name):
            return attributes.get(e, value(owner), name)
        case ast.Subscript(ast.Attribute(owner, "iloc"), key):
            return attributes.by_position(e, value(owner), value(key))
        case ast.Subscript(owner, key):
            return sequences.subscript(e, value(owner), value(key))
        case ast.Slice(start, stop, step):
            return Struct(
                (value(start), value(stop), value(step)), slice, ("start", "stop", "step")
            )
        case ast.BinOp(left, op, right):
            return operators.binary(e, operators.OPERATORS[type(op)], value(left), value(right))
        case ast.UnaryOp(ast.Not(), operand):
            return ~operators.truth(e, value(operand))
        case ast.UnaryOp(op, operand):
            return operators.unary(e, operators.OPERATORS[type(op)], value(operand))
        case ast.Compare(left, ops, rights):
            return _compare(e, scope, value(left), list(zip(ops, rights)))
        case ast.BoolOp(op, operands):
            return _short_circuit(e, scope, isinstance(op, ast.And), operands)
        case ast.IfExp(test, then, otherwise):
            return _either(
                e,
                scope,
                value(test),
                lambda: value(then),
                lambda: value(otherwise),
                [then, otherwise],
            )
        case ast.NamedExpr(target, inner):
            scope.set(target.id, result := value(inner), in_expression=True)
            return result
        case ast.Tuple(items) | ast.List(items):
            return sequences.display(
                e, spread(e, scope, items), list if isinstance(node, ast.List) else tuple
            )
        case ast.Dict(keys, values):
            return _dict(
                [(value(key), value(item)) for key, item in zip(keys, values) if key], len(keys)
            )
        case ast.JoinedStr(parts):
            return _text(e, scope, parts)
        case ast.Lambda():
            return scope.closure(node)
        case ast.ListComp():
            return collect(e, scope, node)
        case ast.GeneratorExp():
            raise Unsupported(
                "a generator expression is compiled only inside sum(), any() and the like. "
                "Use a list."
            )
        case ast.Call(ast.Attribute(ast.Name(name)), [items, *limits]) if name == LOOPS:
            return _loop_source(e, value(items), [value(limit) for limit in limits])
        case ast.Call():
            return _call(e, scope, node)
    instead = _INSTEAD.get(type(node), "numbers, tuples and arrays")
    raise Unsupported(f"`{ast.unparse(node)}` is not compiled. Use {instead} instead.")


def _loop_source(e: Emitter, items: Value, limits: list[Value]) -> Value:
    if isinstance(items, History) and not limits:
        e.aliases.copied([items.site])  # Python's loop would see what is appended meanwhile
    return sequences.indexable(e, sequences.subscript(e, items, limits[0]) if limits else items)


def spread(e: Emitter, scope: "Scope", nodes: Sequence[ast.expr]) -> list[Value]:
    values = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += sequences.items_of(e, evaluate(e, scope, node.value))
        else:
            values.append(evaluate(e, scope, node))
    return values


def arguments(e: Emitter, scope: "Scope", node: ast.Call) -> tuple[list[Value], dict[str, Value]]:
    args, kwargs = spread(e, scope, node.args), {}
    for keyword in node.keywords:
        given = evaluate(e, scope, keyword.value)
        if keyword.arg:
            kwargs[keyword.arg] = given
        elif isinstance(given, Struct) and given.cls is dict and not kwargs.keys() & given.keys:
            kwargs.update(zip(given.keys, given.parts))
        else:
            raise Unsupported(f"`**` of {describe(given)} is not compiled. Name the arguments.")
    return args, kwargs


_REDUCTIONS: dict[object, tuple[Value, Callable[[Emitter, Value, Value], Value]]] = {
    sum: (Const(0), lambda e, total, item: operators.binary(e, operator.add, total, item)),
    any: (Const(False), lambda e, found, item: e.number(found) | operators.truth(e, item)),
    all: (Const(True), lambda e, holds, item: e.number(holds) & operators.truth(e, item)),
}


def _call(e: Emitter, scope: "Scope", node: ast.Call) -> Value:
    callee = evaluate(e, scope, node.func)
    match node.args, node.keywords, callee:
        case [ast.GeneratorExp() as items], [], Const(function) if calls.is_built_in(function):
            if function not in _REDUCTIONS:
                return calls.call(e, callee, [collect(e, scope, items)])
            start, step = _REDUCTIONS[function]

            def unless_decided(total: Value, item: Callable[[], Value]) -> Value:
                if function is sum:
                    return step(e, total, item())
                decided = e.number(total) ^ (function is all)
                return e.branch(decided, lambda: total, lambda: step(e, total, item()))

            return _comprehend(e, scope, items, 0, start, unless_decided)
    return calls.call(e, callee, *arguments(e, scope, node))


def _comprehend(
    e: Emitter,
    scope: "Scope",
    node: ast.ListComp | ast.GeneratorExp,
    level: int,
    start: Value,
    step: Callable[[Value, Callable[[], Value]], Value],
    items: Value | None = None,
) -> Value:
    """Fold `step` over the comprehension's elements, from its loop at this level inwards."""
    if level == len(node.generators):
        return step(start, lambda: evaluate(e, scope, node.elt))
    loop = node.generators[level]

    def filtered(total: Value, tests: Sequence[ast.expr]) -> Value:
        if not tests:
            return _comprehend(e, scope, node, level + 1, total, step)
        holds = operators.truth(e, evaluate(e, scope, tests[0]))
        return e.branch(holds, lambda: filtered(total, tests[1:]), lambda: total)

    def each(total: Value, item: Value) -> Value:
        with scope.comprehension(loop.target, item):
            return filtered(total, loop.ifs)

    return sequences.fold(e, items or evaluate(e, scope, loop.iter), start, each)


def collect(e: Emitter, scope: "Scope", node: ast.ListComp | ast.GeneratorExp) -> Value:
    loop = node.generators[0]
    items = sequences.indexable(e, evaluate(e, scope, loop.iter))
    size = sequences.length(e, items).literal
    if (
        len(node.generators) == 1
        and not loop.ifs
        and size is not None
        and size <= sequences.LONGEST_DISPLAY
    ):
        elements = []
        for item in sequences.items_of(e, items):
            with scope.comprehension(loop.target, item):
                elements.append(evaluate(e, scope, node.elt))
        return sequences.display(e, elements)
    history = _comprehend(
        e, scope, node, 0, histories.start(e), lambda h, item: histories.append(e, h, item()), items
    )
    return sequences.as_list(e, history)


def _is_harmless(scope: "Scope", node: ast.expr) -> bool:
    """Whether evaluating it in lanes that do not need it can do no harm, and costs little."""
    match node:
        case ast.Constant(literal):
            return kind_of(Const(literal)) is not None
        case ast.Name() | ast.Attribute():
            return kind_of(scope.peek(node)) is not None
        case ast.UnaryOp(ast.Not() | ast.USub(), operand):
            return _is_harmless(scope, operand)
        case ast.BoolOp(_, operands):
            return all(_is_harmless(scope, operand) for operand in operands)
        case ast.Compare(left, ops, rights):
            plain = all(type(op) in operators.OPERATORS for op in ops)
            return plain and all(_is_harmless(scope, operand) for operand in [left, *rights])
    return False


def _either(
    e: Emitter,
    scope: "Scope",
    test: Value,
    then: Callable[[], Value],
    otherwise: Callable[[], Value],
    nodes: Sequence[ast.expr],
) -> Value:
    holds = operators.truth(e, test)
    if holds.literal is None and all(_is_harmless(scope, node) for node in nodes):
        return sequences.select(e, [(holds, then()), (~holds, otherwise())])
    return e.branch(holds, then, otherwise)


def _then_if(
    e: Emitter,
    scope: "Scope",
    first: Value,
    wanted: bool,
    rest: Callable[[], Value],
    nodes: Sequence[ast.expr],
) -> Value:
    """`first and rest()` if `wanted`, and otherwise `first or rest()`."""
    # A boolean that decides is known, which keeps the result a boolean.
    decided = (
        arithmetic.like(e.code.literal(not wanted), first) if kind_of(first) == "bool" else first
    )
    ways = (rest, lambda: decided) if wanted else (lambda: decided, rest)
    return _either(e, scope, first, *ways, nodes)


def _short_circuit(e: Emitter, scope: "Scope", is_and: bool, operands: Sequence[ast.expr]) -> Value:
    first, rest = evaluate(e, scope, operands[0]), operands[1:]
    if not rest:
        return first
    return e.split(
        lambda option: _then_if(
            e, scope, option, is_and, lambda: _short_circuit(e, scope, is_and, rest), rest
        ),
        first,
    )


def _compare(
    e: Emitter, scope: "Scope", left: Value, chain: Sequence[tuple[ast.cmpop, ast.expr]]
) -> Value:
    (op, node), rest = chain[0], chain[1:]
    if isinstance(op, ast.In | ast.NotIn) and isinstance(node, ast.Set) and not rest:
        return operators.compare(e, op, left, Struct(tuple(spread(e, scope, node.elts))))
    right = evaluate(e, scope, node)
    holds = operators.compare(e, op, left, right)
    if not rest:
        return holds
    return _then_if(
        e, scope, holds, True, lambda: _compare(e, scope, right, rest), [n for _, n in chain]
    )


def _dict(entries: Sequence[tuple[Value, Value]], count: int) -> Value:
    if len(entries) != count or not all(operators.is_foldable(key) for key, _ in entries):
        raise Unsupported(
            "a dict is compiled only with constant keys. Use an array indexed by number."
        )
    table = {key.value: item for key, item in entries if isinstance(key, Const)}
    return Struct(tuple(table.values()), dict, tuple(table))


def _text(e: Emitter, scope: "Scope", nodes: Sequence[ast.expr]) -> Value:
    template, parts = "", []
    for node in nodes:
        if isinstance(node, ast.FormattedValue):
            style = evaluate(e, scope, node.format_spec) if node.format_spec else Const("")
            if not isinstance(style, Const):
                raise Unsupported("a format that is itself computed is not compiled. Write it out.")
            conversion = "" if node.conversion < 0 else "!" + chr(node.conversion)
            template += f"{{{conversion}:{style.value}}}"
            parts.append(evaluate(e, scope, node.value))
        elif isinstance(node, ast.Constant):
            template += str(node.value).replace("{", "{{").replace("}", "}}")
    if all(map(operators.is_foldable, parts)):
        return operators.fold(e, template.format, *parts)
    return Struct(tuple(parts), Text, (template,))
