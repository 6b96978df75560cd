"""Run independent tasks here, in other processes or on a cluster, with the same results."""

import functools
import os
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ppl.backends.progress import Progress
from ppl.numerics.streams import Seed

S = TypeVar("S")
T = TypeVar("T")

_Reply: TypeAlias = tuple[Any, list[Any] | None]
"""A result and its warnings; None from a thread, which has raised its own."""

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
    if is_serial(jobs):
        return list(progress.over(map(work, tasks)))
    replies = dict(progress.over(_by_workers(work, tasks, jobs)))
    return _in_order(replies)


def run_until_interrupted(
    work: Callable[[S], T], tasks: Sequence[S], jobs: int | None, progress: Progress
) -> list[T]:
    """As `run_tasks` on workers, but Ctrl-C gives the results that have come, if any have."""
    replies: dict[int, _Reply] = {}
    try:
        for index, reply in progress.over(_by_workers(work, tasks, jobs)):
            replies[index] = reply
    except KeyboardInterrupt:
        if not replies:
            raise
    return _in_order(replies)


def _in_order(replies: dict[int, _Reply]) -> list[Any]:
    results = []
    for _, (result, raised) in sorted(replies.items()):
        for warning in raised or ():
            warnings.warn_explicit(*warning)
        results.append(result)
    return results


def is_serial(jobs: int | None) -> bool:
    if jobs == 1 or (jobs is None and "joblib" not in sys.modules):
        return True
    from joblib.parallel import get_active_backend

    backend, configured = get_active_backend()
    # A cluster counts as parallel even while it has one worker.
    return (jobs or configured or backend.default_n_jobs) == 1


def _by_workers(
    work: Callable[[S], Any], tasks: Sequence[S], jobs: int | None
) -> Iterable[tuple[int, _Reply]]:
    """Each task's index and reply, as it finishes."""
    from joblib import Parallel, delayed

    from ppl.backends.shipping import packed

    parcel = packed(work)
    _under_way[token := os.urandom(16)] = os.getpid(), work
    try:
        calls = (delayed(_on_worker)(token, parcel, *task) for task in enumerate(tasks))
        workers = Parallel(jobs, return_as="generator_unordered", batch_size=1)
        for index, (result, raised) in workers(calls):
            yield index, (result if raised is None else pickle.loads(result), raised)
    finally:
        del _under_way[token]


def _on_worker(token: bytes, parcel: bytes, index: int, task: object) -> tuple[int, _Reply]:
    """The result is pickled, unless this is a thread of the sender."""
    if (local := _under_way.get(token)) and local[0] == os.getpid():
        return index, (local[1](task), None)
    received = _received(parcel, threading.get_ident())
    with warnings.catch_warnings(record=True) as caught:
        result = received.work(task)
    raised = [(w.message, w.category, w.filename, w.lineno) for w in caught]
    return index, (received.reply(result), raised)


@functools.lru_cache(maxsize=4)
def _received(parcel: bytes, thread: int) -> Any:
    """Kept so that a worker lowers and compiles a model once, and not once for each task."""
    from ppl.backends.shipping import Received

    return Received(parcel)
