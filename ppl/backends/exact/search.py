"""Sweep a model once if it is finite, and otherwise ever deeper until the answer settles."""

import math
from typing import NamedTuple

from ppl.backends.exact.amounts import Amount, log_ratio, plus
from ppl.backends.exact.calls import NotReusable
from ppl.backends.exact.cutoffs import Cutoff, Endless
from ppl.backends.exact.effects import Collector
from ppl.backends.exact.fingerprints import Fingerprints
from ppl.backends.exact.graph import Edge
from ppl.backends.exact.limits import Limits
from ppl.backends.exact.listings import Listings
from ppl.backends.exact.runners import Machines, Replays, Runner
from ppl.backends.exact.sweep import Sweep, Table
from ppl.errors import Line, ModelError
from ppl.lang.lowering.source import NeedsReplay
from ppl.lang.prepared import Prepared

_MARGIN = 7.0  # how far below the tolerance the first pass cuts, as a log
_LEAST_STEP = 10.0
_MOST_STRETCH = 3.0
_GROWTH = 1.5  # of the largest step, from pass to pass
_ROUNDING = 1e-12  # in the evidence, between two passes in floats


class Answer(NamedTuple):
    table: Table
    evidence: Amount | None
    edges: list[Edge]
    extinction: Line | None
    backend: str
    places: int


class Search:
    def __init__(self, prepared: Prepared, limits: Limits, replay: str | None) -> None:
        """`replay` is None to run the lowered model, and otherwise says why not."""
        shared = prepared.setting.shared
        self._limits, self._prints = limits, Fingerprints(shared)
        self._collector = Collector(shared, Listings(self._prints, limits))
        self._runner: Runner = (
            Machines(prepared, self._prints, limits)
            if replay is None
            else Replays(prepared, replay)
        )
        self.runs = 0
        """How many times a run was resumed."""

    def answer(self) -> Answer:
        return self._whole() or self._truncated()

    def _sweep(self, cutoff: Cutoff) -> Answer:
        while True:
            sweep = Sweep(self._runner, self._collector, self._prints, self._limits, cutoff)
            try:
                table = sweep.run()
                break
            except NotReusable as found:
                assert isinstance(self._runner, Machines)
                self._runner.calls.inlined.add(found.code)
            finally:
                self.runs += sweep.runs
        evidence = None
        for branch in table.branches:
            evidence = plus(evidence, branch.amount)
        backend = self._runner.backend
        return Answer(table, evidence, sweep.graph.edges, sweep.extinction, backend, sweep.places)

    def _whole(self) -> Answer | None:
        """The answer with nothing set aside, unless the model seems to be endless."""
        limits = self._limits
        cutoff = Cutoff(
            prior=limits.tolerance,
            cuts=False,
            patience=limits.lookahead,
            budget=limits.max_states,
            refusal=limits.too_long,
        )
        try:
            return self._sweep(cutoff)
        except Endless:
            return None
        except (ModelError, OverflowError) as error:
            if isinstance(error, NeedsReplay) or not cutoff.has_spared:
                raise
            return None  # it comes again, unless it was in a run too improbable to matter

    def _truncated(self) -> Answer:
        limits = self._limits
        log_prior = log_weight = limits.log_tolerance - _MARGIN
        step, spent, barren = -log_weight, 0, False
        last: Answer | None = None
        while True:
            cutoff = Cutoff(
                prior=math.exp(log_prior),
                log_weight=log_weight,
                spent=spent + 1,
                budget=limits.max_states // 10 if barren else limits.max_states,
                refusal=limits.no_evidence if barren else limits.too_long,
            )
            answer, spent = self._sweep(cutoff), cutoff.spent
            confirmed = last is not None and self._confirms(answer, last)
            if confirmed and self._excess(answer) <= 0:
                further = self._look_ahead(answer, log_prior, log_weight)
                if further is None:
                    return answer
                last, (answer, log_prior, log_weight) = answer, further
                confirmed = False
            unexplored = answer.table.unexplored
            if unexplored is None:
                return answer
            drop = max(self._excess(answer) + _MARGIN, _LEAST_STEP)
            if log_weight < unexplored.log < 0:  # much is set aside, so its total falls slowly
                drop *= min(log_weight / unexplored.log, _MOST_STRETCH)
            if last and self._outgrew(answer, last):
                drop = step
                log_prior -= step
            elif not confirmed:  # evidence that is still growing is a poor guide to the depth
                drop = min(drop, step)
            log_weight = min(log_weight, unexplored.log) - drop
            log_prior -= _LEAST_STEP
            barren = not answer.evidence and last is not None and answer.places <= last.places
            step, last = _GROWTH * step, answer

    def _excess(self, answer: Answer) -> float:
        """The log of the factor by which too much is unexplored."""
        unexplored, evidence = answer.table.unexplored, answer.evidence
        if unexplored is None or evidence is None:
            return math.inf if unexplored else -math.inf
        return log_ratio(unexplored, evidence) - self._limits.log_tolerance

    def _outgrew(self, deeper: Answer, answer: Answer) -> bool:
        """Whether a pass found more than had been set aside, which takes scores above 1."""
        if deeper.evidence is None or answer.table.unexplored is None:
            return False
        most = plus(answer.evidence, answer.table.unexplored)
        return log_ratio(deeper.evidence, most) > max(self._limits.tolerance, _ROUNDING)

    def _confirms(self, deeper: Answer, answer: Answer) -> bool:
        """Whether a pass went further, and found next to nothing there."""
        less, more = deeper.table.unexplored, answer.table.unexplored
        return bool(less and more and log_ratio(less, more) < 0 and self._agrees(deeper, answer))

    def _agrees(self, deeper: Answer, answer: Answer) -> bool:
        if deeper.evidence is None or answer.evidence is None:
            return False
        gain = log_ratio(deeper.evidence, answer.evidence)
        return abs(gain) <= max(self._limits.tolerance, _ROUNDING)

    def _look_ahead(
        self, answer: Answer, log_prior: float, log_weight: float
    ) -> tuple[Answer, float, float] | None:
        """Spend a little more, for a large score that lies far out, or an end."""
        assert answer.table.unexplored
        spent, log_weight = 0, min(log_weight, answer.table.unexplored.log)
        while True:
            log_prior, log_weight = 2 * log_prior, log_weight + log_prior
            cutoff = Cutoff(
                prior=math.exp(log_prior),
                log_weight=log_weight,
                spent=spent + 1,
                budget=self._limits.lookahead,
                refusal=self._limits.too_long,
            )
            try:
                deeper, spent = self._sweep(cutoff), cutoff.spent
            except (ModelError, OverflowError) as error:
                if isinstance(error, NeedsReplay):
                    raise
                return None  # out of budget, or of the range of floats
            if deeper.table.unexplored is None or not self._agrees(deeper, answer):
                return deeper, log_prior, log_weight
