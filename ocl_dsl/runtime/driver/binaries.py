"""Builds OpenCL C for a device, and keeps the binaries on disk."""

import contextlib
import hashlib
import itertools
import os
import time
import warnings
from pathlib import Path
from typing import Any

import pyopencl as cl

from ocl_dsl import files, settings
from ocl_dsl.codegen.syntax.printer import without_comments
from ocl_dsl.errors import DeviceError
from ocl_dsl.runtime.driver import queries
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.pocl import headers, kernel_cache

MAX_CACHE_BYTES = 512 << 20
_SAVES_PER_TRIM = 64
_saves = itertools.count()


def folder() -> Path:
    return settings.cache_dir() / "kernels"


def has_own_cache(device: Device) -> bool:
    return device.target.caches_binaries and kernel_cache.is_enabled()


def _path(device: Device, source: str, options: tuple[str, ...]) -> Path:
    identity = "\n".join([queries.identity(device.handle), *options, source])
    return folder() / hashlib.sha256(identity.encode()).hexdigest()


def is_cached(device: Device, source: str, options: tuple[str, ...]) -> bool:
    path = _path(device, without_comments(source), options)
    return os.path.exists(kernel_cache.record_of(path.name) if has_own_cache(device) else path)


def read(path: Path) -> bytes | None:
    """It then counts as the most recently used."""
    with contextlib.suppress(OSError):
        os.utime(path)
    return files.read_checked(path)


class Build:
    """A pyopencl kernel. A cached binary that fails in any way is built again from source."""

    def __init__(self, device: Device, name: str, source: str, options: tuple[str, ...]) -> None:
        source, started = without_comments(source), time.perf_counter()
        self._path = _path(device, source, options)
        self._device = device
        self._unsaved: Any = None
        context = device.bare_queue.context
        try:
            if has_own_cache(device):
                entry = kernel_cache.Entry(self._path.name)
                source, more = headers.trimmed(device.handle, entry.marked(source))
                program = self._built(cl.Program(context, source), options + more)
                self.kernel: Any = cl.Kernel(program, name)
                entry.was_built()
            elif kernel := self._load(name, options):
                self.kernel = kernel
                return
            else:
                self._unsaved = self._built(cl.Program(context, source), options)
                self.kernel = cl.Kernel(self._unsaved, name)
        except cl.Error as error:
            raise DeviceError(
                f"{device.name} could not build {name}: {error}\n"
                "Set OCL_DSL_DEBUG=3 to see the OpenCL C."
            ) from None
        settings.debug(settings.COMPILES, f"built {name} in {time.perf_counter() - started:.2f} s")

    def save(self) -> None:
        program, self._unsaved = self._unsaved, None
        if program is not None:
            with contextlib.suppress(cl.Error, OSError):
                binary = program.binaries[program.devices.index(self._device.handle)]
                files.write_checked(self._path, binary)
                trim(MAX_CACHE_BYTES)

    def _load(self, name: str, options: tuple[str, ...]) -> Any:
        """Drivers can crash on a damaged binary, so each is stored with a checksum."""
        if binary := read(self._path):
            with contextlib.suppress(cl.Error):
                context = self._device.bare_queue.context
                program = cl.Program(context, [self._device.handle], [binary])
                return cl.Kernel(self._built(program, options), name)
        return None

    def _built(self, program: Any, options: tuple[str, ...]) -> Any:
        # Not every driver keeps a program alive for its kernels.
        self.program = program
        # `catch_warnings` would not do, as several threads build at once.
        warnings.filterwarnings("ignore", category=cl.CompilerWarning, module=r"pyopencl|ocl_dsl")
        return program.build([*options, "-w"], devices=[self._device.handle], cache_dir=False)


def trim_now_and_then() -> None:
    if next(_saves) % _SAVES_PER_TRIM == 0:
        trim(MAX_CACHE_BYTES)


def trim(limit: int) -> int:
    """Delete the binaries that have gone longest without use, and return how many."""
    found = []
    for path in folder().glob("*"):
        with contextlib.suppress(OSError):
            status = path.stat()
            found.append((status.st_mtime, status.st_size, path))
    total, deleted = sum(size for _, size, _ in found), 0
    for _, size, path in sorted(found):
        if total > limit or not limit:
            with contextlib.suppress(OSError):
                path.unlink()
                total, deleted = total - size, deleted + 1
    return deleted
