"""Catch models that break the rules which make forking sound, and name the line that does."""

import functools
import gc
import inspect
import io
import itertools
import operator
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Container, Iterable
from types import CellType, FrameType, FunctionType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import Line, ModelError
from ppl.lang.bytecode import discarded_calls, global_names, nested_code
from ppl.lang.data import is_one_shot
from ppl.lang.effects import EFFECTS, forgotten
from ppl.lang.lowering.source import look_up
from ppl.lang.model import body_of
from ppl.lang.sharing import Shared, is_installed, is_users_class, is_users_function, walk

_COMMON_TYPES = (list, dict, set, deque, np.ndarray)
_COMMON_METHODS = {name for kind in _COMMON_TYPES for name in vars(kind)}


class Watch(NamedTuple):
    """Something that runs must leave as it is."""

    problem: str
    changed: Callable[[], bool]
    restore: Callable[[], object]


def check_sharing(shared: Shared, line: Line | None) -> None:
    methods = _generator_methods(shared)
    for value in shared.objects.values():
        if is_users_function(value):
            check_calls(value, methods)
        elif is_one_shot(value) and not isinstance(value, itertools.count):
            raise ModelError(
                f"the model can reach a {type(value).__name__} object, which the first run would "
                "use up. Make it a list, or pass it directly as an argument.",
                line,
            )


def _generator_methods(shared: Shared) -> set[str]:
    """The names that are generators in every class that the model is likely to meet."""
    users = [kind for kind in shared.objects.values() if isinstance(kind, type)]
    members = [item for kind in users for item in vars(kind).items()]
    plain = {name for name, member in members if not _needs_yield_from(member)}
    return {name for name, _ in members} - plain - _COMMON_METHODS


def check_calls(function: FunctionType, methods: Container[str] = ()) -> None:
    """Refuse a call of a generator whose result is thrown away."""
    codes = list(nested_code(function.__code__))
    inner = {code.co_name for code in codes[1:] if code.co_flags & inspect.CO_GENERATOR}
    owner = tuple(function.__qualname__.split(".")[:-1])
    for code in codes:
        for path, line in discarded_calls(code):
            on_self = owner and function.__code__.co_varnames[:1] == path[:1]
            callee = look_up(function, (*owner, *path[1:]) if on_self else path)
            local = path[0] in code.co_varnames + code.co_cellvars
            by_name = path[0] in inner if len(path) == 1 else local and path[-1] in methods
            if by_name or ((on_self or not local) and _needs_yield_from(callee)):
                raise forgotten(f"this {'.'.join(path)}(...)", Line(code.co_filename, line))


def _needs_yield_from(callee: object) -> bool:
    is_effect = any(callee is effect for effect in EFFECTS.values())
    return is_effect or bool(body_of(callee)) or inspect.isgeneratorfunction(callee)


def argument_watches(arguments: Iterable[Any]) -> list[Watch]:
    return _watches(
        list(walk(arguments)),
        "this changes a {} that is an argument of the model, or part of one, and all runs share "
        "those. Copy it inside the model first.",
    )


def outer_watches(shared: Shared, arguments: Iterable[Any]) -> list[Watch]:
    """On globals and closures. A run may change these, so long as no run is affected by it."""
    problem = (
        "this changes a variable or object outside the model, which all runs share, and that "
        "affects what they do. Create it inside the model, and pass it to any sub-models."
    )
    passed = {id(value): value for value in walk(arguments)}
    values = [value for key, value in shared.objects.items() if key not in passed]
    functions = [value for value in shared.objects.values() if is_users_function(value)]
    return _watches(values, problem) + [Watch(problem, *_globals_watch(f)) for f in functions]


def _watches(values: list[Any], problem: str) -> list[Watch]:
    # An object's own watch covers its attributes, and allows cached properties.
    covered = {id(getattr(value, "__dict__", None)) for value in values if _has_attributes(value)}
    return [
        Watch(problem.format(type(value).__name__), *found)
        for value in values
        if id(value) not in covered and (found := _watch(value))
    ]


def _globals_watch(function: FunctionType) -> tuple[Callable[[], bool], Callable[[], object]]:
    namespace = function.__globals__
    held = {name: namespace[name] for name in global_names(function.__code__) if name in namespace}
    return (
        lambda: any(namespace.get(name) is not value for name, value in held.items()),
        lambda: namespace.update(held),
    )


def _has_attributes(value: object) -> bool:
    users = is_users_class(type(value)) or isinstance(value, SimpleNamespace)
    return users and not isinstance(value, type)


