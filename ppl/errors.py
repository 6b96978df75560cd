"""Errors and warnings that point at the user's own line."""

import linecache
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NamedTuple

PACKAGE = os.path.dirname(__file__) + os.sep
_EXAMPLES = PACKAGE + "examples" + os.sep


class Line(NamedTuple):
    """A line of source."""

    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()


def is_library(file: str) -> bool:
    """Whether the file is ours rather than a user's; the examples count as a user's."""
    ours = file.startswith(PACKAGE) and not file.startswith(_EXAMPLES)
    return ours or file.startswith("<attrs generated")


def user_line() -> Line:
    """The innermost line on the call stack that the user wrote."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back is not None and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


class ModelError(ValueError):
    """A fault in a model or its data. `problem` gives the cause, then the remedy."""

    def __init__(self, problem: str, line: Line | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.line = line or user_line()

    def __str__(self) -> str:
        quoted = f"\n    {self.line.text}" if self.line.text else ""
        return f"{self.line}: {self.problem}{quoted}"


class BeyondFloats(ModelError):
    """A parameter has overflowed to infinity or underflowed to 0.0, or rounding left no spread."""


class NotNative(ModelError):
    """The model is valid, but the native back end cannot run it."""


@contextmanager
def blaming(line: Line) -> Iterator[None]:
    """For work done on a run's behalf while its own frame is not on the stack."""
    try:
        yield
    except ModelError as error:
        error.line = line
        raise


class InferenceWarning(UserWarning):
    """The run finished, but its answer or its cost needs the user's attention."""


def warn(message: str) -> None:
    warnings.warn_explicit(message, InferenceWarning, *user_line())
