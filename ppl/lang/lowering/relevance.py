"""Which variables can still reach a distribution, a score or a branch.

Two runs at one address that agree on these have the same future, apart from what they return
and record. Anything that this does not understand makes every variable in it matter.
"""

import ast
import functools
from collections import defaultdict

from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.lower import Lowered
from ppl.lang.lowering.scopes import read, written
from ppl.lang.lowering.source import dotted_name
from ppl.lang.lowering.usage import block_syntax, histories

UNREAD, IGNORED, MATTERS = range(3)
"""A result ends the run, goes to a variable that does not matter, or goes to one that does."""

_NEW_OBJECTS = {"int", "float", "bool", "list", "tuple", "len", "abs", "round", "sum"} | {
    f"np.{name}" for name in ("array", "zeros", "ones", "empty", "full", "exp", "log", "sqrt")
}
_PURE = _NEW_OBJECTS | {"min", "max", "np.mean", "np.sum", "np.stack", "np.asarray"}
_DISPLAYS = (ast.Constant, ast.List, ast.ListComp, ast.Dict, ast.BinOp, ast.UnaryOp, ast.Compare)


@functools.lru_cache(maxsize=1024)
def look_back(lowered: Lowered, result: int) -> dict[str, int]:
    """For each variable that does not matter, 0; for a history whose end alone does, how much."""
    flows = _Flows(lowered, result)
    for block in lowered.blocks:
        for statement in block.statements:
            flows.statement(statement)
        flows.exit(block.exit)
    matter = flows.closure()
    ends = {name: _deepest_look(flows, name, matter) for name in histories(lowered) & matter}
    return dict.fromkeys(lowered.variables - matter, 0) | {n: k for n, k in ends.items() if k}


def result_of_call(lowered: Lowered, result: int, label: int) -> int:
    """What becomes of the result of the call that ends this block."""
    exit = lowered.blocks[label].exit
    assert isinstance(exit, b.Perform)
    return IGNORED if look_back(lowered, result).get(exit.target) == 0 else MATTERS


class _Flows:
    def __init__(self, lowered: Lowered, result: int) -> None:
        self.lowered, self.result = lowered, result
        self.matter = set(lowered.captured)
        self.sources: defaultdict[str, set[str]] = defaultdict(set)
        self.borrowed = set(lowered.parameters)  # these may share an object with other variables
        self.updated: set[str] = set()
        self.outputs: set[ast.AST] = set()  # syntax that only feeds the result or a record

    def closure(self) -> set[str]:
        outer = self.sources.keys() - self.lowered.variables
        pending = list(self.matter | outer | (self.borrowed & self.updated))
        found: set[str] = set()
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self.sources[name]
        return found

    def _calls(self, node: ast.AST, functions: set[str]) -> bool:
        path = dotted_name(node.func) if isinstance(node, ast.Call) else None
        if not path or path[0] in self.lowered.variables:
            return False
        return ".".join(path) in functions or path[0] == "math"

    def _reads(self, node: ast.AST) -> set[str]:
        """The names that feed the value. Those that could have any other effect matter."""
        if not self.is_pure(node):
            self._opaque(node)
        return read(node)

    def is_pure(self, node: ast.AST) -> bool:
        return not any(
            isinstance(part, ast.NamedExpr | ast.Lambda)
            or (isinstance(part, ast.Call) and not self._calls(part, _PURE))
            for part in ast.walk(node)
        )

    def _opaque(self, node: ast.AST) -> None:
        self.matter |= read(node)
        self.borrowed |= written(node)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([ast.Name(name)], value):
                self.sources[name] |= self._reads(value)
                if not (isinstance(value, _DISPLAYS) or self._calls(value, _NEW_OBJECTS)):
                    self.borrowed.add(name)
            case (
                ast.AugAssign(ast.Name(name))
                | ast.Assign([ast.Subscript(ast.Name(name))])
            ):  # fmt: skip
                self.sources[name] |= self._reads(node)
                self.updated.add(name)
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [item], [])):
                self.sources[name] |= self._reads(item)
                self.updated.add(name)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(
                values
            ) and not any(isinstance(part, ast.Starred) for part in (*targets, *values)):
                for target, value in zip(targets, values):
                    self.statement(ast.Assign([target], value))
            case ast.If(test, body, orelse):
                self._opaque(test)
                for inner in (*body, *orelse):
                    self.statement(inner)
            case ast.Return(ast.expr() as value):
                self.exit(b.Return(value))
            case _:
                self._opaque(node)

    def exit(self, exit: b.Exit) -> None:
        match exit:
            case b.Return(node) if self.result == UNREAD or (
                self.result == IGNORED and self.is_pure(node)
            ):
                self.outputs.add(node)
            case b.Perform("record", ast.Call(_, args, keywords) as node) if all(
                map(self.is_pure, (*args, *keywords))
            ):
                self.outputs.add(node)
                self.matter |= b.step_reads(exit)
            case _:
                self.matter |= b.exit_reads(exit)
                if isinstance(exit, b.Perform):
                    self.borrowed.add(exit.target)
                elif isinstance(exit, b.Next):
                    self.borrowed.update(exit.items)
                for part in ast.walk(getattr(exit, "test", getattr(exit, "call", ast.Pass()))):
                    if isinstance(part, ast.NamedExpr):
                        self.borrowed.add(part.target.id)


def _only_sets_a_result(flows: _Flows, node: ast.AST, matter: set[str]) -> bool:
    match node:
        case ast.Assign([ast.Name(name) | ast.Subscript(ast.Name(name))]):
            return name not in matter and flows.is_pure(node)
    return False


def _deepest_look(flows: _Flows, name: str, matter: set[str]) -> int:
    """k, if all that matters of the history is its length and its last k items, or else 0."""
    deepest, others = 1, 0
    for block in flows.lowered.blocks:
        for root in block_syntax(block):
            pending = [] if root in flows.outputs else [root]
            while pending:
                node = pending.pop()
                if _only_sets_a_result(flows, node, matter):
                    continue
                pending += ast.iter_child_nodes(node)
                match node:
                    case ast.Name(found, ast.Load()) if found == name:
                        others += 1
                    case ast.Subscript(
                        ast.Name(found), ast.UnaryOp(ast.USub(), ast.Constant(int(back)))
                    ) if found == name and back > 0:
                        deepest, others = max(deepest, back), others - 1
                    case ast.Call(ast.Attribute(ast.Name(found), "append")) | ast.Call(
                        ast.Name("len"), [ast.Name(found)]
                    ) if found == name:
                        others -= 1
    return 0 if others else deepest
