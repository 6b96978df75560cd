"""Small questions about, and constructors of, syntax trees."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

Node = TypeVar("Node", bound=ast.AST)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The node and all within it, except the bodies of nested functions."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, FUNCTIONS):
            pending += [node.args, *getattr(node, "decorator_list", [])]
        else:
            pending.extend(ast.iter_child_nodes(node))


def contains(node: ast.AST, *kinds: type[ast.AST]) -> bool:
    return any(isinstance(inner, kinds) for inner in own_nodes(node))


def suspends(node: ast.AST) -> bool:
    return contains(node, ast.Yield, ast.YieldFrom)


def jumps_out(node: ast.AST, *kinds: type[ast.stmt]) -> bool:
    """Whether a `break` or `continue` in the node belongs to a loop around it."""
    if isinstance(node, ast.For | ast.While):
        return any(jumps_out(child, *kinds) for child in node.orelse)
    return isinstance(node, kinds) or (
        not isinstance(node, (*FUNCTIONS, ast.expr))
        and any(jumps_out(child, *kinds) for child in ast.iter_child_nodes(node))
    )


def ends_in_return(body: Sequence[ast.stmt]) -> bool:
    return bool(body) and isinstance(body[-1], ast.Return | ast.Raise)


def at(place: ast.AST, node: Node) -> Node:
    """Give the new parts of a node the position of `place`, so errors name the user's line."""
    start: Any = place
    if start.end_lineno != start.lineno:  # Python would blame a method call on the last line
        line, column = start.lineno, start.col_offset
        start = ast.Pass(lineno=line, end_lineno=line, col_offset=column, end_col_offset=column)
    for inner in ast.walk(node):
        if "lineno" in inner._attributes and not hasattr(inner, "lineno"):
            ast.copy_location(inner, start)
    return node


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())


def assign(name: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([store(name)], value)


def call(owner: str, method: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(load(owner), method, ast.Load()), list(args), [])


def parameters(arguments: ast.arguments) -> list[str]:
    """In the order of a code object's `co_varnames`."""
    named = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs]
    return [p.arg for p in [*named, arguments.vararg, arguments.kwarg] if p]


def is_hidden(name: str) -> bool:
    """The lowering's own variables start with a dot, so they cannot clash with a user's."""
    return name.startswith(".")


def template(text: str, **parts: Any) -> list[ast.stmt]:
    """Parse statements, with capitalised names standing for the given syntax or constants."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            part = parts.get(node.id, node)
            if isinstance(part, str):
                return ast.Name(part, node.ctx)
            return part if isinstance(part, ast.AST | list) else ast.Constant(part)

        def visit_Expr(self, node: ast.Expr) -> Any:
            value = self.visit(node.value)
            return value if isinstance(value, list) else ast.Expr(value)

    tree = ast.parse(text)
    for node in ast.walk(tree):
        for position in node._attributes:
            delattr(node, position)
    body: list[ast.stmt] = Fill().visit(tree).body
    return body
