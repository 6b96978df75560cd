"""Run the passes."""

import ast
import copy
import itertools
from types import CodeType, FunctionType
from typing import Any

import attrs

from ppl.errors import Line
from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.calls import effect_kind, ends_at_a_station, may_score
from ppl.lang.lowering.data_loops import drawn_variables
from ppl.lang.lowering.graph import LOOPS, SEEN, GraphBuilder
from ppl.lang.lowering.hoist import Hoister, Unhoistable
from ppl.lang.lowering.liveness import bound_variables, live_variables
from ppl.lang.lowering.scopes import captured, written
from ppl.lang.lowering.series import as_histories
from ppl.lang.lowering.source import (
    UNKNOWN,
    Definition,
    NeedsReplay,
    definition,
    dotted_name,
    look_up,
)
from ppl.lang.lowering.stations import SUB_MODEL, Stations
from ppl.lang.lowering.syntax import at, is_hidden, load, own_nodes, parameters

_STATEMENTS = (
    *(ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Pass, ast.Delete, ast.Assert),
    *(ast.If, ast.For, ast.While, ast.Match, ast.Break, ast.Continue, ast.Return, ast.Raise),
    *(ast.Try, ast.With, ast.FunctionDef, ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom),
)
_FRAME_READERS = (locals, vars, eval, exec, dir)


@attrs.frozen(eq=False)
class Lowered:
    code: CodeType
    parameters: list[str]
    blocks: list[b.Block]
    variables: set[str]
    """The function's own variables, hidden ones included."""
    captured: set[str]
    """Those that closures share, which live in cells and not in the frame."""
    globals: list[str]
    live: list[set[str]]
    bound: dict[int, set[str]]
    assumed: dict[tuple[str, ...], object]
    """The outer names whose values the lowering relied on."""

    def line(self, label: int) -> Line:
        return Line(self.code.co_filename, self.blocks[label].line)

    def holds_for(self, function: FunctionType) -> bool:
        return all(look_up(function, path) is value for path, value in self.assumed.items())


def lower(
    function: FunctionType, tree: Definition | None = None, split_all: bool = False
) -> Lowered:
    """Lower a function, or a definition `tree` nested in it. Raises NeedsReplay."""
    code = function.__code__
    tree = copy.deepcopy(tree or definition(function))
    body: list[ast.stmt] = (
        tree.body if isinstance(tree, ast.FunctionDef) else [at(tree.body, ast.Return(tree.body))]
    )
    nodes = [node for statement in body for node in own_nodes(statement)]
    outer = {
        kind: [n for node in nodes if isinstance(node, kind) for n in node.names]
        for kind in (ast.Global, ast.Nonlocal)
    }
    names = parameters(tree.args)
    variables = written(ast.Module(body, [])).union(names).difference(*outer.values())
    assumed: dict[tuple[str, ...], object] = {}
    numbers = itertools.count()

    def fresh() -> str:
        variables.add(name := f".{next(numbers)}")
        return name

    def callee(node: ast.expr) -> Any:
        path = dotted_name(node)
        value = UNKNOWN if path is None or path[0] in variables else look_up(function, path)
        if path and (value is zip or value is enumerate or _is_effect(value)):
            assumed[path] = value
        return value

    def effect(node: ast.YieldFrom) -> str | None:
        known = isinstance(node.value, ast.Call) and callee(node.value.func) is not UNKNOWN
        return effect_kind(function, node) if known else None

    scoring: dict[int, bool] = {}

    def station_kind(node: ast.YieldFrom) -> str | None:
        if id(node) not in scoring:
            scoring[id(node)] = may_score(function, node)
        return effect(node) or (SUB_MODEL if scoring[id(node)] else None)

    _check_allowed(code, nodes, variables, callee)
    shared = captured(body, lambda call: callee(call.func)) & variables
    rebound = shared | {n.target.id for n in nodes if isinstance(n, ast.NamedExpr)}

    def is_fixed(node: ast.expr) -> bool:
        if isinstance(node, ast.Name) and (node.id in variables or is_hidden(node.id)):
            return node.id not in rebound
        return callable(callee(node)) and dotted_name(node)[0] not in code.co_freevars  # type: ignore[index]

    def means(name: str, value: object) -> bool:
        if holds := name not in variables and look_up(function, (name,)) is value:
            assumed[name,] = value
        return holds

    simplified = _Simplify(names[0] if names else "").visit(ast.Module(body, [])).body
    simplified = as_histories(simplified, fresh, means, shared.union(names, *outer.values()))
    try:
        hoisted = Hoister(fresh, is_fixed).body(simplified)
        stations = Stations(
            station_kind,
            lambda node: ends_at_a_station(function, node),
            lambda node: may_score(function, node, ["observe"]),
            drawn_variables(hoisted),
        )
        builder = GraphBuilder(fresh, callee, effect, stations, split_all)
        blocks = builder.build(hoisted, tree)
    except Unhoistable as error:
        raise NeedsReplay(
            f"a run cannot be paused inside {error.where}. Move the `yield from` outside it.",
            Line(code.co_filename, getattr(error.node, "lineno", tree.lineno)),
        ) from None
    live = live_variables(blocks, variables - shared - {SEEN, LOOPS})
    bound = bound_variables(blocks, set(names))
    return Lowered(code, names, blocks, variables, shared, outer[ast.Global], live, bound, assumed)


def _is_effect(value: object) -> bool:
    return getattr(value, "__module__", None) == "ppl.lang.effects"


def _check_allowed(code: CodeType, nodes: list[ast.AST], variables: set[str], callee: Any) -> None:
    for node in nodes:
        if isinstance(node, ast.stmt) and not isinstance(node, _STATEMENTS):
            problem = f"a {type(node).__name__} statement is not lowered. Move it out of the model."
        elif (
            isinstance(node, ast.Call)
            and not (node.args and callee(node.func) in (vars, dir))
            and any(callee(node.func) is f for f in _FRAME_READERS)
        ):
            problem = f"{ast.unparse(node.func)}() reads variables by name. Pass it the values."
        elif (
            isinstance(node, ast.Name)
            and node.id in variables
            and node.id.startswith("__")
            and node.id not in code.co_varnames
        ):
            problem = f"Python renames the variable {node.id}. Drop one of its underscores."
        else:
            continue
        raise NeedsReplay(problem, Line(code.co_filename, node.lineno))


def _is_constant_list(node: ast.expr) -> bool:
    return isinstance(node, ast.List) and all(isinstance(item, ast.Constant) for item in node.elts)


class _Simplify(ast.NodeTransformer):
    """Remove the forms that later passes need not know."""

    def __init__(self, first_parameter: str) -> None:
        self.first_parameter = first_parameter

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_Lambda = visit_FunctionDef

    def visit_Global(self, node: ast.AST) -> ast.AST:
        return at(node, ast.Pass())

    visit_Nonlocal = visit_Global

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.visit(at(node, plain))

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                # `x, xs = f(), []` starts a history, which needs a statement of its own.
                names = {target.id for target in targets if isinstance(target, ast.Name)}
                lists = [i for i, value in enumerate(values) if _is_constant_list(value)]
                starred = any(isinstance(value, ast.Starred) for value in values)
                if lists and len(names) == len(targets) and not starred:
                    starts = [at(node, ast.Assign([targets[i]], values[i])) for i in lists]
                    for i in reversed(lists):
                        del targets[i], values[i]
                    return [*([node] if targets else []), *starts]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args:
            node.args = [at(node, load("__class__")), at(node, load(self.first_parameter))]
        return self.generic_visit(node)
