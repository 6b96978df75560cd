"""Write a call of the library's own code as one expression, so that CPython makes no call.

The expression does the same operations in the same order. Its inputs are numbers, never arrays.
A `Constant` in it may hold any object, which the caller must bind to a name before compiling.
"""

import ast
import itertools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

import attrs
import numpy as np

from ppl.errors import is_library
from ppl.lang.lowering.source import UNKNOWN, NeedsReplay, definition, look_up
from ppl.lang.lowering.syntax import load, store

_PURE = (type, abs, float, int, math.log, math.log1p, math.lgamma, math.sqrt)
# Enough to decide the tests on constant parameters. Python's compiler folds arithmetic itself.
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.USub: operator.neg,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
}


class NotInlinable(Exception):
    """The code is more than assignments, `if` and `return` on arithmetic and calls."""


@attrs.frozen
class Unbuilt:
    """An instance of `kind`, known by its fields. `whole` gives the object, if there is one."""

    kind: type
    fields: Mapping[str, ast.expr]
    whole: ast.expr | None = None


Value: TypeAlias = ast.expr | Unbuilt


@attrs.frozen
class _Scope:
    variables: Mapping[str, Value]
    function: Any = None
    """Whose outer names are in sight."""

    def __getitem__(self, name: str) -> Value:
        if name in self.variables:
            return self.variables[name]
        if self.function is None or (value := look_up(self.function, (name,))) is UNKNOWN:
            raise NotInlinable
        return known(value)


def known(value: Any) -> ast.Constant:
    return ast.Constant(value)


def _is_known(node: ast.expr, value: object) -> bool:
    return isinstance(node, ast.Constant) and node.value is value


def _built(value: Value) -> ast.expr:
    whole = value.whole if isinstance(value, Unbuilt) else value
    if whole is None:
        raise NotInlinable
    return whole


class Inliner:
    """For one statement's expressions. It assigns hidden variables that the next may reuse."""

    def __init__(self) -> None:
        self._numbers = itertools.count()

    def fresh(self) -> str:
        return f".t{next(self._numbers)}"

    def text(self, source: str, variables: Mapping[str, Value]) -> ast.expr:
        """The expression `source`, all of whose names are among the variables."""
        return self._number(ast.parse(source, mode="eval").body, _Scope(variables))

    def _call(self, function: Any, args: Sequence[Value]) -> ast.expr:
        if isinstance(function, FunctionType) and is_library(function.__code__.co_filename):
            try:
                return self._inlined(function, args)
            except (NotInlinable, NeedsReplay):
                pass
        node = ast.Call(known(function), [_built(argument) for argument in args], [])
        return _folded(node, function if function in _PURE else None, node.args)

    def _inlined(self, function: FunctionType, args: Sequence[Value]) -> ast.expr:
        tree = definition(function)
        names = [parameter.arg for parameter in tree.args.args]
        if len(names) != len(args):
            raise NotInlinable
        body = tree.body if isinstance(tree, ast.FunctionDef) else [ast.Return(tree.body)]
        return self._let(list(zip(names, args)), body, _Scope({}, function))

    def _let(
        self, bindings: Sequence[tuple[str, Value]], body: Sequence[ast.stmt], scope: _Scope
    ) -> ast.expr:
        """Evaluate each value once, in order, and then the body."""
        steps: list[ast.expr] = []
        variables = dict(scope.variables)
        for name, value in bindings:
            if isinstance(value, Unbuilt | ast.Constant | ast.Name):
                variables[name] = value
                continue
            variables[name] = load(hidden := self.fresh())
            assignment = ast.NamedExpr(store(hidden), value)
            steps.append(ast.Compare(assignment, [ast.Is()], [load(hidden)]))  # always true
        result = self._body(body, _Scope(variables, scope.function))
        return ast.BoolOp(ast.And(), [*steps, result]) if steps else result

    def _body(self, body: Sequence[ast.stmt], scope: _Scope) -> ast.expr:
        match body:
            case [ast.Return(ast.expr() as value), *_]:
                return self._number(value, scope)
            case [ast.Expr(ast.Constant()), *rest]:
                return self._body(rest, scope)
            case [
                ast.Assign([ast.Name(name)], value)
                | ast.AnnAssign(ast.Name(name), _, ast.expr() as value),
                *rest,
            ]:
                return self._let([(name, self._value(value, scope))], rest, scope)
            case [ast.If(test, then, otherwise), *rest]:
                return _choice(
                    self._number(test, scope),
                    lambda: self._body([*then, *rest], scope),
                    lambda: self._body([*otherwise, *rest], scope),
                )
        raise NotInlinable

    def _number(self, node: ast.expr, scope: _Scope) -> ast.expr:
        return _built(self._value(node, scope))

    def _value(self, node: ast.expr, scope: _Scope) -> Value:
        def number(inner: ast.expr) -> ast.expr:
            return self._number(inner, scope)

        match node:
            case ast.Constant(constant):
                return known(constant)
            case ast.Name(name):
                return scope[name]
            case ast.Attribute(owner, name):
                return _attribute(self._value(owner, scope), name)
            case ast.Call(callee, args, []):
                return self._call_of(callee, [self._value(each, scope) for each in args], scope)
            case ast.IfExp(test, then, otherwise):
                return _choice(number(test), lambda: number(then), lambda: number(otherwise))
            case ast.BoolOp(op, values):
                return _short_circuit(op, list(map(number, values)))
            case ast.UnaryOp(op, operand):
                inner = number(operand)
                return _folded(ast.UnaryOp(op, inner), _OPERATORS.get(type(op)), [inner])
            case ast.BinOp(left, op, right):
                return ast.BinOp(number(left), op, number(right))
            case ast.Compare(left, ops, others):
                return _comparison(number(left), ops, list(map(number, others)))
        raise NotInlinable

    def _call_of(self, callee: ast.expr, args: list[Value], scope: _Scope) -> ast.expr:
        if isinstance(callee, ast.Attribute):
            owner = self._value(callee.value, scope)
            if isinstance(owner, Unbuilt) and callee.attr not in owner.fields:
                return self._call(getattr(owner.kind, callee.attr), [owner, *args])
        function = self._number(callee, scope)
        if isinstance(function, ast.Constant):
            return self._call(function.value, args)
        return ast.Call(function, list(map(_built, args)), [])


