"""Builds OpenCL C for a device, and keeps the binaries on disk."""

import contextlib
import hashlib
import os
import time
import warnings
from pathlib import Path
from typing import Any

import pyopencl as cl

from ocl_dsl import settings
from ocl_dsl.codegen.syntax import without_comments
from ocl_dsl.errors import DeviceError
from ocl_dsl.files import write_whole
from ocl_dsl.runtime import drivers
from ocl_dsl.runtime.device import Device

_DIGEST_BYTES = 32
MAX_CACHE_BYTES = 512 << 20


def folder() -> Path:
    return settings.cache_dir() / "kernels"


class Build:
    """A pyopencl kernel. A cached binary that fails in any way is built again from source."""

    def __init__(self, device: Device, name: str, source: str, options: tuple[str, ...]) -> None:
        source, spec = without_comments(source), device.spec
        identity = "\n".join([spec.platform, spec.name, spec.driver, *options, source])
        self._path = folder() / hashlib.sha256(identity.encode()).hexdigest()
        self._device = device
        self._unsaved: Any = None
        context, started = device.queue.context, time.perf_counter()
        if binary := _read(self._path):
            with contextlib.suppress(cl.Error):
                program = cl.Program(context, [device.handle], [binary])
                self.kernel: Any = cl.Kernel(_built(program, device, options), name)
                return
        try:
            self._unsaved = _built(cl.Program(context, source), device, options)
            self.kernel = cl.Kernel(self._unsaved, name)
        except cl.Error as error:
            raise DeviceError(f"{device.name} could not build {name}: {_reason(error)}") from None
        settings.debug(settings.COMPILES, f"built {name} in {time.perf_counter() - started:.2f} s")

    def save(self) -> None:
        """PoCL would compile a second time to produce a binary, and has a cache of its own."""
        program, self._unsaved = self._unsaved, None
        keeps_its_own = self._device.spec.is_pocl and os.environ.get("POCL_KERNEL_CACHE") != "0"
        if program is not None and not keeps_its_own:
            with contextlib.suppress(cl.Error, OSError):
                _write(self._path, program.binaries[program.devices.index(self._device.handle)])
                trim(MAX_CACHE_BYTES)


def trim(limit: int) -> int:
    """Delete the binaries that have gone longest without use, and return how many."""
    files = []
    for path in folder().glob("*"):
        with contextlib.suppress(OSError):
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    total, deleted = sum(size for _, size, _ in files), 0
    for _, size, path in sorted(files):
        if total > limit or not limit:
            path.unlink(missing_ok=True)
            total, deleted = total - size, deleted + 1
    return deleted


def _reason(error: Exception) -> str:
    if "unknown target CPU" in str(error):
        return f"this driver is older than the processor. {drivers.install_advice()}"
    return f"{error}\nSet OCL_DSL_DEBUG=3 to see the OpenCL C."


def _built(program: Any, device: Device, options: tuple[str, ...]) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        return program.build([*options, "-w"], devices=[device.handle], cache_dir=False)


def _read(path: Path) -> bytes | None:
    """Drivers can crash on a damaged binary, so each is stored after its checksum."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    digest, binary = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return binary if hashlib.sha256(binary).digest() == digest else None


def _write(path: Path, binary: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, hashlib.sha256(binary).digest() + binary)
