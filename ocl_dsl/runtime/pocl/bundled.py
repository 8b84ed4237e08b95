"""Makes the PoCL that pip installs work on any x86-64 Linux.

It picks its built-in library by the processor's features, but its target by the processor's name.
Where its LLVM mistakes the name, the two pass vectors differently, and where it does not know it,
nothing builds. It also links with the system's development tools. It has no setting for either, so
we write two fields of its device. Their offsets hold for one binary, which we know by its name.
"""

import contextlib
import ctypes
import hashlib
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyopencl as cl

from ocl_dsl import files
from ocl_dsl.runtime.pocl import kernel_cache, linker

_VERSION = "PoCL 3.0-rc2"
_BINARY = "libpocl-21062cec.so"
"""The name holds a hash of the contents."""
_LLVM_CPU, _FINAL_LINKAGE_FLAGS = 0x280, 0x2B8

_TARGETS: dict[int, dict[str, tuple[str, ...]]] = {
    16: {"skylake-avx512": ()},
    8: {
        "haswell": ("AVX2", "FMA3", "F16C"),
        "bdver1": ("XOP", "FMA4"),
        "ivybridge": ("F16C",),
        "sandybridge": (),
    },
    4: {"penryn": ("SSE41",), "core2": ("SSSE3",), "x86-64": ()},
}
"""By the floats in a vector: what each library was compiled for, and the features that pick it."""


def target_for(vector_width: int, features: Mapping[str, bool]) -> str:
    """The width is the driver's own, as it alone decides how vectors are passed."""
    targets = _TARGETS[vector_width].items()
    return next(name for name, needed in targets if all(map(features.get, needed)))


def is_bundled(device: cl.Device) -> bool:
    return _VERSION in device.platform.version and library_of(device).name == _BINARY


def library_of(device: cl.Device) -> Path:
    """The file of a device's driver, on Linux."""
    if sys.platform != "linux":
        return Path()
    # A device starts with a pointer to its driver's table of functions.
    table, found = ctypes.c_void_p.from_address(device.int_ptr), (ctypes.c_char_p * 4)()
    ctypes.CDLL("libdl.so.2").dladdr(table, found)
    return Path(os.fsdecode(found[0] or b"")).resolve()


def repair(device: cl.Device) -> None:
    features = np._core._multiarray_umath.__cpu_features__  # type: ignore[attr-defined]
    target = target_for(device.native_vector_width_float, features)
    _set_field(device, _LLVM_CPU, _copy(target.encode() + b"\0"))
    # Where its cache cannot be written, PoCL fails before it links.
    with contextlib.suppress(OSError):
        flags = ("-shared", "-nostdlib", f"--ld-path={_linker_script()}")
        pointers = (ctypes.c_void_p * 4)(*(_copy(os.fsencode(x) + b"\0") for x in flags))
        _set_field(device, _FINAL_LINKAGE_FLAGS, _copy(bytes(pointers)))


def _set_field(device: cl.Device, offset: int, address: int) -> None:
    ctypes.c_void_p.from_address(device.int_ptr + offset).value = address


def _copy(data: bytes) -> int:
    """In C's heap, since the driver outlives Python's objects."""
    allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)(("malloc", ctypes.CDLL(None)))
    return int(ctypes.memmove(allocate(len(data)), data, len(data)))


def _linker_script() -> str:
    """It lies in PoCL's cache, from which the system must let code run in any case."""
    command = shlex.join([sys.executable or "python", "-I", "-S", linker.__file__])
    script = os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n')
    path = kernel_cache.folder() / "ocl-dsl" / f"link-{hashlib.sha256(script).hexdigest()[:16]}"
    if not os.access(path, os.X_OK) or path.read_bytes() != script:
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_whole(path, script, executable=True)
    return str(path.absolute())
