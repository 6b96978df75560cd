"""Split hoisted statements into blocks."""

import ast
import itertools
from collections.abc import Callable, Sequence

import attrs

from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.jumps import jumps_moved_out
from ppl.lang.lowering.stations import Stations
from ppl.lang.lowering.syntax import (
    assign,
    at,
    call,
    ends_in_return,
    jumps_out,
    load,
    store,
    suspends,
)

SEEN = ".seen"
"""Stands for the run's count of observations."""
LOOPS = ".loops"
"""Stands for the provider of `sequence(items)` and `sliced(items, slice)`, for loops to index."""


@attrs.define
class _Loop:
    step: b.StepPattern
    breaks: list[b.Goto] = attrs.Factory(list)
    continues: list[b.Goto] = attrs.Factory(list)


@attrs.define
class GraphBuilder:
    fresh: Callable[[], str]
    callee: Callable[[ast.expr], object]
    effect: Callable[[ast.YieldFrom], str | None]
    stations: Stations
    split_all: bool
    """Whether to split branches and loops that hold no suspension, too."""

    _blocks: list[b.Block] = attrs.Factory(list)
    _statements: list[ast.stmt] = attrs.Factory(list)
    _loops: list[_Loop] = attrs.Factory(list)
    _positions: "itertools.count[int]" = attrs.Factory(itertools.count)
    _station_ahead: bool = False

    def build(self, body: Sequence[ast.stmt], place: ast.AST) -> list[b.Block]:
        self._body(body)
        self._end(place, b.Return(at(place, ast.Constant(None))))
        return self._blocks

    @property
    def _following(self) -> int:
        """The label of the block after the open one."""
        return len(self._blocks) + 1

    def _end(self, place: ast.AST, exit: b.Exit) -> int:
        """Close the open block, and return the label of the next."""
        self._blocks.append(b.Block(self._statements, exit, place))
        self._statements = []
        return len(self._blocks)

    def _emit(self, place: ast.AST, statement: ast.stmt) -> None:
        self._statements.append(at(place, statement))

    def _jump(self, place: ast.AST) -> b.Goto:
        self._end(place, jump := b.Goto(-1))
        return jump

    def _land(self, place: ast.AST, jumps: Sequence[b.Goto]) -> None:
        if jumps:
            label = self._end(place, b.Goto(self._following))
            for jump in jumps:
                jump.target = label

    def _step(self) -> b.StepPattern:
        return (*(part for loop in self._loops for part in loop.step), next(self._positions))

    def _body(self, statements: Sequence[ast.stmt], counted: ast.stmt | None = None) -> None:
        """The station after `counted` counts as an observation."""
        if self._station_ahead and ends_in_return(statements):
            self._station_ahead = False  # this path never reaches that station
            self._body(statements)
            self._station_ahead = True
            return
        for node in statements:
            if self._station_ahead or not self.stations.follows(node):
                self._statement(node)
                continue
            self._station_ahead = True
            self._statement(node)
            self._station_ahead = False
            observed = self.stations.observes(node)
            counts = observed or node is counted
            self._end(node, b.Meet(self._step(), counts, False, self._following, observed))

    def _statement(self, node: ast.stmt) -> None:
        leaves = jumps_out(node, ast.Break, ast.Continue)
        splits = self.split_all or leaves or suspends(node)
        match node:
            case ast.Assign([ast.Name(name)], ast.YieldFrom(source) as value):
                perform = b.Perform(self.effect(value), source, name, self._step(), self._following)
                self._end(value, perform)
            case ast.Return(value):
                self._end(node, b.Return(value or at(node, ast.Constant(None))))
            case ast.Raise():
                self._end(node, b.Raise(node))
            case ast.Break():
                self._loops[-1].breaks.append(self._jump(node))
            case ast.Continue():
                self._loops[-1].continues.append(self._jump(node))
            case ast.If() if splits:
                self._if(node)
            case ast.For() | ast.While() if splits:
                self._loop(node)
            case ast.Match() if splits:
                self._match(node)
            case _ if leaves:
                whole, jumps = jumps_moved_out(node, self.fresh())
                self._statements += whole
                self._body(jumps)
            case _:
                self._statements.append(node)

    def _if(self, node: ast.If) -> None:
        self._end(node.test, branch := b.Branch(node.test, self._following))
        self._body(node.body)
        jump = self._jump(node)
        branch.otherwise = len(self._blocks)
        self._body(node.orelse)
        self._land(node, [jump])

    def _match(self, node: ast.Match) -> None:
        """Compare with literal patterns in turn. Python's own `match` picks among any others."""
        subject, chosen = self.fresh(), self.fresh()
        self._emit(node, assign(subject, node.subject))
        tests = [None if c.guard else _literal_test(subject, c.pattern) for c in node.cases]
        if None in tests:
            cases = [
                ast.match_case(case.pattern, case.guard, [assign(chosen, ast.Constant(number))])
                for number, case in enumerate(node.cases)
            ]
            self._emit(node, assign(chosen, ast.Constant(-1)))
            self._emit(node, ast.Match(load(subject), cases))
            tests = [
                ast.Compare(load(chosen), [ast.Eq()], [ast.Constant(n)]) for n in range(len(cases))
            ]
        chain: list[ast.stmt] = []
        for test, case in reversed(list(zip(tests, node.cases))):
            assert test
            chain = [at(case.pattern, ast.If(test, case.body, chain))]
        self._body(chain)

    def _loop(self, node: ast.For | ast.While) -> None:
        seen, index = self.fresh(), self.fresh()
        sequences: list[tuple[str, str]] = []
        if isinstance(node, ast.For):
            item, strict = self._items(node.iter, index, sequences, outermost=True)
        self._emit(node, assign(seen, load(SEEN)))
        self._emit(node, assign(index, ast.Constant(0)))
        head = self._end(node, b.Goto(self._following))
        test: b.Branch | b.Next
        if isinstance(node, ast.For):
            names, items = map(list, zip(*sequences))
            self._end(node, test := b.Next(names, index, items, strict, self._following))
            self._emit(node, ast.Assign([node.target], item))
        else:
            self._end(node, test := b.Branch(node.test, self._following))

        counts = self.stations.counts_iterations(node, outermost=not self._loops)
        counted = self.stations.last_in_iteration(node.body) if counts else None
        counts_at_end = counts and not counted
        self._loops.append(loop := _Loop((next(self._positions), seen, index)))
        self._body(node.body, counted)
        self._land(node, loop.continues)
        if counts_at_end or self.stations.ends_iteration(node.body):
            self._end(node, b.Meet((*self._step(), SEEN), counts_at_end, True, self._following))
        self._loops.pop()
        self._emit(node, ast.AugAssign(store(index), ast.Add(), ast.Constant(1)))
        after = self._end(node, b.Goto(head, index if isinstance(node, ast.While) else None))
        if isinstance(test, b.Next):
            test.done = after
        else:
            test.otherwise = after
        self._body(node.orelse)
        self._land(node, loop.breaks)

    def _items(
        self, node: ast.expr, index: str, sequences: list[tuple[str, str]], outermost: bool = False
    ) -> tuple[ast.expr, bool]:
        """Loop by index, so that a frame holds no iterator. Gives the item, and zip's `strict`."""
        if isinstance(node, ast.Call) and not any(isinstance(a, ast.Starred) for a in node.args):
            callee, options = self.callee(node.func), {k.arg: k.value for k in node.keywords}
            if (
                callee is enumerate
                and node.args
                and len(node.args) + len(options) <= 2
                and options.keys() <= {"start"}
            ):
                item, strict = self._items(node.args[0], index, sequences, outermost)
                start = self.fresh()
                self._emit(
                    node, assign(start, [*node.args[1:], *options.values(), ast.Constant(0)][0])
                )
                return ast.Tuple(
                    [ast.BinOp(load(start), ast.Add(), load(index)), item], ast.Load()
                ), strict
            given = options.pop("strict", ast.Constant(False))
            if callee is zip and node.args and not options and isinstance(given, ast.Constant):
                flat = not any(
                    isinstance(a, ast.Call) and self.callee(a.func) is zip
                    for a in ast.walk(node)
                    if a is not node
                )
                if not given.value or (outermost and flat):
                    parts = [self._items(argument, index, sequences)[0] for argument in node.args]
                    return ast.Tuple(parts, ast.Load()), bool(given.value)
        sequence, name = self.fresh(), self.fresh()
        sequences.append((sequence, name))
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice):
            self._emit(node, assign(sequence, call(LOOPS, "sliced", node.value, node.slice)))
        else:
            self._emit(node, assign(sequence, call(LOOPS, "sequence", node)))
        return load(name), False


def _literal_test(subject: str, pattern: ast.pattern) -> ast.expr | None:
    match pattern:
        case ast.MatchValue(value):
            return ast.Compare(load(subject), [ast.Eq()], [value])
        case ast.MatchSingleton(constant):
            return ast.Compare(load(subject), [ast.Is()], [ast.Constant(constant)])
        case ast.MatchAs(None, None):
            return ast.Constant(True)
        case ast.MatchOr(patterns):
            tests = [test for p in patterns if (test := _literal_test(subject, p))]
            return ast.BoolOp(ast.Or(), tests) if len(tests) == len(patterns) else None
    return None
