"""Our environment variables. Each is read when it is needed."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import platformdirs

from ocl_dsl.errors import OclDslError

COMPILES, LAUNCHES, SOURCES, PASSES = 1, 2, 3, 4
on_change: list[Callable[[], object]] = []
"""Called after the program has set or removed one of our variables."""


class _Watched(type(os.environ)):  # type: ignore[misc]
    """Asking for our variables at each launch would take longer than the launch."""

    def __setitem__(self, name: str, value: str) -> None:
        before = self.get(name)
        super().__setitem__(name, value)
        if value != before:
            _changed(name)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        _changed(name)


def _changed(name: str) -> None:
    for callback in on_change if name.upper().startswith("OCL_DSL_") else ():
        callback()


os.environ.__class__ = _Watched


def _choice(name: str, choices: tuple[str, ...]) -> str | None:
    value = os.environ.get(name, "").strip().lower()
    if value and value not in choices:
        raise OclDslError(f"{name} is {value!r}; it must be one of {', '.join(choices)}")
    return value or None


def _count(name: str) -> int:
    value = os.environ.get(name, "").strip() or "0"
    if not value.isdecimal():
        raise OclDslError(f"{name} is {value!r}; it must be a whole number")
    return int(value)


def default_device() -> int:
    return _count("OCL_DSL_DEVICE")


def cache_dir() -> Path:
    chosen = os.environ.get("OCL_DSL_CACHE_DIR")
    if chosen:
        return Path(chosen).expanduser()
    return platformdirs.user_cache_path("ocl-dsl", appauthor=False)


def tune() -> str | None:
    return _choice("OCL_DSL_TUNE", ("on", "off"))


def schedule() -> str | None:
    return _choice("OCL_DSL_SCHEDULE", ("cpu", "gpu"))


def winograd() -> str | None:
    return _choice("OCL_DSL_WINOGRAD", ("on", "off"))


def interpret() -> bool:
    return _choice("OCL_DSL_INTERPRET", ("0", "1")) == "1"


def check() -> bool:
    return _choice("OCL_DSL_CHECK", ("0", "1")) == "1"


def fallback() -> str:
    return _choice("OCL_DSL_FALLBACK", ("warn", "error", "silent")) or "warn"


def self_test() -> bool:
    return _choice("OCL_DSL_SELF_TEST", ("0", "1")) != "0"


def guard() -> bool:
    return _choice("OCL_DSL_GUARD", ("0", "1")) != "0"


def launch_cache() -> bool:
    return _choice("OCL_DSL_LAUNCH_CACHE", ("0", "1")) != "0"


def cpp_compiler() -> str:
    return os.environ.get("CXX") or "c++"


def debug_level() -> int:
    return _count("OCL_DSL_DEBUG")


def debug(level: int, message: str) -> None:
    """Print the message if OCL_DSL_DEBUG has reached its rung."""
    if debug_level() >= level:
        print(f"[ocl-dsl] {message}", file=sys.stderr)
