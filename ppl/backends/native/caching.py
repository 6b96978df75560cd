"""`njit(cache=True)`, with a cache that can cost a compilation but never an error."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile
from numba.core.runtime.nrt import rtsys
from numba.core.serialize import dumps

from ppl.backends.native.entries import digest, read_entry, write_entry

F = TypeVar("F", bound=Callable[..., Any])

_Files: Any = IndexDataCacheFile
_Contents: Any = CompileResultCacheImpl
_Cache: Any = FunctionCache
_runtime: Any = rtsys
_dumps: Callable[[object], bytes] = dumps


class _CheckedFiles(_Files):  # type: ignore[misc]
    """One checksummed file for each entry, named after its key.

    numba numbers its files through a shared index, and two processes that save at once can leave
    one's key pointing at the other's code.
    """

    def _path(self, key: object) -> Path:
        identity = repr((key, self._source_stamp, self._version)).encode()
        return Path(self._data_path(f"{Path(self._index_name).stem}.{digest(identity)[:24]}.nbc"))

    def save(self, key: object, data: object) -> None:
        write_entry(self._path(key), _dumps(data))

    def load(self, key: object) -> Any:
        body = read_entry(self._path(key))
        return None if body is None else pickle.loads(body)


class _LightContents(_Contents):  # type: ignore[misc]
    def reduce(self, compiled: object) -> tuple[Any, ...]:
        """Leave out the empty environments of numba's array functions, which nothing reads.

        Loading one imports its module, and with it scipy.linalg.
        """
        *rest, environments = super().reduce(compiled)
        return *rest, tuple(
            each
            for each in environments
            if each.consts or not each.globals["__name__"].startswith("numba.np.")
        )


class _SafeCache(_Cache):  # type: ignore[misc]
    _impl_class = _LightContents

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: object, context: object) -> Any:
        """numba would first load all that it can compile, but finished code needs only the runtime.

        After a miss, the compiler loads the rest itself.
        """
        _runtime.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # the folder may have become unwritable since it was chosen
            super().save_overload(signature, compiled)


def cached_kernel(**options: Any) -> Callable[[F], F]:
    """Compile with numba's options, and keep the code on disk if any cache folder is writable."""

    def decorate(function: F) -> F:
        if cells := function.__closure__:
            # Closures compiled in separate processes could otherwise load under one symbol.
            contents = _dumps([cell.cell_contents for cell in cells])
            function.__qualname__ += f"_{digest(contents)[:8]}"
        kernel: Any = numba.njit(**options)(function)
        with suppress(RuntimeError):  # numba's way of saying that no folder is
            kernel._cache = _SafeCache(function)
        compiled: F = kernel
        return compiled

    return decorate
