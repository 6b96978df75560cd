"""Hold an array that a loop fills in order as a history, so that no pause has to copy it.

    xs = np.zeros(n)                       blank, entries = np.zeros(n), []
    for t in range(n):                     for t in range(n):
        xs[t] = f(xs[t - 1])       ->          entries.append(f(entries[-1]))
    return xs                              xs = blank, with the entries written in

That is done only where the source shows that each store goes to the next place, and that each load
is a fixed distance behind it.
"""

import ast
import copy
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ppl.lang.effects import sample
from ppl.lang.lowering.scopes import read, written
from ppl.lang.lowering.syntax import COMPREHENSIONS, FUNCTIONS, at, jumps_out, suspends, template

_MAKERS = ("empty", "zeros", "ones", "full")
_START = "BLANK = MADE\nENTRIES = []"
# numpy itself converts the value and checks the index, so that its rules and errors hold.
_STORE = """
HELD = VALUE
BLANK[INDEX]
CELL = np.array(BLANK[:1])
CELL[0] = HELD
ENTRIES.append(np.array(CELL)[0])
"""
_FILL = """
ARRAY = np.array(BLANK)
if len(ENTRIES) > 0:
    ARRAY[: len(ENTRIES)] = ENTRIES
"""


class _OutOfOrder(Exception):
    pass


class _Counter(NamedTuple):
    """The loop's variable, and the least and most that it can be. Outside the loop, it is 0."""

    name: str | None
    low: float
    high: float

    def offset(self, index: ast.expr) -> int:
        """How far the index is beyond the counter."""
        match index:
            case ast.Name(self.name):
                return 0
            case ast.BinOp(ast.Name(self.name), ast.Add() | ast.Sub() as op, step) if _is_int(step):
                return _number(step) if isinstance(op, ast.Add) else -_number(step)
            case _ if _is_int(index) and self.low == self.high:
                return _number(index) - int(self.low)
        raise _OutOfOrder

    def given(self, test: ast.expr, holds: bool) -> "_Counter":
        """In the branch where the test has this outcome."""
        match test:
            case ast.UnaryOp(ast.Not(), inner):
                return self.given(inner, not holds)
            case ast.Name(self.name) if self.low >= 0:
                return self._beyond(0, holds)
            case ast.Compare(ast.Name(self.name), [op], [limit]) if _is_int(limit):
                edge = _number(limit) - isinstance(op, ast.GtE | ast.Lt)
                at_start = isinstance(op, ast.Eq | ast.NotEq) and edge == self.low
                if at_start or isinstance(op, ast.Gt | ast.GtE | ast.Lt | ast.LtE):
                    return self._beyond(edge, holds == isinstance(op, ast.Gt | ast.GtE | ast.NotEq))
        return self

    def _beyond(self, edge: int, holds: bool) -> "_Counter":
        if holds:
            return self._replace(low=max(self.low, edge + 1))
        return self._replace(high=min(self.high, edge))


def _is_int(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) is int


def _number(node: Any) -> int:
    return int(node.value)


def _mentions(node: ast.AST, name: str) -> int:
    return sum(isinstance(inner, ast.Name) and inner.id == name for inner in ast.walk(node))


def _without_offset(size: ast.expr) -> ast.expr:
    return size.left if isinstance(size, ast.BinOp) and _is_int(size.right) else size


def _is_flat(made: Any, loop: ast.For) -> bool:
    """Whether the shape is one number: a length, or what the loop counts up to."""
    match list(map(_without_offset, made.args[:1])), loop.iter:
        case [ast.Constant() | ast.Call(ast.Name("len"))], _:
            return True
        case [ast.Name(size)], ast.Call(ast.Name("range"), [*_, stop]):
            return ast.unparse(_without_offset(stop)) == size
    return False


