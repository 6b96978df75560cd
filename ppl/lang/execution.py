"""One run of a model, which can be paused and forked."""

import inspect
from collections.abc import Generator, Hashable
from typing import Any, Protocol, Self

import attrs

from ppl.errors import Line, ModelError
from ppl.lang.addresses import Address, Station
from ppl.lang.effects import Handler, forgotten
from ppl.lang.loops import Loops
from ppl.lang.model import Model, is_runnable
from ppl.lang.sharing import Shared

MAX_STEPS = 5_000_000
STEPS_PER_CALL = 10
"""Calls may nest `max_steps` / 10 deep, since each holds a frame."""


class Execution(Protocol):
    done: bool
    result: Any
    sent: Any
    """What the effect at which the run is paused will give back."""

    def run(self, handler: Handler) -> None:
        """Go on until the handler stops the run, it reaches a station, or it is done."""

    def fork(self) -> Self: ...

    @property
    def address(self) -> Address: ...

    @property
    def station(self) -> Station | None:
        """Where the run waits, if it is paused at a station."""

    @property
    def place(self) -> Hashable:
        """Equal for runs at equal addresses, and quicker to get."""

    @property
    def line(self) -> Line: ...


@attrs.frozen
class Setting:
    """What all runs of one model have in common."""

    shared: Shared
    max_steps: int
    loops: Loops
    instances: dict[Any, Any] = attrs.Factory(dict)
    memos: dict[Any, Any] = attrs.Factory(dict)
    """For inference that runs call: what it may reuse while they last."""


def generator_of(m: Model[Any, Any]) -> Generator[Any, Any, Any]:
    """Call the model's function. One that is no generator may pass on another's, or just return."""
    made = m.function(*m.args, **m.kwargs)
    return made if inspect.isgenerator(made) else _delegating(made)


def _delegating(made: Any) -> Generator[Any, Any, Any]:
    return (yield from made) if is_runnable(made) else made


def not_an_effect(value: object, line: Line | None = None) -> ModelError:
    remedy = (
        "Write `yield from`, not `yield`."
        if is_runnable(value)
        else ("Use `yield from` on an effect or a sub-model; to keep a value, use record().")
    )
    return ModelError(f"this yields {value!r}, which a model cannot. {remedy}", line)


def check_result(result: object, line: Line | None = None) -> None:
    """For a result that nothing will look at again."""
    if isinstance(result, Model):
        raise forgotten(f"{result.name}(...), which is returned here,", line)
    if inspect.isgenerator(result) and inspect.getgeneratorstate(result) == inspect.GEN_CREATED:
        raise forgotten(f"{result.__name__}(...), which is returned here,", line)
