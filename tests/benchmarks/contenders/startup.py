"""The cost of importing ppl."""

import subprocess
import sys

from ..timing import Call, repeat

_SCRIPT = """
import sys, time
start = time.perf_counter()
import ppl
print(time.perf_counter() - start, len({"numba", "scipy", "matplotlib"} & sys.modules.keys()))
"""


def import_ppl():
    def timed_call(seed):
        return Call(*map(float, subprocess.check_output([sys.executable, "-c", _SCRIPT]).split()))

    return repeat(timed_call)
