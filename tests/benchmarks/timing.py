"""Times one entry in this process: `python -m tests.benchmarks.timing MODULE FUNCTION SIZES`."""

import importlib
import json
import resource
import sys
import time
from typing import NamedTuple

# After the first call: REPEATS calls and LEAST_SECONDS, but no new call after MOST_SECONDS.
REPEATS, LEAST_SECONDS, MOST_SECONDS = 3, 0.5, 1.5


class Call(NamedTuple):
    seconds: float
    answer: float
    note: str = ""


def repeat(timed_call):
    """The results of `timed_call(seed)`, the first call first."""
    calls, spent = [timed_call(0)], 0.0
    while spent < (MOST_SECONDS if len(calls) <= REPEATS else LEAST_SECONDS):
        calls.append(timed_call(len(calls)))
        spent += calls[-1].seconds
    return calls


def measure(call):
    """Time `call(seed)`, which returns the answer, or the answer and a note for the table."""

    def timed_call(seed):
        start = time.perf_counter()
        result = call(seed)
        answer, note = result if isinstance(result, tuple) else (result, "")
        answer = float(answer)  # waits for JAX, which returns before it has finished
        return Call(time.perf_counter() - start, answer, note)

    return repeat(timed_call)


def _peak_bytes():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return max(usage.ru_maxrss for usage in usages) * (1 if sys.platform == "darwin" else 1024)


if __name__ == "__main__":
    module, function, arguments = sys.argv[1:]
    contender = importlib.import_module(f"{__package__}.contenders.{module}")
    calls = getattr(contender, function)(**json.loads(arguments))
    print(json.dumps({"calls": calls, "peak_bytes": _peak_bytes()}))
