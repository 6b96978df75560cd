"""The cost of importing ppl, and of the first call in a process."""

import json
import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from .. import timing
from ..environments import run
from ..timing import Call, repeat

_TIME_LIMIT = 120
_SCRIPT = """
import sys, time
start = time.perf_counter()
import ppl
print(time.perf_counter() - start, len({"numba", "scipy", "matplotlib"} & sys.modules.keys()))
"""
_CACHES = {"models": "PPL_CACHE_DIR", "kernels": "NUMBA_CACHE_DIR"}


@contextmanager
def _own_caches(*arguments):
    """A function that runs Python anew, and the folder of the caches that a first run has filled.

    Bytecode is kept whatever the environment says, since pip compiles it on installing.
    """
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        env |= {variable: str(Path(folder, name)) for name, variable in _CACHES.items()}

        def python():
            return run([sys.executable, *arguments], _TIME_LIMIT, env=env)

        python()
        yield python, Path(folder)


def import_ppl():
    with _own_caches("-c", _SCRIPT) as (python, _):
        return repeat(lambda seed: Call(*map(float, python().split())))


def first_call(of, without, **options):
    """Of a function in `ours`, after `import ppl`, with the caches named in `without` emptied."""
    with _own_caches("-m", timing.__name__, "ours", of, json.dumps(options)) as (python, folder):

        def timed_call(seed):
            for name in without:
                shutil.rmtree(folder / name)
            return Call(*json.loads(python().splitlines()[-1])["calls"][0])

        return repeat(timed_call)
