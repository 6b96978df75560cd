"""Generate the Python function that runs a lowered model from one label to its next stop.

It is called as `f(machine, handler, label, values, sent)`, and returns `(label, values, step)`
to pause, or `(None, result, line)` to return.
"""

import ast
import copy
import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any

import attrs

from ppl.lang.bytecode import KEEPERS, nested_code
from ppl.lang.bytecode import LOWERED as MACHINE
from ppl.lang.lowering import blocks as b
from ppl.lang.lowering import syntax
from ppl.lang.lowering.graph import LOOPS, SEEN
from ppl.lang.lowering.lower import Lowered, lower
from ppl.lang.lowering.source import dotted_name, future_flags, original_code, trust_nested
from ppl.lang.lowering.syntax import at, call, load, store
from ppl.lang.lowering.usage import histories, only_read, uses

HANDLER, LABEL, VALUES, SENT = ".handler", ".label", ".values", ".sent"
_HOLES = {"MACHINE": MACHINE, "HANDLER": HANDLER, "LABEL": LABEL, "VALUES": VALUES, "SENT": SENT}
_FLAT_DISPATCH = 4


@attrs.frozen(eq=False)
class Segments:
    lowered: Lowered
    code: CodeType
    saved: dict[int, list[str]]
    """The variables in the frame, for each label at which a run resumes."""
    only_read: set[str]
    discards: set[int]
    """The labels that ignore the result of the sub-model before them."""
    plain_arity: int
    """The number of parameters, if all are positional."""

    def instance(self, function: FunctionType) -> FunctionType:
        """The generated code, over the function's own closure and new cells for one call."""
        outer = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        cells = tuple(
            outer[name] if name in outer else CellType() for name in self.code.co_freevars
        )
        return FunctionType(self.code, function.__globals__, None, None, cells)


_cache: dict[int, tuple[CodeType, Segments]] = {}


def segments_of(function: FunctionType) -> Segments:
    code = function.__code__
    known = _cache.get(id(code))
    if known is None or not known[1].lowered.holds_for(function):
        known = _cache[id(code)] = code, SegmentWriter(lower(function)).segments()
    return known[1]


def template(text: str, **parts: Any) -> list[ast.stmt]:
    """As `syntax.template`, with the names of a segment's own variables filled in too."""
    return syntax.template(text, **parts | _HOLES)


def tuple_of(items: Sequence[ast.expr]) -> ast.Tuple:
    return ast.Tuple(list(items), ast.Load())


