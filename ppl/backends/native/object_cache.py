"""Keep models' object code on disk, in a private folder of bounded size."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from ppl.backends.native.entries import digest, read_entry, write_entry

MOST_BYTES = 64 << 20
_OURS = "[0-9a-f]" * 64 + ".o*"  # with any drafts that killed processes left


def _folder() -> Path | None:
    """None unless it is this user's alone, since what it holds will be executed."""
    with suppress(OSError, RuntimeError):  # the second if there is no home
        root = os.environ.get("PPL_CACHE_DIR") or platformdirs.user_cache_dir("ppl")
        folder = Path(root).expanduser() / "models"
        folder.mkdir(stat.S_IRWXU, parents=True, exist_ok=True)
        status = folder.stat()
        if status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            return folder
    return None


def _trim(folder: Path) -> None:
    """Remove the entries that have gone unused for longest, until the rest fit."""
    entries = []
    for path in folder.glob(_OURS):
        with suppress(FileNotFoundError):  # another process may be trimming too
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)


def cached_object(key: str, build: Callable[[], bytes]) -> bytes:
    """What `build` gives, or once gave. The key must hold everything that it depends on."""
    if not (folder := _folder()):
        return build()
    path = folder / f"{digest(key.encode())}.o"
    if (code := read_entry(path)) is not None:
        with suppress(OSError):
            os.utime(path)
        return code
    write_entry(path, code := build())
    with suppress(OSError):
        _trim(folder)
    return code
