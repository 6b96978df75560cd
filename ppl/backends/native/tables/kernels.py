"""Compile kernels with numba, against a native table. What is cached serves every model."""

import functools
import hashlib
import inspect
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit, typeof
from numba.extending import overload, register_jitable

from ppl.backends.native.caching import cached_kernel
from ppl.backends.native.compiler import assembly, elementary, scans
from ppl.backends.native.tables import primitives, vectors
from ppl.backends.native.tables.pointers import Pointer
from ppl.errors import PACKAGE
from ppl.kernels import chooser, indices, offspring, sweep, table
from ppl.kernels.table import RECORDING

_word: Any = np.int64
_type_of: Any = typeof
_OPTIONS: Any = {"error_model": "numpy", "no_cfunc_wrapper": True}
_known: set[object] = set()
_specialised: dict[object, Any] = {}


def _is_inlined(function: Callable[..., Any]) -> bool:
    """A step of a few particles is so short that calls would be a good part of it."""
    modules = "ppl.backends.native.lattice.levels", offspring.__name__, indices.__name__
    return function.__module__ in modules or function in (sweep.move_index, sweep.resample)


def _stands_for(function: Callable[..., Any]) -> Callable[[Callable[..., Any]], None]:
    def register(compiled: Callable[..., Any]) -> None:
        _known.add(function)
        options = _OPTIONS | {"forceinline": _is_inlined(function)}
        overload(function, jit_options=options, strict=False)(lambda *args: compiled)

    return register


def _accept(chooser: Any, log_ratio: float) -> bool:
    return bool(log_ratio >= 0.0 or math.log(primitives.uniform(chooser)) < log_ratio)


_STAND_INS: dict[Callable[..., Any], Callable[..., Any]] = {
    chooser.uniform: lambda c: primitives.uniform(c),
    chooser.position: lambda c: primitives.uniform(c),
    chooser.below: lambda c, count: int(primitives.uniform(c) * count),
    chooser.flip: lambda c, chance: primitives.uniform(c) < chance,
    chooser.accept: _accept,
    chooser.log: lambda c, number: math.log(number) if number > 0 else -math.inf,
    chooser.exp: lambda c, log_number: math.exp(log_number),
    indices.sum_except: lambda weights, count, skipped: vectors.sum_except(
        (weights, count, skipped)
    ),
    indices.draw_except: lambda c, weights, count, skipped, total: vectors.holder_except(
        (weights, count, skipped, total, primitives.uniform(c) * total)
    ),
    offspring.accumulate: lambda weights, count: vectors.accumulate((weights, count)),
    offspring.descend: lambda c, edges, count, points, slot, parent, out: vectors.descend(
        (c, edges, count, *points, slot, parent, out)
    ),
    table.begin: lambda t, target, recording: primitives.begin(
        t.engine, _word(target), RECORDING * recording
    ),
    # The casts keep numba from compiling a copy for each constant.
    table.step: lambda t, source, target, way, donor: primitives.step(
        t.engine, _word(source), _word(target), _word(way), _word(donor)
    ),
    table.step_all: lambda t, count, sources, targets, way, donors: primitives.step_all(
        t.engine, _word(count), sources, targets, _word(way), donors
    ),
    table.rejoins: lambda t, first, second: primitives.rejoins(t.engine, first, second),
    table.copy_row: lambda t, source, target: primitives.copy_row(t.engine, source, target),
    table.coordinate: lambda t, row, index: primitives.coordinate(t.engine, row, _word(index)),
    table.rank_site: lambda t, row: primitives.rank_site(t.engine, row),
    table.check_room: lambda t, size: primitives.check_room(t.engine, size),
}
for _function, _stand_in in _STAND_INS.items():
    _stands_for(_function)(_stand_in)


def _admit(function: Any) -> set[str]:
    """Let numba compile the function and those of ours that it calls. Gives their files."""
    files, seen, pending = set(), set(), [function, *_STAND_INS.values()]
    while pending:
        function = pending.pop()
        if function in seen or function in _STAND_INS:
            continue
        seen.add(function)
        files.add(function.__code__.co_filename)
        if function not in _known:
            _known.add(function)
            register_jitable(**_OPTIONS, forceinline=_is_inlined(function))(function)
        names = function.__code__.co_names
        named = [function.__globals__.get(name) for name in names]
        modules = [vars(module) for module in named if inspect.ismodule(module)]
        named += [module.get(name) for module in modules for name in names]
        pending += (
            f for f in named if inspect.isfunction(f) and f.__code__.co_filename.startswith(PACKAGE)
        )
    return files


@functools.cache
def compiled(function: Callable[..., Any]) -> Any:
    """It takes one tuple, of the function's arguments."""
    here, kernels = Path(__file__).parent, Path(table.__file__).parent
    files = {*map(Path, _admit(function)), *kernels.glob("*.py")}
    files |= {*here.glob("*.py"), *here.parent.glob("*.py"), *here.parent.glob("lattice/*.py")}
    files |= {Path(module.__file__ or "") for module in (scans, assembly, elementary)}
    # numba's cache notices changes to this file and to closures, so a digest goes in one.
    version = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()

    def entry(arguments: Any) -> Any:
        len(version)
        return function(*arguments)

    # A stale index may name classes that are gone, so each version has its own.
    entry.__qualname__ = f"{function.__module__}.{function.__name__}.{version[:12]}"
    importable = getattr(sys.modules.get(function.__module__), function.__name__, None) is function
    return (cached_kernel if importable else njit)(**_OPTIONS)(entry)


def specialised(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """As `compiled`, but it takes only arguments of these types, and does not check them."""
    if (key := (function, _outline(arguments))) not in _specialised:
        _specialised[key] = compiled(function).compile((_type_of(arguments),))
    return _specialised[key]


def _outline(value: Any) -> object:
    """It settles numba's type, and is much quicker to find."""
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    if isinstance(value, np.ndarray):
        return _type_of(value)
    return value.kind if isinstance(value, Pointer) else type(value)
