"""What a model's `yield from`s refer to, as far as its source shows."""

import ast
import inspect
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from types import FunctionType
from typing import Any

from ppl.lang.effects import EFFECTS, SCORES
from ppl.lang.lowering.source import UNKNOWN, NeedsReplay, definition, dotted_name, look_up
from ppl.lang.lowering.syntax import FUNCTIONS, contains, ends_in_return, own_nodes
from ppl.lang.model import body_of

_NAME_POSITION = {"sample": 1, "observe": 2, "record": 0}
_MANY = 2


def _callee(function: FunctionType, node: ast.YieldFrom) -> Any:
    source = node.value
    return look_up(function, dotted_name(source.func)) if isinstance(source, ast.Call) else UNKNOWN


def effect_kind(function: FunctionType, node: ast.YieldFrom) -> str | None:
    callee = _callee(function, node)
    return next((kind for kind, effect in EFFECTS.items() if callee is effect), None)


def sub_model(function: FunctionType, node: ast.YieldFrom) -> FunctionType | None:
    callee = _callee(function, node)
    body = body_of(callee) or callee
    return body if isinstance(body, FunctionType) and inspect.isgeneratorfunction(body) else None


def _body(function: FunctionType) -> list[ast.stmt] | None:
    try:
        node = definition(function)
    except NeedsReplay:
        return None
    return node.body if isinstance(node, ast.FunctionDef) else None


def may_score(
    function: FunctionType,
    node: ast.YieldFrom,
    kinds: Container[str] = SCORES,
    seen: set[object] | None = None,
) -> bool:
    if kind := effect_kind(function, node):
        return kind in kinds
    callee, seen = sub_model(function, node), set() if seen is None else seen
    if callee in seen:
        return False
    seen.add(callee)
    if callee is None or (body := _body(callee)) is None:
        return True
    nodes = (inner for statement in body for inner in own_nodes(statement))
    return any(
        may_score(callee, inner, kinds, seen) for inner in nodes if isinstance(inner, ast.YieldFrom)
    )


def ends_at_a_station(function: FunctionType, node: ast.YieldFrom) -> bool:
    """Whether every run of this sub-model makes its last score at the same place."""
    callee = sub_model(function, node)
    if callee is None or (body := _body(callee)) is None:
        return False
    for index, statement in reversed(list(enumerate(body))):
        inside = [inner for inner in own_nodes(statement) if isinstance(inner, ast.YieldFrom)]
        if any(may_score(callee, inner) for inner in inside):
            plain = isinstance(statement, ast.Expr) and statement.value is inside[0]
            leaves_early = any(contains(earlier, ast.Return) for earlier in body[:index])
            return plain and effect_kind(callee, inside[0]) in SCORES and not leaves_early
    return False


def repeating_names(function: object) -> set[str]:
    """The literal site names that one run may visit twice, whatever the data."""
    if not isinstance(function, FunctionType):
        return set()
    counter = _Visits()
    # A second round lets recursive calls see the first round's counts.
    for _ in range(_MANY):
        counter.fresh.clear()
        visits = counter.of_function(function)
    return {name for name, count in visits.items() if count >= _MANY}


class _Visits:
    """An upper bound on the visits to each name, counted up to two."""

    def __init__(self) -> None:
        self.known: dict[FunctionType, Counter[str]] = {}
        self.fresh: set[FunctionType] = set()

    def of_function(self, function: FunctionType) -> Counter[str]:
        if function not in self.fresh:
            self.fresh.add(function)
            self.known[function] = self._of_body(function, _body(function) or [])
        return self.known.get(function, Counter())

    def _of_body(self, function: FunctionType, body: Sequence[ast.AST]) -> Counter[str]:
        total: Counter[str] = Counter()
        for node in reversed(body):
            if isinstance(node, ast.If):
                ways = [
                    self._of_body(function, way) + (Counter() if ends_in_return(way) else total)
                    for way in (node.body, node.orelse)
                ]
                total = self._of_node(function, node.test) + _most(ways)
            else:
                total += self._of_node(function, node)
        return total

    def _of_node(self, function: FunctionType, node: ast.AST) -> Counter[str]:
        match node:
            case ast.Match(subject, cases):
                ways = (self._of_body(function, case.body) for case in cases)
                return self._of_node(function, subject) + _most(ways)
            case ast.IfExp(test, first, second):
                ways = (self._of_node(function, way) for way in (first, second))
                return self._of_node(function, test) + _most(ways)
            case ast.For(_, once, body, orelse):
                each = self._of_body(function, body)
                return self._of_body(function, [once, *orelse]) + each + each
            case ast.While(test, body, orelse):
                each = self._of_body(function, [test, *body])
                return self._of_body(function, orelse) + each + each
            case _ if isinstance(node, FUNCTIONS):
                return Counter()
        total = self._of_body(function, list(ast.iter_child_nodes(node)))
        if isinstance(node, ast.YieldFrom):
            if callee := sub_model(function, node):
                total += self.of_function(callee)
            total.update(_literal_names(effect_kind(function, node), node.value))
        return total


def _literal_names(kind: str | None, node: ast.expr) -> list[str]:
    if kind not in _NAME_POSITION or not isinstance(node, ast.Call):
        return []
    given = [
        *node.args[_NAME_POSITION[kind] :][:1],
        *(k.value for k in node.keywords if k.arg == "name"),
    ]
    return [n.value for n in given if isinstance(n, ast.Constant) and isinstance(n.value, str)]


def _most(ways: Iterable[Counter[str]]) -> Counter[str]:
    most: Counter[str] = Counter()
    for way in ways:
        most |= way
    return most
