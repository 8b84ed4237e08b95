"""Writes files that other processes may be reading."""

import uuid
from pathlib import Path


def write_whole(path: Path, data: bytes) -> None:
    """An existing file is replaced only by a whole new one."""
    # On Windows, tempfile takes a protected folder for a clash of names, and tries on for hours.
    draft = path.with_name(f"{uuid.uuid4().hex}.part")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