class SegmentWriter:
    """A subclass may join the same blocks in another way. Its runs pause with the same frames."""

    def __init__(self, lowered: Lowered) -> None:
        self.lowered = lowered
        self.histories = histories(lowered)
        self.discards: set[int] = set()
        self.saved: dict[int, list[str]] = {0: lowered.parameters}
        self.resumes = {0: self._unpack(lowered.parameters)}

    def segments(self) -> Segments:
        lowered, original = self.lowered, self.lowered.code
        bodies = {label: self._block(label) for label in sorted(lowered.bound)}
        body: list[ast.stmt] = [
            *_dispatch(sorted(self.resumes.items())),
            ast.While(ast.Constant(True), _dispatch(list(bodies.items())), []),
        ]
        plain = not original.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        arity = original.co_argcount if plain and not original.co_kwonlyargcount else -1
        code = self._compile(list(_HOLES.values()), body)
        return Segments(lowered, code, self.saved, only_read(lowered), self.discards, arity)

    def _compile(
        self, parameters: list[str], body: list[ast.stmt], cells: Iterable[str] = ()
    ) -> CodeType:
        """`cells` are free variables to have besides the model's own."""
        lowered, original = self.lowered, self.lowered.code
        free = sorted({*original.co_freevars, *lowered.captured, *cells} - {"__class__"})
        module = ast.parse("def outer():\n class _:\n  def inner(): pass")
        outer: Any = module.body[0]
        owner, inner = outer.body[0], outer.body[0].body[0]
        inner.name, inner.args.args = ".segments", list(map(ast.arg, parameters))
        inner.body = [
            *([ast.Nonlocal(free)] if free else []),
            *([ast.Global(lowered.globals)] if lowered.globals else []),
            *body,
            # Never run: it makes each variable local even if only dead code assigned it.
            ast.Delete([ast.Name(name, ast.Del()) for name in [LABEL, *sorted(lowered.variables)]]),
        ]
        # A class of the same name makes Python rename private attributes in the same way.
        owner.name = "_" * 8 + _enclosing_class(original_code(original).co_qualname)
        outer.body[:0] = [ast.Assign([store(name)], ast.Constant(None)) for name in free]
        start = ast.Pass(
            lineno=(n := original.co_firstlineno), end_lineno=n, col_offset=0, end_col_offset=0
        )
        compiled = compile(
            at(start, module), original.co_filename, "exec", future_flags(original), True
        )
        code = next(c for c in nested_code(compiled) if c.co_name == inner.name)
        trust_nested(code, original)
        # "<locals>" tells a fork that the function belongs to the particle.
        return code.replace(
            co_name=original.co_name, co_qualname=f"{original.co_qualname}.<locals>"
        )

    def _block(self, label: int) -> list[ast.stmt]:
        block = self._rewritten(label)
        statements = [*block.statements, *self._exit(label, block.exit)]
        return [at(block.place, statement) for statement in statements]

    def _rewritten(self, label: int) -> b.Block:
        """A copy of the block whose syntax is ready to run."""
        block = copy.deepcopy(self.lowered.blocks[label])
        rewrite = _Rewrite(
            {id(name): kind for name, kind in uses(block) if name.id in self.histories}
        )
        whole = _InsideBlock(self._returning).visit(ast.Module(block.statements, []))
        block.statements = rewrite.visit(whole).body
        for field, part in attrs.asdict(block.exit, recurse=False).items():
            if isinstance(part, ast.AST):
                setattr(block.exit, field, rewrite.visit(part))
        return block

    def _returning(self, value: ast.expr) -> ast.stmt:
        return template("return None, VALUE, LINE", VALUE=value, LINE=value.lineno)[0]

    def _exit(self, label: int, exit: b.Exit) -> list[ast.stmt]:
        match exit:
            case b.Goto(target, counter):
                again = [ast.Continue()] if target <= label else []
                return [*check_limit(counter), *template("LABEL = T", T=target), *again]
            case b.Branch(test, then, otherwise):
                return template("LABEL = A if TEST else B", A=then, TEST=test, B=otherwise)
            case b.Next():
                found, ended = (template("LABEL = T", T=to) for to in b.successors(exit))
                return fetch_items(exit, found, ended)
            case b.Return(value):
                return [self._returning(value)]
            case b.Raise(statement):
                return [statement]
            case b.Meet(_, observed, _, then):
                count = template("MACHINE.seen += 1" if observed else "")
                text = "if HANDLER.aligned:\n COUNT\n STOP\nLABEL = T"
                return template(text, COUNT=count, STOP=self._stop(label, exit), T=then)
        request = request_of(exit)
        if (
            exit.target
            in self.lowered.variables - self.lowered.captured - self.lowered.live[exit.then]
        ):
            self.discards.add(exit.then)
        stopped = "HANDLER.stopped" + ("" if exit.kind else " or MACHINE.callee")
        text = f"SENT = REQUEST\nif {stopped}:\n STOP\nTARGET = SENT\nLABEL = T"
        stop = self._stop(label, exit)
        return template(text, REQUEST=request, STOP=stop, TARGET=exit.target, T=exit.then)

    def _stop(self, label: int, exit: b.Perform | b.Meet) -> list[ast.stmt]:
        before, values, step = self._pack(label, exit)
        return before + template("return T, SAVED, STEP", T=exit.then, SAVED=values, STEP=step)

    def _pack(
        self, label: int, exit: b.Perform | b.Meet
    ) -> tuple[list[ast.stmt], ast.expr, ast.expr]:
        """Statements to run first, the live variables and the step. It also writes the resume."""
        lowered = self.lowered
        names = self.saved[exit.then] = sorted(
            lowered.live[exit.then] - b.exit_writes(exit, exit.then)
        )
        resume, stop = self._unpack(names), []
        for name in sorted(set(names) - lowered.bound[label]):
            stop += template("try:\n X\nexcept MACHINE.unbound:\n X = MACHINE.unbound", X=name)
            resume += template("if X is MACHINE.unbound:\n del X", X=name)
        if isinstance(exit, b.Perform):
            resume += template("X = SENT", X=exit.target)
        self.resumes[exit.then] = resume
        step = tuple_of([load(p) if isinstance(p, str) else ast.Constant(p) for p in exit.step])
        return stop, tuple_of([load(name) for name in names]), _Rewrite({}).visit(step)

    def _unpack(self, names: Sequence[str]) -> list[ast.stmt]:
        return template(
            "NAMES = VALUES", NAMES=ast.Tuple([store(name) for name in names], ast.Store())
        )


