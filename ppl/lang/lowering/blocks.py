"""The lowered form: straight-line blocks in source order, each ending in one exit."""

import ast
from typing import TypeAlias

import attrs

from ppl.lang.lowering.scopes import read

StepPattern: TypeAlias = tuple[int | str, ...]
"""An address's step, with the names of the hidden variables that hold its changing parts."""


@attrs.define
class Goto:
    target: int
    counter: str | None = None
    """If this closes a `while` loop, the count of its iterations, which the step limit bounds."""


@attrs.define
class Branch:
    test: ast.expr
    then: int
    otherwise: int = -1


@attrs.define
class Next:
    """Put the items at `index` of the sequences in `items`, or leave the loop if one has none."""

    sequences: list[str]
    index: str
    items: list[str]
    strict: bool
    body: int
    done: int = -1


@attrs.define
class Perform:
    """`target = yield from call`, for the effect `kind`, or for anything else if that is None."""

    kind: str | None
    call: ast.expr
    target: str
    step: StepPattern
    then: int


@attrs.define
class Meet:
    """A station. `observed` says that reaching it counts as one more observation, and
    `by_observe` that this is for an `observe`, not for other scores on an item of data."""

    step: StepPattern
    observed: bool
    rejoins: bool
    then: int
    by_observe: bool = False


@attrs.define
class Return:
    value: ast.expr


@attrs.define
class Raise:
    statement: ast.Raise


Exit: TypeAlias = Goto | Branch | Next | Perform | Meet | Return | Raise


@attrs.define
class Block:
    statements: list[ast.stmt]
    exit: Exit
    place: ast.AST
    """The user's syntax that the exit came from."""

    @property
    def line(self) -> int:
        return int(getattr(self.place, "lineno", 0))


def successors(exit: Exit) -> list[int]:
    match exit:
        case Goto(target) | Perform(then=target) | Meet(then=target):
            return [target]
        case Branch(_, first, second) | Next(body=first, done=second):
            return [first, second]
    return []


def exit_reads(exit: Exit) -> set[str]:
    match exit:
        case Branch(node) | Perform(_, node) | Return(node) | Raise(node):
            return read(node) | step_reads(exit)
        case Next(sequences, index):
            return {*sequences, index}
        case Goto(_, str(counter)):
            return {counter}
    return step_reads(exit)


def step_reads(exit: Exit) -> set[str]:
    parts = exit.step if isinstance(exit, Perform | Meet) else ()
    return {part for part in parts if isinstance(part, str)}


def exit_writes(exit: Exit, successor: int) -> set[str]:
    if isinstance(exit, Next) and successor == exit.body:
        return set(exit.items)
    return {exit.target} if isinstance(exit, Perform) else set()