def as_histories(
    body: list[ast.stmt],
    fresh: Callable[[], str],
    means: Callable[[str, object], bool],
    shared: set[str],
) -> list[ast.stmt]:
    """`means(name, value)` says whether a name is an outer one, with that value.

    Other code may see or set the `shared` variables.
    """
    for statement in list(body):
        match statement:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(ast.Name("np"), maker))):
                if (
                    maker in _MAKERS
                    and name not in shared
                    and means("np", np)
                    and means("len", len)
                ):
                    with suppress(_OutOfOrder):
                        body = _Series(name, fresh, means, shared).rewritten(
                            body, body.index(statement)
                        )
    return body


class _Series:
    def __init__(
        self,
        name: str,
        fresh: Callable[[], str],
        means: Callable[[str, object], bool],
        shared: set[str],
    ) -> None:
        self._name, self._means, self._shared = name, means, shared
        self._names = {"ARRAY": name} | {
            hole: fresh() for hole in ("BLANK", "ENTRIES", "HELD", "CELL")
        }
        self._filled = 0
        """How far the next place is beyond the counter."""

    def rewritten(self, body: list[ast.stmt], made: int) -> list[ast.stmt]:
        filling = (
            i for i, s in enumerate(body) if isinstance(s, ast.For) and _mentions(s, self._name)
        )
        end = next(filling, -1)
        start, loop = body[made], body[end]
        earlier = any(_mentions(node, self._name) for node in body[:made])
        assert isinstance(start, ast.Assign)
        if end < made or earlier or _mentions(start, self._name) > 1 or not suspends(loop):
            raise _OutOfOrder
        assert isinstance(loop, ast.For)
        if not _is_flat(start.value, loop):
            self._check_no_row_is_kept(body[: end + 1], body[end + 1 :])
        first = self._block(body[made + 1 : end], _Counter(None, 0, 0))
        counter, rewritten = self._counter(loop), copy.copy(loop)
        rewritten.iter = self._loading(loop.iter, _Counter(None, 0, 0))
        self._filled = ahead = self._filled - int(counter.low)
        rewritten.body = self._block(loop.body, counter)
        if self._filled != ahead + 1:
            raise _OutOfOrder
        blank: Any = copy.deepcopy(start.value)
        if blank.func.attr == "empty":  # or no two runs would be seen to have the same future
            blank.func.attr = "zeros"
        return [
            *body[:made],
            *self._written(start, _START, MADE=blank),
            *first,
            rewritten,
            *self._written(start, _FILL),
            *body[end + 1 :],
        ]

    def _check_no_row_is_kept(self, before: Sequence[ast.stmt], after: Sequence[ast.stmt]) -> None:
        """A row that the loop kept would be no view of the finished array."""
        holders = set().union(*(written(node) for node in before if not self._only_draws(node)))
        if any(read(node) & (holders - {self._name}) for node in after):
            raise _OutOfOrder

    def _only_draws(self, node: ast.stmt) -> bool:
        match node:
            case ast.Assign([ast.Name()], ast.YieldFrom(ast.Call(ast.Name("sample")))):
                return self._means("sample", sample) and not _mentions(node, self._name)
        return False

    def _counter(self, loop: ast.For) -> _Counter:
        first: list[ast.expr]
        match loop.target, loop.iter:
            case ast.Name(name), ast.Call(ast.Name("range"), [*first, _], []):
                counts = self._means("range", range)
            case ast.Tuple([ast.Name(name), _]), ast.Call(
                ast.Name("enumerate"), [_, *first], named
            ):
                first += [keyword.value for keyword in named if keyword.arg == "start"]
                counts = self._means("enumerate", enumerate) and len(named) <= len(first)
            case _:
                raise _OutOfOrder
        outside = [loop.target, *loop.orelse]
        if (
            not (counts and len(first) <= 1 and all(map(_is_int, first)))
            or any(isinstance(argument, ast.Starred) for argument in loop.iter.args)
            or any(_mentions(node, self._name) for node in outside)
            or _mentions(loop.target, name) > 1
            or name in self._shared
            or any(name in written(node) or jumps_out(node, ast.Continue) for node in loop.body)
        ):
            raise _OutOfOrder
        return _Counter(name, _number(first[0]) if first else 0, math.inf)

    def _block(self, body: Sequence[ast.stmt], counter: _Counter) -> list[ast.stmt]:
        return [new for statement in body for new in self._statement(statement, counter)]

    def _statement(self, node: ast.stmt, counter: _Counter) -> list[ast.stmt]:
        match node:
            case _ if not _mentions(node, self._name):
                return [node]
            case ast.Assign([ast.Subscript(ast.Name(self._name), key)], value):
                index, *rest = key.elts if isinstance(key, ast.Tuple) and key.elts else [key]
                value, whole = (
                    self._loading(value, counter),
                    list(map(ast.unparse, rest)) in ([], [":"]),
                )
                if not whole or counter.offset(index) != self._filled:
                    raise _OutOfOrder
                self._filled += 1
                return self._written(node, _STORE, VALUE=value, INDEX=key)
            case ast.If(test, then, otherwise):
                before, branches, ends = self._filled, [], set()
                loading = self._loading(test, counter)
                for holds, branch in ((True, then), (False, otherwise)):
                    self._filled = before
                    branches.append(self._block(branch, counter.given(test, holds)))
                    ends.add(self._filled)
                if len(ends) > 1:
                    raise _OutOfOrder
                return [ast.copy_location(ast.If(loading, *branches), node)]
        return [self._loading(node, counter)]

    def _loading(self, node: Any, counter: _Counter) -> Any:
        """A copy that reads the entries in place of the array."""
        if not _mentions(node, self._name):
            return node
        match node:
            case ast.Subscript(ast.Name(self._name), key, ast.Load()):
                return self._entry(node, key, counter)
            case ast.Call(ast.Name("len"), [ast.Name(self._name)], []):
                return self._expression(node, "len(BLANK)")
            case ast.IfExp(test, then, otherwise):
                parts = (
                    (test, counter),
                    (then, counter.given(test, True)),
                    (otherwise, counter.given(test, False)),
                )
                return ast.copy_location(ast.IfExp(*(self._loading(*part) for part in parts)), node)
            case ast.Name() | ast.Subscript(_, _, ast.Store() | ast.Del()):
                raise _OutOfOrder
            case _ if isinstance(node, (*FUNCTIONS, *COMPREHENSIONS)):
                raise _OutOfOrder
        twin = copy.copy(node)
        for field, part in ast.iter_fields(node):
            if isinstance(part, list):
                setattr(twin, field, [item and self._loading(item, counter) for item in part])
            elif isinstance(part, ast.AST):
                setattr(twin, field, self._loading(part, counter))
        return twin

    def _entry(self, node: ast.Subscript, key: ast.expr, counter: _Counter) -> ast.expr:
        index, *rest = key.elts if isinstance(key, ast.Tuple) and key.elts else [key]
        back = self._filled - (offset := counter.offset(index))
        may_wrap = counter.low + offset < 0
        # An index that is an array would put its axis elsewhere in the entry than in the array.
        plain = all(_is_int(part) or isinstance(part, ast.Slice) for part in rest) or len(rest) == 1
        if back < 1 or (may_wrap and back > 1) or not plain or _mentions(key, self._name):
            raise _OutOfOrder
        text = f"ENTRIES[-{back}]" + " if len(ENTRIES) > 0 else BLANK[INDEX]" * may_wrap
        entry = self._expression(node, text, INDEX=index)
        inner = rest[0] if len(rest) == 1 else ast.Tuple(rest, ast.Load())
        return at(node, ast.Subscript(entry, inner, ast.Load())) if rest else entry

    def _written(self, place: ast.AST, text: str, **parts: ast.expr) -> list[ast.stmt]:
        return [at(place, statement) for statement in template(text, **self._names, **parts)]

    def _expression(self, place: ast.AST, text: str, **parts: ast.expr) -> ast.expr:
        statement: Any = self._written(place, text, **parts)[0]
        expression: ast.expr = statement.value
        return expression
