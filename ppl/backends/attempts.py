"""Which back ends to try, and when one hands a job to the next."""

from collections.abc import Iterator
from typing import Literal, TypeAlias, get_args

import attrs

from ppl.backends.size import is_large
from ppl.errors import ModelError, NotNative
from ppl.lang.lowering.source import NeedsReplay
from ppl.lang.prepared import Prepared

Backend: TypeAlias = Literal["auto", "native", "python", "replay"]


def check_backend(backend: str) -> None:
    if backend not in get_args(Backend):
        raise ValueError(f"unknown backend {backend!r}. Use one of {get_args(Backend)}.")


def attempts(prepared: Prepared, particles: int, backend: Backend) -> Iterator["Attempt"]:
    """The back ends to try in turn, each as a context: one that cannot go on hands over the job."""
    check_backend(backend)
    names: list[str] = [backend]
    if backend == "auto":
        names = ["native"] * is_large(prepared, particles) + ["python", "replay"]
    reason = None
    for name in names:
        yield (attempt := Attempt(name, name == names[-1], reason))
        reason = attempt.reason


@attrs.define
class Attempt:
    backend: str
    is_last: bool
    reason: NeedsReplay | None
    """Why the Python back end gave up, if it has."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if self.backend == "python" and isinstance(error, NeedsReplay):
            if self.is_last:
                raise ModelError(f'{error.problem} Or use backend="replay".', error.line) from None
            self.reason = error
            return True
        return self.backend == "native" and isinstance(error, NotNative) and not self.is_last
