"""Where particles wait for each other, to be resampled together.

- After a score.
- After a branch whose scores are in no loop or sub-model, and not inside it, except on a
  path that returns.
- At the end of a loop iteration, if its paths may not have met since their last score.

There is none at the end of a loop or a sub-model: runs that leave a loop of random length have
seen different amounts of data, and would be ranked by that. For the same reason, a later loop's
address holds the count of observations before it. An iteration that scores an item of data without
`observe` counts as one.
"""

import ast
from collections.abc import Callable, Iterator, Sequence

from ppl.lang.effects import SCORES
from ppl.lang.lowering.data_loops import scores_its_data
from ppl.lang.lowering.syntax import ends_in_return, jumps_out, own_nodes

SUB_MODEL = "sub-model"


class Stations:
    def __init__(
        self,
        kind_of: Callable[[ast.YieldFrom], str | None],
        ends_at_a_station: Callable[[ast.YieldFrom], bool],
        may_observe: Callable[[ast.YieldFrom], bool],
        drawn: set[str],
    ) -> None:
        self._kind_of = kind_of  # an effect's name, SUB_MODEL if it may score, or None
        self._ends_at_a_station = ends_at_a_station
        self._may_observe, self._drawn = may_observe, drawn

    def _scores(self, node: ast.AST) -> Iterator[str]:
        for inner in own_nodes(node):
            kind = self._kind_of(inner) if isinstance(inner, ast.YieldFrom) else None
            if kind in SCORES or kind == SUB_MODEL:
                yield kind

    def observes(self, node: ast.stmt) -> bool:
        return "observe" in self._scores_on_the_way_out(node)

    def _scores_on_the_way_out(self, node: ast.stmt) -> set[str]:
        """Those of the paths that go on to the next statement."""
        if isinstance(node, ast.If | ast.Match):
            bodies = (
                [node.body, node.orelse]
                if isinstance(node, ast.If)
                else [c.body for c in node.cases]
            )
            statements = (inner for body in bodies if not ends_in_return(body) for inner in body)
            return set().union(*map(self._scores_on_the_way_out, statements))
        return set(self._scores(node))

    def follows(self, node: ast.stmt) -> bool:
        """Whether one station, after the statement, serves all of its scores."""
        kinds = self._scores_on_the_way_out(node)
        loops = (inner for inner in own_nodes(node) if isinstance(inner, ast.For | ast.While))
        in_loops = any(any(self._scores(loop)) for loop in loops)
        return bool(kinds) and SUB_MODEL not in kinds and not in_loops

    def counts_iterations(self, loop: ast.For | ast.While, outermost: bool) -> bool:
        nodes = (node for statement in loop.body for node in own_nodes(statement))
        scores = [n for n in nodes if isinstance(n, ast.YieldFrom) and any(self._scores(n))]
        if not scores or any(map(self._may_observe, scores)):
            return False
        return scores_its_data(loop, scores, self._drawn, outermost)

    def last_in_iteration(self, body: Sequence[ast.stmt]) -> ast.stmt | None:
        """The statement whose station is the last that every iteration passes, if there is one."""
        scoring = [statement for statement in body if any(self._scores(statement))]
        is_last = scoring and self.follows(scoring[-1]) and not self.ends_iteration(body)
        return scoring[-1] if is_last else None

    def ends_iteration(self, body: Sequence[ast.stmt]) -> bool:
        scoring = [statement for statement in body if any(self._scores(statement))]
        if not scoring:
            return False
        match last := scoring[-1]:
            case ast.Assign(value=ast.YieldFrom() as call) if self._ends_at_a_station(call):
                met = True
            case _:
                met = self.follows(last)
        return not met or any(jumps_out(s, ast.Continue) for s in body)
