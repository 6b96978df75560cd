"""`break` and `continue` inside `try` or `with`, whose loop has been split into blocks."""

import ast

from ppl.lang.lowering.syntax import assign, at, load

_NUMBERS: dict[type[ast.stmt], int] = {ast.Break: 1, ast.Continue: 2}


def jumps_moved_out(node: ast.stmt, flag: str) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Run the statement in a loop of one turn, which any jump leaves; then make that jump."""
    # A `finally` may cancel a jump, so the flag is cleared again if the statement completes.
    body = [_Flagged(flag).visit(node), assign(flag, ast.Constant(0)), ast.Break()]
    turn = ast.While(ast.Constant(True), body, [])
    jumps: list[ast.stmt] = [
        at(node, ast.If(ast.Compare(load(flag), [ast.Eq()], [ast.Constant(number)]), [jump()], []))
        for jump, number in _NUMBERS.items()
    ]
    return [at(node, assign(flag, ast.Constant(0))), at(node, turn)], jumps


class _Flagged(ast.NodeTransformer):
    def __init__(self, flag: str) -> None:
        self.flag = flag

    def visit_Break(self, node: ast.stmt) -> list[ast.stmt]:
        flagging = assign(self.flag, ast.Constant(_NUMBERS[type(node)]))
        return [at(node, flagging), at(node, ast.Break())]

    visit_Continue = visit_Break

    def visit_For(self, node: ast.For | ast.While) -> ast.stmt:
        node.orelse = self.visit(ast.Module(node.orelse, [])).body
        return node

    visit_While = visit_For
