"""Digests of our own source, for the keys of what is stored."""

import functools
import hashlib
import sys
from collections.abc import Iterable
from pathlib import Path

_COMPILER_PACKAGES = ("ir", "frontend", "language", "passes", "codegen")


def digest_of(sources: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in sources:
        digest.update(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:12]


@functools.cache
def package_version(name: str) -> str:
    folder = Path(sys.modules[name].__file__ or "").parent
    return digest_of(sorted(folder.rglob("*.py"), key=Path.as_posix))


@functools.cache
def compiler_version() -> str:
    package = Path(__file__).parents[1]
    return digest_of(
        file
        for folder in _COMPILER_PACKAGES
        for file in sorted((package / folder).rglob("*.py"), key=Path.as_posix)
    )
