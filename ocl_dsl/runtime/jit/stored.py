"""Keeps the library's compiled kernels on disk, so that a new process skips our compiler.

A user's kernel may call any Python while it is compiled, so nothing short of compiling it says
what it will be.
"""

import contextlib
import hashlib
import pickle
from dataclasses import fields
from pathlib import Path
from typing import Any

from ocl_dsl import files
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir.types import DType
from ocl_dsl.runtime.driver import binaries
from ocl_dsl.runtime.jit.binding import Signature
from ocl_dsl.runtime.versions import package_version

_OURS = __name__.partition(".")[0]


class _Foreign(Exception):
    """The sources of the library and the compiler do not say all about a constant."""


def path_for(
    kernel: DslFunction,
    signature: Signature,
    spec: DeviceSpec,
    schedule: str,
    options: ScheduleOptions,
) -> Path | None:
    packages = _package_of(kernel), _OURS
    settings = [[getattr(x, field.name) for field in fields(x)] for x in (spec, options)]
    try:
        key = _described([kernel, signature.wide, *signature.types.values(), *settings], packages)
    except _Foreign:
        return None
    key += " ".join([schedule, *map(package_version, packages)])
    return binaries.folder() / f"{hashlib.sha256(key.encode()).hexdigest()}.ir"


def load(path: Path) -> Any:
    data = binaries.read(path)
    return data and pickle.loads(data)


def save(path: Path, compiled: Any) -> None:
    with contextlib.suppress(OSError):
        files.write_checked(path, pickle.dumps(compiled, pickle.HIGHEST_PROTOCOL))
        binaries.trim_now_and_then()


def _package_of(function: DslFunction) -> str:
    return str(function.fn.__globals__.get("__name__")).partition(".")[0]


def _described(value: Any, packages: tuple[str, ...]) -> str:
    if isinstance(value, DslFunction):
        module, name = value.fn.__globals__, value.__name__
        if _package_of(value) not in packages or module.get(name) is not value:
            raise _Foreign
        return f"{module['__name__']}.{name}"
    if isinstance(value, tuple | list | frozenset):
        items = [_described(x, packages) for x in value]
        return f"{value.__class__}{sorted(items) if isinstance(value, frozenset) else items}"
    if type(value) not in (bool, int, float, str, type(None), DType):
        raise _Foreign
    return repr(value)
