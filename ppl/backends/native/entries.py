"""The files of a cache: each is read back whole or not at all, and none can cause an error."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

_DIGEST_BYTES = 32


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _checksum(path: Path, body: bytes) -> bytes:
    """It covers the name, so that one entry cannot pass for another."""
    return hashlib.sha256(os.fsencode(path.name) + body).digest()


def read_entry(path: Path) -> bytes | None:
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:_DIGEST_BYTES] == _checksum(path, body := stored[_DIGEST_BYTES:]):
            return body
    return None


def write_entry(path: Path, body: bytes) -> None:
    """Other processes see the old entry or the new one, since renaming is atomic."""
    draft = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    with suppress(OSError):
        try:
            draft.write_bytes(_checksum(path, body) + body)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
