"""What the compiler needs to know of a function's blocks, worked out once."""

import ast
import functools
from types import CodeType, FunctionType

import attrs

from ppl.backends.native.compiler.values import Unsupported
from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.lower import Lowered, lower
from ppl.lang.lowering.scopes import written
from ppl.lang.lowering.source import Definition, NeedsReplay
from ppl.lang.lowering.syntax import own_nodes
from ppl.lang.lowering.usage import block_syntax, histories, usage


@attrs.frozen(eq=False)
class Plan:
    lowered: Lowered
    histories: set[str]
    tables: set[str]
    """The variables that only ever hold a dict made here, and through which it is changed."""
    read: set[str]
    walruses: set[str]
    fixed: set[str]
    """The parameters that need no cell, since the function neither sets them nor pauses."""
    doomed: set[int]
    """The blocks from which every path raises."""
    loops: list[range]

    @functools.cache  # noqa: B019 (plans are kept for good anyway)
    def region(self, branch: int) -> range:
        """The blocks that run under a narrower mask if lanes part at this one.

        They run in source order, and all lanes are together again at the first block after them.
        """
        blocks = self.lowered.blocks
        first, end = branch + 1, max(b.successors(blocks[branch].exit))
        while True:
            targets = [
                t
                for label in range(first, end)
                if label in self.lowered.bound
                for t in self.targets(label)
            ]
            wider = min([first, *targets]), max([end, *targets])
            if wider == (first, end):
                return range(first, end)
            first, end = wider

    def targets(self, label: int) -> list[int]:
        """A return goes to the label after the last."""
        exit = self.lowered.blocks[label].exit
        return [len(self.lowered.blocks)] if isinstance(exit, b.Return) else b.successors(exit)

    @functools.cache  # noqa: B019
    def awaited(self, branch: int, label: int) -> set[str]:
        """The variables that other lanes from this branch may be holding while a block runs."""
        region, live = self.region(branch), self.lowered.live
        # Lanes that left a loop wait beyond it while the others go round again.
        last = max(
            [label, *(loop[-1] for loop in self.loops if label in loop and loop[0] in region)]
        )
        sources = [
            source
            for source in (branch, *region)
            if source <= last and source in self.lowered.bound
        ]
        waiting = {
            target
            for source in sources
            for target in self.targets(source)
            if (source < label < target) or (last > label and target > last)
        }
        return set().union(*(live[target] for target in waiting if target < len(live)))


_plans: dict[tuple[int, int], tuple[CodeType, Definition | None, Plan]] = {}


def plan_for(function: FunctionType, tree: Definition | None = None) -> Plan:
    key = id(function.__code__), id(tree)
    if key not in _plans or not _plans[key][2].lowered.holds_for(function):
        try:
            _plans[key] = function.__code__, tree, _plan(lower(function, tree, split_all=True))
        except NeedsReplay as error:
            raise Unsupported(error.problem) from None
    return _plans[key][2]


def _tables(lowered: Lowered, nodes: list[ast.AST]) -> set[str]:
    starts: set[ast.AST] = set()
    changed, others = set(), {*lowered.parameters, *lowered.captured}
    for node in nodes:
        match node:
            case ast.Assign([target], ast.Dict()):
                starts.add(target)
            case ast.Subscript(ast.Name(name), _, ast.Store()):
                changed.add(name)
    for node in nodes:
        if isinstance(node, ast.Name) and not (isinstance(node.ctx, ast.Load) or node in starts):
            others.add(node.id)
    for block in lowered.blocks:
        others |= {block.exit.target} if isinstance(block.exit, b.Perform) else set()
    return changed & {start.id for start in starts if isinstance(start, ast.Name)} - others


def _plan(lowered: Lowered) -> Plan:
    blocks = lowered.blocks
    doomed: set[int] = set()
    for label, block in reversed(list(enumerate(blocks))):
        targets = b.successors(block.exit)
        leads_there = (
            targets
            and doomed.issuperset(targets)
            and not isinstance(block.exit, b.Perform | b.Meet)
        )
        if isinstance(block.exit, b.Raise) or leads_there:
            doomed.add(label)
    nodes = [node for block in blocks for root in block_syntax(block) for node in own_nodes(root)]
    read = {name for name, kinds in usage(lowered).items() if kinds - {"store"}} | lowered.captured
    pauses = any(isinstance(block.exit, b.Perform) for block in blocks)
    assigned = {name for block in blocks for root in block_syntax(block) for name in written(root)}
    fixed = set() if pauses else set(lowered.parameters) - assigned - lowered.captured
    walruses = {node.target.id for node in nodes if isinstance(node, ast.NamedExpr)}
    loops = [
        range(t, label + 1)
        for label, block in enumerate(blocks)
        for t in b.successors(block.exit)
        if t <= label
    ]
    return Plan(
        lowered,
        histories(lowered),
        _tables(lowered, nodes),
        read,
        walruses,
        fixed,
        doomed,
        sorted(loops, key=lambda loop: loop.start),
    )
