"""DSL functions whose source a program has written. It is cached, so that `ocl-tune` finds them.

The source names the library's scalar functions by their stored families, which it need not import.
"""

import contextlib
import functools
import hashlib
import linecache
import re
from pathlib import Path
from typing import Any

from ocl_dsl import settings
from ocl_dsl.files import write_whole
from ocl_dsl.frontend.source import DslFunction
from ops_library.dispatch import stored_names

PACKAGE = "generated"
"""What their modules' names start with."""
_FORMAT_1_IMPORT = re.compile(r"(?m)^from ops_library\.functions import .*$")


def _name(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:24]


def _path(name: str) -> Path:
    return settings.cache_dir() / PACKAGE / f"{name}.py"


def define(source: str) -> dict[str, Any]:
    """The names that the source defines."""
    path = _path(_name(source))
    with contextlib.suppress(OSError):
        if not path.exists() or path.read_bytes() != source.encode():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, source.encode())
    return _executed(source)


def find(name: str) -> dict[str, Any]:
    """Nothing, if the module is no longer in the cache as it was written."""
    with contextlib.suppress(OSError, UnicodeError):
        if _name(source := _path(name).read_text("utf-8")) == name:
            return _executed(source)
    return {}


def family_of(function: DslFunction) -> str | None:
    name = function.fn.__module__.removeprefix(f"{__package__}.")
    return name if name.startswith(f"{PACKAGE}.") else None


@functools.cache
def _executed(source: str) -> dict[str, Any]:
    name = _name(source)
    file, source = str(_path(name)), _FORMAT_1_IMPORT.sub("", source)
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    scope: dict[str, Any] = {"__name__": f"{__package__}.{PACKAGE}.{name}"}
    scope |= stored_names.families
    exec(compile(source, file, "exec"), scope)
    return scope
