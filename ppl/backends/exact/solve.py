"""Choose how to run the model, and guard the work."""

from ppl.backends.exact.limits import Limits
from ppl.backends.exact.search import Answer, Search
from ppl.backends.garbage import rare_collections
from ppl.errors import ModelError
from ppl.lang import guards
from ppl.lang.lowering.source import NeedsReplay
from ppl.lang.prepared import Prepared

# Running the model twice over looks for hidden randomness, at a small share of the job's cost.
_EFFECTS_TO_REPEAT = 50
_RUNS_PER_REPEATED_EFFECT = 100


def solve(prepared: Prepared, limits: Limits, backend: str, check_repeats: bool = True) -> Answer:
    with prepared.guarded(repeatable=True), rare_collections():
        search = Search(prepared, limits, "" if backend == "replay" else None)
        try:
            answer = search.answer()
        except NeedsReplay as error:
            if backend == "python":
                raise ModelError(f'{error.problem} Or use backend="replay".', error.line) from None
            reason = f", and is in use because at {error.line}, {error.problem.rstrip('.')}"
            search = Search(prepared, limits, reason)
            answer = search.answer()
        if check_repeats:
            _check_repeats(prepared, _EFFECTS_TO_REPEAT + search.runs // _RUNS_PER_REPEATED_EFFECT)
    return answer


def _check_repeats(prepared: Prepared, effects: int) -> None:
    """The extra runs leave no trace in any counter or log that the model keeps."""
    outside = guards.outer_watches(prepared.setting.shared, [prepared.model])
    prepared.check_repeatable(effects)
    for watch in outside:
        if watch.changed():
            watch.restore()
