"""Our environment variables. Each is read when it is needed."""

import os
import sys
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import platformdirs

from ocl_dsl.errors import OclDslError

COMPILES, LAUNCHES, SOURCES, PASSES = 1, 2, 3, 4
_OF_LAUNCHES = [
    f"OCL_DSL_{x}" for x in ("SCHEDULE", "INTERPRET", "CHECK", "DEBUG", "TUNE", "WINOGRAD")
]

# Asking os.environ itself for six unset names takes longer than a launch.
_environment: Any = getattr(os.environ, "_data", os.environ)
_keys = _OF_LAUNCHES if _environment is os.environ else [*map(os.environ.encodekey, _OF_LAUNCHES)]


def snapshot() -> Hashable:
    """It changes when a setting does that bears on launches."""
    return tuple(map(_environment.get, _keys))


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


def cpp_compiler() -> str:
    return os.environ.get("CXX") or "c++"


def debug_level() -> int:
    return _count("OCL_DSL_DEBUG")


def debug(level: int, message: str) -> None:
    """Print the message if OCL_DSL_DEBUG has reached its rung."""
    if debug_level() >= level:
        print(f"[ocl-dsl] {message}", file=sys.stderr)
