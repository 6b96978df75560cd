"""`njit(cache=True)`, with a cache that can cost a compilation but never an error."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

F = TypeVar("F", bound=Callable[..., Any])

_DIGEST_BYTES = 32
_Files: Any = IndexDataCacheFile
_Cache: Any = FunctionCache
_dumps: Callable[[object], bytes] = dumps


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


class _CheckedFiles(_Files):  # type: ignore[misc]
    """One checksummed file for each entry, named after its key.

    numba numbers its files through a shared index, and two processes that save at once can leave
    one's key pointing at the other's code.
    """

    def _name(self, key: object) -> str:
        identity = repr((key, self._source_stamp, self._version)).encode()
        return f"{Path(self._index_name).stem}.{_digest(identity).hex()[:24]}.nbc"

    def save(self, key: object, data: object) -> None:
        body = _dumps(data)
        with suppress(OSError), self._open_for_write(self._data_path(self._name(key))) as file:
            file.write(_digest(body) + body)

    def load(self, key: object) -> Any:
        with suppress(OSError):
            stored = Path(self._data_path(self._name(key))).read_bytes()
            if stored[:_DIGEST_BYTES] == _digest(body := stored[_DIGEST_BYTES:]):
                return pickle.loads(body)
        return None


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
            function.__qualname__ += f"_{_digest(contents).hex()[:8]}"
        kernel: Any = numba.njit(**options)(function)
        with suppress(RuntimeError):  # numba's way of saying that no folder is
            kernel._cache = _SafeCache(function)
        compiled: F = kernel
        return compiled

    return decorate