def check_limit(counter: str | None) -> list[ast.stmt]:
    text = "if COUNT > MACHINE.loops.limit: MACHINE.loops.give_up()" if counter else ""
    return template(text, COUNT=counter)


def fetch_items(exit: b.Next, found: list[ast.stmt], ended: list[ast.stmt]) -> list[ast.stmt]:
    """`found` and `ended` only jump, since they run inside the `try` statement."""
    fetch = [
        template("ITEM = ITEMS[INDEX]", ITEM=item, ITEMS=sequence, INDEX=exit.index)[0]
        for item, sequence in zip(exit.items, exit.sequences)
    ]
    strict = template(
        "MACHINE.loops.check_ended(ALL, INDEX)" if exit.strict else "",
        ALL=tuple_of([load(name) for name in exit.sequences]),
        INDEX=exit.index,
    )
    text = "try:\n FETCH\nexcept MACHINE.end:\n ENDED"
    return template(text, FETCH=fetch + found, ENDED=strict + ended)


def request_of(exit: b.Perform) -> ast.expr:
    match exit.call:
        case ast.Call(_, args, keywords) if exit.kind:
            return ast.Call(ast.Attribute(load(HANDLER), exit.kind, ast.Load()), args, keywords)
        case ast.Call(callee, args, []):
            return call(MACHINE, "invoke", load(HANDLER), callee, tuple_of(args))
    return call(MACHINE, "delegate", load(HANDLER), exit.call)


class _InsideBlock(ast.NodeTransformer):
    """Return in the machine's way, and check that no call's unused result was meant to be run."""

    def __init__(self, returning: Callable[[ast.expr], ast.stmt]) -> None:
        self.returning = returning

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        return at(node, self.returning(node.value or at(node, ast.Constant(None))))

    def visit_Expr(self, node: ast.Expr) -> Any:
        match node.value:
            case ast.Call(callee) if getattr(callee, "attr", None) not in KEEPERS:
                text = "if (SENT := CALL) is not None: MACHINE.discard(SENT)"
                return at(node, *template(text, CALL=node.value))
        return node


class _Rewrite(ast.NodeTransformer):
    """Bind the lowering's placeholders to the machine, and keep appended lists as histories."""

    def __init__(self, history_uses: dict[int, str]) -> None:
        self.history_uses = history_uses

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if self.history_uses.get(id(node.targets[0])) == "start":
            node.value = call(MACHINE, "history", node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(
                ast.Attribute(ast.Name(owner), "sequence"), [ast.Call(callee, [items], [])]
            ):
                if owner == LOOPS and (dotted_name(callee) or [""])[-1] == "pairwise":
                    node = at(node, call(LOOPS, "pairs", callee, items))
        match node:
            case ast.Call(
                ast.Attribute(ast.Name(owner), "sequence"),
                [ast.Call(ast.Attribute(_, "itertuples" | "iterrows") as method) as listing],
            ) if owner == LOOPS:
                rows = ast.Attribute(load(LOOPS), "rows", ast.Load())
                node = at(node, ast.Call(rows, [method, *listing.args], listing.keywords))
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in (SEEN, LOOPS):
            return ast.Attribute(load(MACHINE), node.id[1:], ast.Load())
        if self.history_uses.get(id(node)) in ("read", "other"):
            return at(node, call(node.id, "whole"))
        return node


def _dispatch(bodies: Sequence[tuple[int, list[ast.stmt]]]) -> list[ast.stmt]:
    """Run the body for the label, and fall through to later ones, in logarithmic time."""
    if len(bodies) <= _FLAT_DISPATCH:
        return [template("if LABEL == N:\n BODY", N=label, BODY=body)[0] for label, body in bodies]
    first, rest = bodies[: len(bodies) // 2], bodies[len(bodies) // 2 :]
    return template("if LABEL < N:\n BODY", N=rest[0][0], BODY=_dispatch(first)) + _dispatch(rest)


def _enclosing_class(qualified_name: str) -> str:
    parts = qualified_name.split(".")
    classes = [name for name, after in itertools.pairwise(parts) if "<locals>" not in (name, after)]
    return classes[-1] if classes else ""
