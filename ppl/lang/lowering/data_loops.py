"""Which loops go through data, as far as the source shows.

It decides only where particles wait, so a wrong guess costs precision and never validity.
"""

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence

from ppl.lang.lowering.scopes import read, written
from ppl.lang.lowering.syntax import own_nodes, suspends


def drawn_variables(body: Sequence[ast.stmt]) -> set[str]:
    """Those that may hold the run's choices. Data that a choice picks out is still data."""
    return _reached(body, lambda value, drawn: suspends(value) or bool(_sources(value) & drawn))


def scores_its_data(
    loop: ast.For | ast.While, scores: Iterable[ast.expr], drawn: set[str], outermost: bool
) -> bool:
    """Whether one of the scores reads the loop's own item of data, or data at its counter."""
    if isinstance(loop, ast.For):
        counters = written(loop.target)
        # An outermost loop's counter may stand for the datum, as in `factor(likelihood(t))`.
        gives_data = _sources(loop.iter) - drawn or (outermost and not _sources(loop.iter))
        items = counters if gives_data else set()
    else:
        counters, items = set(_counters(loop)), set()

    def reads_data(value: ast.AST, derived: set[str]) -> bool:
        return bool(read(value) & (items | derived)) or any(
            isinstance(part, ast.Subscript)
            and read(part.slice) & counters
            and _sources(part) - drawn
            for part in own_nodes(value)
        )

    derived = _reached(loop.body, reads_data)
    return any(reads_data(score, derived) for score in scores)


def _counters(loop: ast.While) -> Iterator[str]:
    for node in own_nodes(loop):
        match node:
            case ast.AugAssign(ast.Name(name), _, ast.Constant()):
                yield name
            case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(old), _, ast.Constant())):
                if name == old:
                    yield name


def _sources(node: ast.AST) -> set[str]:
    """The variables whose contents a value may have."""
    match node:
        case ast.Name(name):
            return {name}
        case ast.Subscript(whole) | ast.Call(ast.Attribute(whole), []):
            return _sources(whole)
        case ast.Call(ast.Name("range" | "len")):
            return set()
        case ast.Call(_, arguments):
            return set().union(*map(_sources, arguments))
    return set().union(*map(_sources, ast.iter_child_nodes(node)))


def _reached(body: Sequence[ast.stmt], carries: Callable[[ast.AST, set[str]], bool]) -> set[str]:
    """The variables that are given a value which `carries`, given those found so far."""
    flows = [flow for statement in body for flow in _flows(statement)]
    found: set[str] = set()
    while new := {n for names, value in flows if carries(value, found) for n in names} - found:
        found |= new
    return found


def _flows(statement: ast.stmt) -> Iterator[tuple[set[str], ast.AST]]:
    for node in own_nodes(statement):
        match node:
            case ast.Assign(targets, value):
                yield set().union(*map(_sources, targets)), value
            case ast.AugAssign(target, _, value) | ast.NamedExpr(target, value):
                yield _sources(target), value
            case ast.For(target, value):
                yield _sources(target), value
            case ast.Expr(ast.Call(ast.Attribute(owner)) as call):
                yield _sources(owner), call
