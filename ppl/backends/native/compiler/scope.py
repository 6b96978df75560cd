"""The variables of one inlined call, and the statements that set them."""

import ast
import functools
import importlib
import operator
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FunctionType

import attrs

from ppl.backends.native.compiler import arrays, attributes, calls, histories, operators, sequences
from ppl.backends.native.compiler.emitter import Cell, Emitter, Unreachable
from ppl.backends.native.compiler.expressions import evaluate
from ppl.backends.native.compiler.plans import Plan
from ppl.backends.native.compiler.values import (
    NONE,
    UNBOUND,
    Const,
    History,
    Struct,
    Token,
    Union,
    Unsupported,
    Value,
    constant,
    within,
)
from ppl.errors import Line, is_library
from ppl.lang.effects import forgotten
from ppl.lang.lowering.source import UNKNOWN, Definition, look_up
from ppl.lang.lowering.syntax import is_hidden
from ppl.lang.model import Model

_INSTEAD = {
    ast.Try: "Test with `if` instead",
    ast.With: "Move it outside the model",
    ast.Match: "Match on literals, or use `if`",
}


@attrs.frozen
class Closure(Token):
    """A function defined in the call with this key, whose variables it can see."""

    tree: Definition
    owner: int


class Scope:
    def __init__(
        self, e: Emitter, function: FunctionType, plan: Plan, key: int, outer: "Scope | None"
    ) -> None:
        self.e, self.function, self.plan, self.key, self.outer = e, function, plan, key, outer
        self.file = function.__code__.co_filename
        self.is_users = not is_library(self.file)
        self.cells = {name: Cell(e, (key, name)) for name in plan.lowered.variables}
        self.pending: dict[str, Value] = {}
        """What the open block has assigned. Only what is live at its end reaches the cells."""
        self.fixed: dict[str, Value] = {}
        self._loop_variables: list[dict[str, Value]] = []

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """If an exception passes through, the line is left for whoever reports it."""
        e = self.e
        outer, e.node = (e.node, e.line), node
        if self.is_users:
            e.line = Line(self.file, getattr(node, "lineno", e.line.number))
        try:
            yield
        finally:
            e.node = outer[0]
        e.line = outer[1]

    def _raw(self, name: str) -> Value:
        for variables in (*reversed(self._loop_variables), self.pending, self.fixed):
            if name in variables:
                return variables[name]
        if name in self.cells:
            return self.cells[name].get()
        if self.outer:
            return self.outer._raw(name)
        function = self.function
        if look_up(function, (name,)) is UNKNOWN:
            raise Unsupported(
                f"the name {name} is not defined. Define it before running the model."
            )
        if not self.is_users:
            return constant(look_up(function, (name,)))
        return self.e.input((function, name), lambda: look_up(function, (name,)))

    def get(self, name: str) -> Value:
        value = self._raw(name)
        if value == UNBOUND:
            self.e.fail(_unbound, Const(name))
        if not (isinstance(value, Union) and UNBOUND in value.options):
            return value
        tag, missing = self.e.number(value.parts[0]), value.options.index(UNBOUND)
        self.e.check(tag.equals(missing), _unbound, Const(name))
        rest = tuple(option for option in value.options if option != UNBOUND)
        return rest[0] if len(rest) == 1 else Union((tag - (tag > missing).to("int"), *rest))

    def peek(self, node: ast.expr) -> Value | None:
        """A variable or a field of one, if it can be read without any check."""
        if isinstance(node, ast.Name):
            with suppress(Unreachable):
                return self._raw(node.id)
        owner = self.peek(node.value) if isinstance(node, ast.Attribute) else None
        if (
            isinstance(node, ast.Attribute)
            and isinstance(owner, Struct)
            and owner.cls is not dict
            and node.attr in owner.keys
        ):
            return owner.field(node.attr)
        return None

    def set(self, name: str, value: Value, in_expression: bool = False) -> None:
        for part in within(value):
            if (
                isinstance(part, History)
                and name not in self.plan.histories
                and not is_hidden(name)
            ):
                self.e.aliases.copied([part.site])
            if isinstance(part, Struct) and part.cls is dict and not is_hidden(name):
                self.e.aliases.copied(part.sites - {self._site(name)})
            unread = not is_hidden(name) and name not in self.plan.read
            if unread and isinstance(part, Struct) and part.cls is Model:
                raise Unsupported(forgotten("this model").problem)
        if not is_hidden(name):
            sequences.check_reusable(value)
        if name not in self.cells:
            if self.outer is None:
                raise Unsupported(
                    f"this assigns the outer variable {name}, which all runs share. Make it local."
                )
            self.outer.set(name, value, True)
        elif in_expression or name in self.plan.lowered.captured:
            # The assignment may be skipped, or seen by a closure, so it cannot wait.
            if name in self.pending:
                raise Unsupported(f"{name} is assigned both here and just before. Use two names.")
            self.cells[name].set(value)
        else:
            self.pending[name] = value

    def _site(self, name: str) -> int:
        return self.e.facts.number((self.key, name))

    def _assign_item(self, owner: ast.expr, container: Value, key: Value, value: Value) -> None:
        if isinstance(owner, ast.Name) and owner.id in self.plan.tables:
            self.e.aliases.changed([self._site(owner.id)])
            with_item = functools.partial(sequences.with_entry, value)
            self.set(owner.id, self.e.split(with_item, container, key))
        else:
            sequences.assign_item(self.e, container, key, value)

    def closure(self, node: Definition) -> Value:
        if self._loop_variables:
            raise Unsupported(
                "a function made in a comprehension is not compiled. Define it outside."
            )
        return Const(Closure(node, self.key))

    @contextmanager
    def comprehension(self, target: ast.expr, item: Value) -> Iterator[None]:
        variables: dict[str, Value] = {}
        self._loop_variables.append(variables)
        try:
            self.assign(target, item, variables)
            yield
        finally:
            self._loop_variables.pop()

    def assign(self, target: ast.expr, value: Value, into: dict[str, Value] | None = None) -> None:
        e = self.e
        match target:
            case ast.Name(name) if into is not None:
                into[name] = value
            case ast.Name(name):
                self.set(name, value, name in self.plan.walruses)
            case ast.Tuple(targets) | ast.List(targets):
                starred = [i for i, part in enumerate(targets) if isinstance(part, ast.Starred)]
                items = sequences.items_of(e, value, None if starred else len(targets))
                for first in starred:
                    last = len(items) - (len(targets) - first - 1)
                    e.check(e.code.literal(last < first), None)
                    items[first:last] = [sequences.display(e, items[first:last])]
                for part, item in zip(targets, items):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, item, into)
            case ast.Subscript(owner, key):
                self._assign_item(owner, evaluate(e, self, owner), evaluate(e, self, key), value)
            case ast.Attribute(owner, name):
                attributes.assign(e, evaluate(e, self, owner), name, value)

    def run(self, node: ast.stmt) -> None:
        with self.at(node):
            self._run(node)

    def _run(self, node: ast.stmt) -> None:
        e = self.e
        match node:
            case ast.Assign([ast.Name(name)], source) if name in self.plan.histories:
                items = evaluate(e, self, source)
                empty = histories.start(e, self._site(name))
                self.set(
                    name, sequences.fold(e, items, empty, functools.partial(histories.append, e))
                )
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [item])) if (
                name in self.plan.histories
            ):
                value = evaluate(e, self, item)
                self.set(name, histories.append(e, self.get(name), value))
            case ast.Assign([ast.Name(name)], source) if name in self.plan.tables:
                table = evaluate(e, self, source)
                assert isinstance(table, Struct)
                e.aliases.made(self._site(name))
                self.set(name, attrs.evolve(table, sites=frozenset({self._site(name)})))
            case ast.Assign(targets, source):
                value = evaluate(e, self, source)
                for target in targets:
                    self.assign(target, value)
            case ast.AugAssign():
                self._update(node)
            case ast.Expr(source):
                calls.check_discarded(evaluate(e, self, source))
            case ast.Assert(test, message):
                failed = ~operators.truth(e, evaluate(e, self, test))
                e.branch(
                    failed,
                    lambda: self.raise_(Const(AssertionError), [message] if message else []),
                    lambda: NONE,
                )
            case ast.FunctionDef(name, decorator_list=decorators):
                function = self.closure(node)
                for decorator in reversed(decorators):
                    function = calls.call(e, evaluate(e, self, decorator), [function])
                self.set(name, function)
            case ast.Delete(targets) if all(isinstance(target, ast.Name) for target in targets):
                for variable in targets:
                    self.get(ast.unparse(variable))
                    self.set(ast.unparse(variable), UNBOUND)
            case ast.Import(names):
                for alias in names:
                    importlib.import_module(alias.name)
                    name = alias.name if alias.asname else alias.name.partition(".")[0]
                    self.set(alias.asname or name, Const(sys.modules[name]))
            case ast.ImportFrom(module, names, level):
                wanted = [alias.name for alias in names]
                found = Const(
                    __import__(module or "", self.function.__globals__, {}, wanted, level)
                )
                for alias in names:
                    self.set(alias.asname or alias.name, attributes.get(e, found, alias.name))
            case ast.Pass():
                pass
            case _:
                instead = _INSTEAD.get(type(node), "Build a new value instead")
                raise Unsupported(
                    f"this `{type(node).__name__.lower()}` statement is not compiled. {instead}."
                )

    def _update(self, node: ast.AugAssign) -> None:
        e, target = self.e, node.target
        if isinstance(target, ast.Name):
            old = self.get(target.id)
        elif isinstance(target, ast.Subscript):
            owner, key = evaluate(e, self, target.value), evaluate(e, self, target.slice)
            old = sequences.subscript(e, owner, key)
        else:
            old = attributes.get(e, evaluate(e, self, target.value), target.attr)
        change = evaluate(e, self, node.value)

        def updated(value: Value) -> Value:
            if sequences.is_list(value) and getattr(value, "cls", list) is list:
                raise Unsupported("`+=` on a list is not compiled. Use append().")
            new = operators.binary(e, operators.OPERATORS[type(node.op)], value, change)
            if not arrays.is_ndarray(value):
                return new
            if getattr(new, "kind", None) != getattr(value, "kind", None):
                e.fail(
                    getattr(
                        operator, "i" + operators.OPERATORS[type(node.op)].__name__.rstrip("_")
                    ),
                    value,
                    change,
                )
            sequences.assign_item(e, value, Struct((), tuple), new)
            return value

        new = e.split(updated, old)
        if isinstance(target, ast.Subscript):
            self._assign_item(target.value, owner, key, new)
        else:
            self.assign(target, new)

    def raise_(self, exception: Value, nodes: list[ast.expr]) -> Value:
        if not self.is_users:
            self.e.fail(None)
        try:
            args = [evaluate(self.e, self, node) for node in nodes]
        except Unsupported:
            args = []  # the exception matters more than its message
        self.e.fail(_raise, exception, *args)


def _unbound(name: str) -> None:
    raise UnboundLocalError(
        f"cannot access local variable {name!r} where it is not associated with a value"
    )


def _raise(exception: type[BaseException], *args: object) -> None:
    raise exception(*args)
