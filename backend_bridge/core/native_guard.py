"""Builds `guard.cpp` where there is a compiler, and keeps it in the cache folder."""

import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from backend_bridge.core import internals
from ocl_dsl import settings

_SOURCE = Path(__file__).with_name("guard.cpp")
_BUILD_SECONDS = 120


def load() -> ctypes.CDLL | None:
    """None if it is turned off, or cannot be had for any reason."""
    if not settings.guard() or os.name == "nt":
        return None
    try:
        library = _cached() or _built()
        return ctypes.CDLL(str(library)) if library else None
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        settings.debug(settings.COMPILES, f"no native guard: {error}")
        return None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _folder() -> Path:
    origin = f"{torch.__version__} {torch.version.git_version} {torch.__file__}"
    return settings.cache_dir() / "guards" / _digest(origin.encode() + _SOURCE.read_bytes())


def _cached() -> Path | None:
    """A library is named after its content, as loading a damaged one can kill the process."""
    return next((x for x in _folder().glob("*.so") if x.stem == _digest(x.read_bytes())), None)


def _compiler() -> list[str] | None:
    command = shlex.split(settings.cpp_compiler())
    if not command or not (program := shutil.which(command[0])):
        return None
    # Without Apple's tools, `c++` is a stand-in that opens a dialog.
    if sys.platform == "darwin":
        subprocess.run(["xcode-select", "--print-path"], capture_output=True, check=True)
    return [program, *command[1:]]


def _built() -> Path | None:
    if (compiler := _compiler()) is None:
        return None
    folder, root = _folder(), Path(torch.__file__).parent
    identity = f"{compiler} {os.stat(compiler[0]).st_mtime}"
    failure = folder / f"failed-{_digest(identity.encode())}.log"
    if failure.exists():
        raise OSError(f"it did not build; see {failure}")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        made = Path(scratch, "guard")
        command = [
            *(*compiler, "-std=c++20", "-O1", "-shared", "-fPIC", str(_SOURCE), "-o", str(made)),
            *(f"-I{root / 'include'}", f"-D_GLIBCXX_USE_CXX11_ABI={internals.cxx11_abi()}"),
            *(f"-L{root / 'lib'}", f"-Wl,-rpath,{root / 'lib'}", "-lc10", "-ltorch_cpu"),
        ]
        result = subprocess.run(command, capture_output=True, timeout=_BUILD_SECONDS)
        if result.returncode:
            failure.write_bytes(result.stderr)
            raise OSError(f"it did not build; see {failure}")
        return made.replace(folder / f"{_digest(made.read_bytes())}.so")
