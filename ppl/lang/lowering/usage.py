"""Find the variables that a fork need not copy: histories, and data that is only read."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.graph import LOOPS
from ppl.lang.lowering.lower import Lowered
from ppl.lang.lowering.scopes import read, written
from ppl.lang.lowering.syntax import FUNCTIONS, is_hidden


def block_syntax(block: b.Block) -> list[ast.AST]:
    match block.exit:
        case b.Branch(node) | b.Perform(_, node) | b.Return(node) | b.Raise(node):
            return [*block.statements, node]
    return [*block.statements]


def uses(block: b.Block) -> Iterator[tuple[ast.Name, str]]:
    """Each mention of a variable, with its kind from `_children`, or else "store" or "other"."""
    for root in block_syntax(block):
        kinds = {id(name): kind for parent in ast.walk(root) for name, kind in _children(parent)}
        if isinstance(block.exit, b.Branch):
            kinds[id(block.exit.test)] = "truth"
        for node in ast.walk(root):
            if isinstance(node, ast.Name):
                yield (
                    node,
                    kinds.get(id(node), "store" if isinstance(node.ctx, ast.Store) else "other"),
                )


def _children(parent: ast.AST) -> Iterator[tuple[ast.expr, str]]:
    match parent:
        case ast.Assign([target], ast.List() | ast.ListComp() | ast.BinOp(ast.List(), ast.Mult())):
            yield target, "start"
        case ast.AugAssign(target):
            yield target, "update"
        case ast.Expr(ast.Call(ast.Attribute(owner, "append"), [_], [])):
            yield owner, "append"
        case ast.Subscript(owner, ast.Slice(), context):
            if isinstance(context, ast.Load):
                yield owner, "slice"  # a copy of a list, but a view of an array
        case ast.If(test) | ast.IfExp(test) | ast.UnaryOp(ast.Not(), test):
            yield test, "truth"
        case ast.Subscript(owner, _, ast.Load()) | ast.Call(ast.Name("len"), [owner]):
            yield owner, "peek"
        case ast.Call(ast.Attribute(ast.Name(name)), [owner, *_]) if name == LOOPS:
            yield owner, "read"
        case ast.BinOp(left, _, right):
            yield from ((left, "read"), (right, "read"))


def usage(lowered: Lowered) -> dict[str, set[str]]:
    kinds: defaultdict[str, set[str]] = defaultdict(set)
    for block in lowered.blocks:
        for name, kind in uses(block):
            kinds[name.id].add(kind)
        if isinstance(block.exit, b.Perform):
            kinds[block.exit.target].add("store")
        # These bind or unbind names in ways that `uses` does not show.
        for node in (inner for root in block_syntax(block) for inner in ast.walk(root)):
            if isinstance(
                node, (*FUNCTIONS, ast.Delete, ast.pattern, ast.ExceptHandler, ast.alias)
            ):
                for variable in read(node) | written(node):
                    kinds[variable] |= {"store", "other"}
    return {name: kinds[name] for name in lowered.variables - lowered.captured}


def histories(lowered: Lowered) -> set[str]:
    return {
        name
        for name, kinds in usage(lowered).items()
        if {"start", "append"} <= kinds
        and not kinds & {"store", "update"}
        and name not in lowered.parameters
    }


def only_read(lowered: Lowered) -> set[str]:
    """Variables through which a value is never changed, nor handed on."""
    loops = {
        s
        for block in lowered.blocks
        if isinstance(block.exit, b.Next)
        for s in block.exit.sequences
    }
    return {
        name
        for name, kinds in usage(lowered).items()
        if kinds <= {"start", "store", "peek", "read", "truth"}
        and (name in loops or not is_hidden(name))
    }
