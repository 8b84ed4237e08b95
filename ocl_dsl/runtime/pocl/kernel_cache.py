"""Keeps PoCL away from damaged entries in its own cache, on which it fails or aborts for good.

PoCL finds an entry by hashing the program. So each program gets a random mark, which is stored
with the checksums of the entry that PoCL made for it. If they no longer match, the program gets a
new mark, and with it a new entry.
"""

import atexit
import contextlib
import os
import shutil
import struct
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

from ocl_dsl import files

_PROGRAM = "program.bc"


def is_enabled() -> bool:
    return os.environ.get("POCL_KERNEL_CACHE") != "0"


def folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("POCL_CACHE_DIR") or Path(caches, "pocl", "kcache"))


def make_writable() -> None:
    """PoCL lists no device if it cannot write its cache, as under a read-only home."""
    nearest = next(x for x in (folder(), *folder().absolute().parents) if os.path.exists(x))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        os.environ["POCL_CACHE_DIR"] = temporary = tempfile.mkdtemp(prefix="ocl-dsl-pocl-")
        atexit.register(_remove, temporary, os.getpid())


def _remove(temporary: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(temporary, ignore_errors=True)


def record_of(key: str) -> Path:
    return folder() / "ocl-dsl" / key


class Entry:
    """`key` stands for the driver, the processor, the source and its options."""

    def __init__(self, key: str) -> None:
        self._root = folder()
        self._record = record_of(key)
        stored = files.read_checked(self._record)
        self._mark, self._place, *sums = stored.decode().split("\n") if stored else ("", "")
        self._sums = dict(line.split(" ") for line in sums)
        if self._place and not self._is_intact():
            shutil.rmtree(self._root / self._place, ignore_errors=True)
            stored, self._place, self._sums = None, "", {}
        self._is_new = stored is None
        if self._is_new:
            self._mark = uuid.uuid4().hex[:12]

    def marked(self, source: str) -> str:
        return f"{source}__kernel void mark_{self._mark}(void) {{}}\n"

    def was_built(self) -> None:
        """PoCL adds the machine code at the first launch, so a new entry is read again at exit."""
        if self._is_new:
            with contextlib.suppress(OSError):
                self._place = self._find()
        self._add_sums()
        if len(self._sums) == 1:
            atexit.register(self._add_sums)

    def _files(self) -> dict[str, Path]:
        entry = self._root / self._place
        found = [entry / _PROGRAM, *entry.glob("*/*/*.so")] if self._place else []
        return {path.relative_to(entry).as_posix(): path for path in found}

    def _is_intact(self) -> bool:
        try:
            return all(
                _checksum(path) == self._sums[name] if name in self._sums else _is_whole(path)
                for name, path in self._files().items()
            )
        except OSError:
            return False

    def _add_sums(self) -> None:
        with contextlib.suppress(OSError):
            found = self._files()
            added = {name: _checksum(found[name]) for name in found.keys() - self._sums.keys()}
            if added or self._is_new:
                self._sums, self._is_new = self._sums | added, False
                lines = [self._mark, self._place, *map(" ".join, self._sums.items())]
                files.write_checked(self._record, "\n".join(lines).encode())

    def _find(self) -> str:
        for prefix in _newest_first(self._root, "??"):
            for entry in _newest_first(prefix, "*"):
                with contextlib.suppress(OSError):
                    if self._mark.encode() in (entry / _PROGRAM).read_bytes():
                        return f"{prefix.name}/{entry.name}"
        return ""


def _newest_first(parent: Path, pattern: str) -> Iterator[Path]:
    times = {}
    for path in parent.glob(pattern):
        with contextlib.suppress(OSError):
            times[path] = path.stat().st_mtime_ns
    return iter(sorted(times, key=times.__getitem__, reverse=True))


def _checksum(path: Path) -> str:
    return f"{zlib.crc32(path.read_bytes()):08x}"


def _is_whole(library: Path) -> bool:
    """For one that a killed process left without a checksum: whether it was cut short."""
    data = library.read_bytes()
    if not data.startswith(b"\x7fELF\x02"):
        return data.startswith(b"\xcf\xfa\xed\xfe")  # Mach-O.
    try:
        start, size, count = struct.unpack_from("<32xQ14xHH", data)
        segments = (struct.unpack_from("<8xQ16xQ", data, start + i * size) for i in range(count))
        return all(offset + length <= len(data) for offset, length in segments)
    except struct.error:
        return False