def _attribute(owner: Value, name: str) -> ast.expr:
    if isinstance(owner, Unbuilt) and name in owner.fields:
        return owner.fields[name]
    if isinstance(owner, ast.Constant) and isinstance(owner.value, ModuleType):
        return known(getattr(owner.value, name))
    raise NotInlinable


def _folded(
    node: ast.expr, compute: Callable[..., Any] | None, operands: Sequence[ast.expr]
) -> ast.expr:
    """The node's value, if it can be computed now."""
    values = [operand.value for operand in operands if isinstance(operand, ast.Constant)]
    try:
        return known(compute(*values)) if compute and len(values) == len(operands) else node
    except (ArithmeticError, TypeError, ValueError):
        return node  # for the run to raise, if it gets here


def _comparison(left: ast.expr, ops: list[ast.cmpop], others: list[ast.expr]) -> ast.expr:
    match left, ops, others:
        case ast.Call(callee, [ast.Name()]), [ast.Is()], [kind]:
            if _is_known(callee, type) and _is_known(kind, np.ndarray):
                return known(False)
        case _, [first, second], [ast.Name() as middle, right]:  # quicker than the chain
            halves = _comparison(left, [first], [middle]), _comparison(middle, [second], [right])
            return _short_circuit(ast.And(), halves)
    compare = _OPERATORS.get(type(ops[0])) if len(ops) == 1 else None
    return _folded(ast.Compare(left, ops, others), compare, [left, *others])


def _choice(
    test: ast.expr, then: Callable[[], ast.expr], otherwise: Callable[[], ast.expr]
) -> ast.expr:
    if isinstance(test, ast.Constant):
        return then() if test.value else otherwise()
    return ast.IfExp(test, then(), otherwise())


def _short_circuit(op: ast.boolop, values: Sequence[ast.expr]) -> ast.expr:
    """Drop the constants that pass control on, and whatever follows one that does not."""
    kept = []
    for value in values[:-1]:
        if not isinstance(value, ast.Constant):
            kept.append(value)
        elif bool(value.value) == isinstance(op, ast.Or):
            kept.append(value)
            break
    else:
        kept.append(values[-1])
    return ast.BoolOp(op, kept) if len(kept) > 1 else kept[0]