def _watch(value: Any) -> tuple[Callable[[], bool], Callable[[], object]] | None:
    if isinstance(value, np.ndarray):
        if not value.flags.writeable or value.dtype.hasobject:
            return None
        plain = np.asarray(value)
        array = plain.copy()
        return lambda: plain.tobytes() != array.tobytes(), lambda: np.copyto(plain, array)
    if isinstance(value, list | deque | set | dict):
        held: Any = dict(value) if isinstance(value, dict) else list(value)
        refill = value.update if isinstance(value, set | dict) else value.extend
        return lambda: not _same(value, held), lambda: (value.clear(), refill(held))
    if hasattr(type(value), "iloc"):
        table = value.copy()
        return lambda: not table.equals(value), lambda: None
    if isinstance(value, CellType) and (inside := gc.get_referents(value)):
        refill = functools.partial(setattr, value, "cell_contents", inside[0])
        return lambda: not _same(gc.get_referents(value), inside), refill
    if isinstance(value, io.IOBase) and (start := _reading_position(value)) is not None:
        return lambda: _reading_position(value) != start, lambda: value.seek(start)
    if _has_attributes(value):
        attributes = _attributes(value)
        return lambda: not _same(_attributes(value), attributes), lambda: _reset(value, attributes)
    return None


def _reading_position(file: io.IOBase) -> int | None:
    try:
        return file.tell() if file.readable() else None
    except (OSError, ValueError):  # closed, a pipe, or text in the middle of a loop
        return None


def _same(now: Any, before: Any) -> bool:
    if len(now) != len(before) or isinstance(now, set):
        return len(now) == len(before) and now.issuperset(before)
    keys_match = all(map(operator.is_, now, before))
    return keys_match and (not isinstance(now, dict) or _same(now.values(), before.values()))


@functools.lru_cache(maxsize=256)
def _slots(kind: type) -> list[str]:
    members = inspect.getmembers_static(kind)
    return [name for name, slot in members if inspect.ismemberdescriptor(slot)]


def _attributes(value: Any) -> dict[str, Any]:
    kind: type = type(value)
    return {
        name: getattr(value, name)
        for name in [*getattr(value, "__dict__", ()), *_slots(kind)]
        if name != "__dict__"
        and not isinstance(getattr(kind, name, None), functools.cached_property)
        and hasattr(value, name)
    }


def _reset(value: Any, attributes: dict[str, Any]) -> None:
    for name in _attributes(value).keys() - attributes.keys():
        object.__delattr__(value, name)
    for name, item in attributes.items():
        object.__setattr__(value, name, item)


def randomness_watches(shared: Shared) -> list[Watch]:
    states: list[Callable[[], object]] = [
        random.getstate,
        functools.partial(_numpy_state, np.random.mtrand._rand._bit_generator),
    ]
    for value in shared.objects.values():
        if isinstance(value, np.random.Generator):
            states.append(functools.partial(_numpy_state, value.bit_generator))
        elif isinstance(value, np.random.RandomState):
            states.append(functools.partial(_numpy_state, value._bit_generator))
        elif type(value) is random.Random:
            states.append(value.getstate)
    return [_state_watch(state) for state in states]


def _numpy_state(bits: np.random.BitGenerator) -> bytes:
    return pickle.dumps(bits.state)


def _state_watch(state: Callable[[], object]) -> Watch:
    before = [state()]
    return Watch(
        "this draws a random number without sample(), so the algorithm cannot see or repeat it. "
        "Use `yield from sample(...)`, or seed a generator inside the model with a sampled value.",
        lambda: state() != before[0],
        lambda: before.__setitem__(0, state()),
    )


class _Found(BaseException):
    pass


def first_line_that_changes(watch: Watch, rerun: Callable[[], object]) -> Line | None:
    """Run again, looking at the watch after every line that the user wrote."""
    last: list[Line] = []

    def trace(frame: FrameType, event: str, _: object) -> Any:
        if is_installed(frame.f_code.co_filename):
            return None
        if last and watch.changed():
            raise _Found
        if event == "return" and frame.f_back and not is_installed(frame.f_back.f_code.co_filename):
            frame = frame.f_back
        last[:] = [Line(frame.f_code.co_filename, frame.f_lineno)]
        return trace

    watch.restore()
    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        rerun()
    except _Found:
        return last[0]
    except Exception:
        return None  # the change has been seen, and is the error to report
    finally:
        sys.settrace(previous)
        watch.restore()
    return None
