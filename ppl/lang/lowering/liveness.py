"""Which variables are still needed, and which surely have a value, at the start of each block."""

import ast
from collections.abc import Sequence, Set

from ppl.lang.lowering import blocks as b
from ppl.lang.lowering.scopes import effect_on_variables, unbinds


def live_variables(blocks: Sequence[b.Block], variables: Set[str]) -> list[set[str]]:
    effects = [effect_on_variables(block.statements) for block in blocks]
    reads = [b.exit_reads(block.exit) for block in blocks]
    live: list[set[str]] = [set() for _ in blocks]
    changed = True
    while changed:
        changed = False
        for label in reversed(range(len(blocks))):
            exit, (needs, gives) = blocks[label].exit, effects[label]
            after = reads[label].union(
                *(live[s] - b.exit_writes(exit, s) for s in b.successors(exit))
            )
            before = (needs | (after - gives)) & variables
            changed |= before != live[label]
            live[label] = before
    return live


def bound_variables(blocks: Sequence[b.Block], parameters: Set[str]) -> dict[int, set[str]]:
    """The variables that surely have a value at the exit of each reachable block."""
    statements = [statement for block in blocks for statement in block.statements]
    deleted = unbinds(ast.Module(statements, []))
    at_entry, at_exit = {0: set(parameters)}, {}
    pending = [0]
    while pending:
        block = blocks[label := pending.pop()]
        at_exit[label] = (at_entry[label] | effect_on_variables(block.statements)[1]) - deleted
        for successor in b.successors(block.exit):
            arriving = at_exit[label] | b.exit_writes(block.exit, successor)
            if successor not in at_entry or not at_entry[successor] <= arriving:
                at_entry[successor] = at_entry.get(successor, arriving) & arriving
                pending.append(successor)
    return at_exit
