"""Writes and reads files that other processes may be reading."""

import hashlib
import uuid
from pathlib import Path

_DIGEST_BYTES = 32


def write_whole(path: Path, data: bytes, *, executable: bool = False) -> None:
    """An existing file is replaced only by a whole new one."""
    # On Windows, tempfile takes a protected folder for a clash of names, and tries on for hours.
    draft = path.with_name(f"{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(data)
        if executable:
            draft.chmod(0o755)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_checked(path: Path, data: bytes) -> None:
    """Store data after its checksum, making the folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, hashlib.sha256(data).digest() + data)


def read_checked(path: Path) -> bytes | None:
    """What `write_checked` stored, or None if it is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    digest, data = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return data if hashlib.sha256(data).digest() == digest else None
