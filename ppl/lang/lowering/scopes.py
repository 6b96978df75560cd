"""Which variables a piece of syntax reads, writes and captures."""

import ast
from collections.abc import Callable, Iterable, Sequence

from ppl.lang.lowering.syntax import COMPREHENSIONS, FUNCTIONS, own_nodes, parameters

# These finish with a generator expression or a key function before they return.
_CONSUMERS = (sum, any, all, min, max, list, tuple, set, frozenset, dict, sorted)


def written(node: ast.AST) -> set[str]:
    """Every name that the node may bind or delete in its own scope."""
    names: set[str] = set()
    private = {
        id(inner)
        for part in own_nodes(node)
        if isinstance(part, ast.comprehension)
        for inner in ast.walk(part.target)
    }
    for part in own_nodes(node):
        match part:
            case ast.Name(name, ast.Store() | ast.Del()) if id(part) not in private:
                names.add(name)
            case ast.alias(module, alias):
                names.add(alias or module.partition(".")[0])
            case (
                ast.FunctionDef(str(name))
                | ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(str(name))
                | ast.MatchMapping(rest=str(name))
            ):
                names.add(name)
    return names


def unbinds(node: ast.AST) -> set[str]:
    """The names that the node may leave without a value."""
    return {
        name
        for part in own_nodes(node)
        if isinstance(part, ast.Delete | ast.ExceptHandler)
        for name in written(part)
    }


def read(node: ast.AST) -> set[str]:
    """Every outer name whose value the node may need, nested scopes included."""
    match node:
        case ast.Name(name, ast.Load() | ast.Del()):
            return {name}
        case ast.AugAssign(ast.Name(name), _, value):
            return {name} | read(value)
        case ast.Nonlocal(names):
            return set(names)
    inner = _union(map(read, ast.iter_child_nodes(node)))
    if isinstance(node, COMPREHENSIONS):
        targets = _union(written(generator.target) for generator in node.generators)
        return (inner - targets) | read(node.generators[0].iter)
    if isinstance(node, FUNCTIONS):
        body: Sequence[ast.AST] = node.body if isinstance(node.body, list) else [node.body]
        parts = [part for statement in body for part in own_nodes(statement)]
        declared = _union(set(part.names) for part in parts if isinstance(part, ast.Nonlocal))
        local = (_union(map(written, body)) - declared) | set(parameters(node.args))
        outside = [node.args, *getattr(node, "decorator_list", [])]
        return (inner - local) | _union(map(read, outside))
    return inner


def effect_on_variables(statements: Sequence[ast.stmt]) -> tuple[set[str], set[str]]:
    """The names that the statements may read before writing, and those that they surely write."""
    needs: set[str] = set()
    gives: set[str] = set()
    for statement in statements:
        reads, writes = _effect(statement)
        needs |= reads - gives
        gives |= writes
    return needs, gives


def _effect(node: ast.stmt) -> tuple[set[str], set[str]]:
    if isinstance(node, ast.If | ast.For | ast.While):
        needs, gives = effect_on_variables(node.body)
        other_needs, other_gives = effect_on_variables(node.orelse)
        if isinstance(node, ast.For):
            body_needs = needs - written(node.target)
            return read(node.iter) | read(node.target) | body_needs | other_needs, set()
        both = gives & other_gives if isinstance(node, ast.If) else set()
        return read(node.test) | needs | other_needs, both
    if isinstance(node, ast.Assign):
        targets = (t for t in node.targets if isinstance(t, ast.Name | ast.Tuple | ast.List))
        return read(node), _union(map(written, targets))
    if isinstance(node, ast.FunctionDef):
        return read(node), {node.name}
    return read(node), written(node) if isinstance(node, ast.Import | ast.ImportFrom) else set()


def captured(body: Sequence[ast.stmt], callee: Callable[[ast.Call], object]) -> set[str]:
    """The names that a nested function or generator may use after the statement that made it."""
    nodes = [node for statement in body for node in own_nodes(statement)]
    consumed = {
        id(argument)
        for node in nodes
        if isinstance(node, ast.Call) and any(callee(node) is known for known in _CONSUMERS)
        for argument in _consumed_arguments(node, callee(node))
        if not any(
            isinstance(part, FUNCTIONS) for part in ast.walk(argument) if part is not argument
        )
    }
    lasting = [
        n for n in nodes if isinstance(n, (*FUNCTIONS, ast.GeneratorExp)) and id(n) not in consumed
    ]
    return _union(
        read(n) | (written(n) if isinstance(n, ast.GeneratorExp) else set()) for n in lasting
    )


def _consumed_arguments(call: ast.Call, callee: object) -> list[ast.expr]:
    if callee in (min, max) and len(call.args) > 1:
        items = []  # one of them is returned
    else:
        items = [first for first in call.args[:1] if isinstance(first, ast.GeneratorExp)]
    return items + [k.value for k in call.keywords if k.arg == "key" and callee is not dict]


def _union(sets: Iterable[set[str]]) -> set[str]:
    return set().union(*sets)
