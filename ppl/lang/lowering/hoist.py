"""Give each `yield from` a statement of its own, keeping Python's order of evaluation.

Afterwards one appears only as `name = yield from e`, where `e` holds no other.
"""

import ast
import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ppl.lang.lowering.syntax import COMPREHENSIONS, assign, at, load, store, suspends


class Unhoistable(Exception):
    def __init__(self, node: ast.AST, where: str) -> None:
        self.node, self.where = node, where


class Hoister:
    def __init__(self, fresh: Callable[[], str], is_fixed: Callable[[ast.expr], bool]) -> None:
        self.fresh = fresh
        self.is_fixed = is_fixed  # whether the value is the same after any suspension
        self.output: list[ast.stmt] = []

    @contextmanager
    def _into(self, output: list[ast.stmt]) -> Iterator[None]:
        outer, self.output = self.output, output
        yield
        self.output = outer

    def body(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        with self._into(result):
            for statement in statements:
                self._statement(statement)
        return result

    def _emit(self, place: ast.AST, statement: ast.stmt) -> None:
        self.output.append(at(place, statement))

    def _statement(self, node: ast.stmt) -> None:
        if not suspends(node):
            return self.output.append(node)
        match node:
            case ast.Expr(value):
                if not isinstance(value := self._value(value), ast.Name):
                    self._emit(node, ast.Expr(value))
            case ast.Assign([ast.Name(name)], ast.YieldFrom() as value):
                self._suspend(name, value)
            case ast.Assign([ast.Name() as target], value):
                self._emit(node, ast.Assign([target], self._value(value)))
            case ast.Assign(targets, value):
                kept = self._kept(self._value(value))
                for target in targets:
                    if isinstance(target, ast.Tuple | ast.List) and suspends(target):
                        raise Unhoistable(target, "the targets of an unpacking")
                    self._emit(node, ast.Assign([self._value(target)], kept))
            case ast.AugAssign():
                self._augmented(node)
            case ast.Return() | ast.Raise():
                self._operands([(node, field) for field in node._fields])
                self.output.append(node)
            case ast.Assert(test, message):
                failure = ast.Assert(ast.Constant(False), message)
                if message and suspends(message):
                    raise Unhoistable(message, "the message of an assertion")
                self._emit(node, ast.If(ast.UnaryOp(ast.Not(), self._value(test)), [failure], []))
            case ast.If(test, body, orelse):
                self._emit(node, ast.If(self._value(test), self.body(body), self.body(orelse)))
            case ast.For(target, items, body, orelse) if not suspends(target):
                loop = ast.For(target, self._value(items), self.body(body), self.body(orelse))
                self._emit(node, loop)
            case ast.While():
                self._while(node)
            case ast.Match(subject, cases) if not any(c.guard and suspends(c.guard) for c in cases):
                node.subject = self._value(subject)
                for case in cases:
                    case.body = self.body(case.body)
                self.output.append(node)
            case _:
                keyword = type(node).__name__.lower().removesuffix("star")
                raise Unhoistable(node, f"this `{keyword}` statement")
        return None

    def _while(self, node: ast.While) -> None:
        body, orelse = self.body(node.body), self.body(node.orelse)
        if not suspends(node.test):
            return self._emit(node, ast.While(node.test, body, orelse))
        holds = self.fresh()
        truth = ast.IfExp(node.test, ast.Constant(True), ast.Constant(False))
        test = self.body([at(node, assign(holds, truth))])
        leave = ast.If(ast.UnaryOp(ast.Not(), load(holds)), [ast.Break()], [])
        self._emit(node, ast.While(ast.Constant(True), [*test, leave, *body], []))
        if orelse:
            self._emit(node, ast.If(ast.UnaryOp(ast.Not(), load(holds)), orelse, []))
        return None

    def _augmented(self, node: ast.AugAssign) -> None:
        """Python reads the target before it evaluates the right side."""
        target = node.target
        if self.is_fixed(target):
            return self._emit(node, ast.AugAssign(target, node.op, self._value(node.value)))
        if not isinstance(target, ast.Name):
            target.value = self._kept(self._value(target.value))
        if isinstance(target, ast.Subscript):
            target.slice = self._kept(self._value(target.slice))
        reading = copy.copy(target)
        reading.ctx = ast.Load()
        total = self.fresh()
        self._emit(node, assign(total, reading))
        self._emit(node, ast.AugAssign(store(total), node.op, self._value(node.value)))
        return self._emit(node, ast.Assign([target], load(total)))

    def _suspend(self, name: str, node: ast.YieldFrom) -> None:
        node.value = self._value(node.value)
        self._emit(node, assign(name, node))

    def _kept(self, node: ast.expr) -> ast.expr:
        """Evaluate now what would otherwise be evaluated after a later suspension."""
        if isinstance(node, ast.Starred):
            node.value = self._kept(
                at(node, ast.Tuple([ast.Starred(node.value, ast.Load())], ast.Load()))
            )
            return node
        if isinstance(node, ast.FormattedValue):
            text = self._kept(at(node, ast.JoinedStr([node])))
            return at(node, ast.FormattedValue(text, -1, None))
        if isinstance(node, ast.Constant) or self.is_fixed(node):
            return node
        name = self.fresh()
        self._emit(node, assign(name, node))
        return at(node, load(name))

    def _operands(self, slots: Sequence[tuple[object, str | int]]) -> None:
        """Hoist from the operands held at these attributes or indexes, in this order."""
        operands = [o[int(k)] if isinstance(o, list) else getattr(o, str(k)) for o, k in slots]
        last = max((i for i, node in enumerate(operands) if node and suspends(node)), default=-1)
        for index, ((owner, key), operand) in enumerate(zip(slots, operands[: last + 1])):
            if operand is None:
                continue
            operand = self._value(operand)
            if index < last:
                if isinstance(owner, ast.keyword) and owner.arg is None:
                    operand = at(operand, ast.Dict([None], [operand]))
                operand = self._kept(operand)
            if isinstance(owner, list):
                owner[int(key)] = operand
            else:
                setattr(owner, str(key), operand)

    def _branch(self, place: ast.AST, result: str, value: ast.expr) -> list[ast.stmt]:
        return self.body([at(place, assign(result, value))])

    def _value(self, node: ast.expr) -> ast.expr:
        """An expression with no suspension, to evaluate after the statements emitted here."""
        if not suspends(node):
            return node
        result = self.fresh()
        match node:
            case ast.YieldFrom():
                self._suspend(result, node)
            case ast.Yield(value):
                # Whatever it yields is no effect, so the machine reports it if it is reached.
                return self._value(
                    at(node, ast.YieldFrom(ast.List([value or ast.Constant(None)], ast.Load())))
                )
            case ast.IfExp(test, body, orelse):
                test = self._value(test)
                branches = self._branch(node, result, body), self._branch(node, result, orelse)
                self._emit(node, ast.If(test, *branches))
            case ast.BoolOp(op, [first, *others]):
                self._emit(node, assign(result, self._value(first)))
                rest = ast.BoolOp(op, others) if len(others) > 1 else others[0]
                go_on = (
                    load(result)
                    if isinstance(op, ast.And)
                    else ast.UnaryOp(ast.Not(), load(result))
                )
                self._emit(node, ast.If(go_on, self._branch(node, result, rest), []))
            case ast.Compare(left, [op, *ops], [middle, *rest]) if any(map(suspends, rest)):
                left = self._kept(self._value(left))
                middle = self._kept(self._value(middle))
                halves: list[ast.expr] = [
                    ast.Compare(left, [op], [middle]),
                    ast.Compare(middle, ops, rest),
                ]
                return self._value(at(node, ast.BoolOp(ast.And(), halves)))
            case ast.Call(ast.Attribute(owner, "append"), [_], []) if self.is_fixed(owner):
                self._operands([(node.args, 0)])  # in this form, the list can be a history
                return node
            case ast.Lambda():
                raise Unhoistable(node, "the defaults of a lambda")
            case _:
                self._operands(_slots(node))
                return node
        return at(node, load(result))


def _slots(node: ast.expr) -> list[tuple[object, str | int]]:
    """Where a node holds its operands, in the order that Python evaluates them."""
    if isinstance(node, COMPREHENSIONS):
        return [(node.generators[0], "iter")]
    if isinstance(node, ast.NamedExpr):
        return [(node, "value")]
    if isinstance(node, ast.Dict):
        if None in node.keys:
            raise Unhoistable(node, "a dict display with `**`")
        return [(part, i) for i in range(len(node.keys)) for part in (node.keys, node.values)]
    slots: list[tuple[object, str | int]] = []
    for field, child in ast.iter_fields(node):
        if isinstance(child, ast.expr):
            slots.append((node, field))
        elif isinstance(child, list):
            for index, item in enumerate(child):
                if isinstance(item, ast.expr | ast.keyword):
                    slots.append(
                        (item, "value") if isinstance(item, ast.keyword) else (child, index)
                    )
    return slots
