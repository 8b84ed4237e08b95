"""Builds `library.cpp` where there is a compiler, and keeps it in the cache folder."""

import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import filelock
import torch

from backend_bridge.core import internals
from ocl_dsl import settings

_SOURCE = Path(__file__).with_name("library.cpp")
_BUILD_SECONDS = 300


def load() -> ctypes.CDLL | None:
    """None if it is turned off, or cannot be had for any reason."""
    if not settings.guard() or os.name == "nt":
        return None
    try:
        library = _cached() or _built()
        return ctypes.CDLL(str(library)) if library else None
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        settings.debug(settings.COMPILES, f"no native executor: {error}")
        return None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _folder() -> Path:
    origin = f"{torch.__version__} {torch.version.git_version} {torch.__file__}"
    sources = b"".join(x.read_bytes() for x in (_SOURCE, *sorted(_SOURCE.parent.glob("*.h"))))
    return settings.cache_dir() / "native" / _digest(origin.encode() + sources)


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
    folder = _folder()
    identity = f"{compiler} {os.stat(compiler[0]).st_mtime}"
    failure = folder / f"failed-{_digest(identity.encode())}.log"
    folder.mkdir(parents=True, exist_ok=True)
    # The system releases the lock of a process that is killed.
    with filelock.FileLock(folder / "lock", 2 * _BUILD_SECONDS):
        if library := _cached():
            return library
        if failure.exists():
            raise OSError(f"it did not build; see {failure}")
        print(
            f"ocl-dsl: building the native executor, once for torch {torch.__version__}",
            file=sys.stderr,
        )
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            made = Path(scratch, "library")
            result = subprocess.run(
                [*compiler, *_options(made)], capture_output=True, timeout=_BUILD_SECONDS
            )
            if result.returncode:
                failure.write_bytes(result.stderr)
                print(
                    f"ocl-dsl: that failed, so ops run through Python; see {failure}",
                    file=sys.stderr,
                )
                return None
            return made.replace(folder / f"{_digest(made.read_bytes())}.so")


def _options(output: Path) -> list[str]:
    root = Path(torch.__file__).parent
    # A fused multiply-add would round otherwise than Python, in a command list's arithmetic.
    return [
        *("-std=c++20", "-O2", "-DNDEBUG", "-ffp-contract=off", "-shared", "-fPIC"),
        *(str(_SOURCE), "-o", str(output)),
        *(f"-I{root / 'include'}", f"-D_GLIBCXX_USE_CXX11_ABI={internals.cxx11_abi()}"),
        *(f"-L{root / 'lib'}", f"-Wl,-rpath,{root / 'lib'}", "-lc10", "-ltorch_cpu"),
    ]
