"""`njit(cache=True)`, with a cache that can cost a compilation but never an error."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

from ppl.backends.native.entries import digest, read_entry, write_entry

F = TypeVar("F", bound=Callable[..., Any])

_Files: Any = IndexDataCacheFile
_Cache: Any = FunctionCache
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


class _SafeCache(_Cache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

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
