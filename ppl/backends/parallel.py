"""Run independent tasks here, in other processes or on a cluster, with the same results."""

import functools
import os
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np

from ppl.backends.progress import Progress
from ppl.numerics.streams import Seed

S = TypeVar("S")
T = TypeVar("T")

_under_way: dict[bytes, tuple[int, Any]] = {}


def split_seed(seed: Seed, count: int) -> list[int]:
    """A seed for each task. Asking for more leaves the earlier ones as they were."""
    seeds: list[int] = np.random.default_rng(seed).integers(2**63, size=count).tolist()
    return seeds


def check_count(count: object, keyword: str) -> None:
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"{keyword} must be a whole number, 1 or more, not {count!r}.")


def check_jobs(jobs: object, tasks: int, keyword: str) -> None:
    """`keyword` is the one that sets the number of tasks."""
    check_count(tasks, keyword)
    if jobs is None:
        return
    if isinstance(jobs, bool) or not isinstance(jobs, Integral) or not jobs:
        raise ValueError(f"jobs must be a number of workers, or -1 for all, not {jobs!r}.")
    if jobs != 1 and tasks == 1:
        raise ValueError(
            f"jobs={jobs} runs {keyword} side by side, but there is only one. "
            f"Pass {keyword}=2 or more, or leave out jobs."
        )


def run_tasks(
    work: Callable[[S], T], tasks: Sequence[S], jobs: int | None, progress: Progress
) -> list[T]:
    """`work(task)` for each task, in order. `jobs=None` follows `joblib.parallel_config`.

    `work` may be any closure over models. A task and its result must be picklable.
    """
    results = map(work, tasks) if is_serial(jobs) else _by_workers(work, tasks, jobs)
    return list(progress.over(results))


def is_serial(jobs: int | None) -> bool:
    if jobs == 1 or (jobs is None and "joblib" not in sys.modules):
        return True
    from joblib.parallel import get_active_backend

    backend, configured = get_active_backend()
    # A cluster counts as parallel even while it has one worker.
    return (jobs or configured or backend.default_n_jobs) == 1


def _by_workers(work: Callable[[S], T], tasks: Sequence[S], jobs: int | None) -> Iterable[T]:
    from joblib import Parallel, delayed

    from ppl.backends.shipping import packed

    parcel = packed(work)
    _under_way[token := os.urandom(16)] = os.getpid(), work
    try:
        calls = (delayed(_on_worker)(token, parcel, task) for task in tasks)
        for reply, raised in Parallel(jobs, return_as="generator", batch_size=1)(calls):
            for warning in raised or ():
                warnings.warn_explicit(*warning)
            yield reply if raised is None else pickle.loads(reply)
    finally:
        del _under_way[token]


def _on_worker(token: bytes, parcel: bytes, task: object) -> tuple[Any, list[Any] | None]:
    """The pickled result and its warnings; or from a thread of the sender, the result and None."""
    if (local := _under_way.get(token)) and local[0] == os.getpid():
        return local[1](task), None
    received = _received(parcel, threading.get_ident())
    with warnings.catch_warnings(record=True) as raised:
        result = received.work(task)
    return received.reply(result), [(w.message, w.category, w.filename, w.lineno) for w in raised]


@functools.lru_cache(maxsize=4)
def _received(parcel: bytes, thread: int) -> Any:
    """Kept so that a worker lowers and compiles a model once, and not once for each task."""
    from ppl.backends.shipping import Received

    return Received(parcel)
