"""Finds the OpenCL devices, and puts the best first."""

import contextlib
import enum
import re
from collections.abc import Callable

import pyopencl as cl

from ocl_dsl.codegen.targets.registry import target_of
from ocl_dsl.runtime.driver import queries
from ocl_dsl.runtime.pocl import bundled, kernel_cache

_TRANSLATORS = re.compile(r"OpenCLOn12|clvk")
_EMULATORS = re.compile(r"FPGA Emulation|Basic Render Driver|llvmpipe|SwiftShader")


class _Tier(enum.IntEnum):
    GPU = enum.auto()
    TRANSLATED_GPU = enum.auto()
    CPU = enum.auto()
    BUNDLED_CPU = enum.auto()
    LAST_RESORT = enum.auto()


def find_devices() -> list[cl.Device]:
    """Every device that a driver lists, by what it says of itself."""
    kernel_cache.make_writable()
    platforms, found = list[cl.Platform](), list[cl.Device]()
    with contextlib.suppress(cl.Error):
        platforms += cl.get_platforms()
    for platform in platforms:
        with contextlib.suppress(cl.Error):
            found += [device for device in platform.get_devices() if device not in found]
    for device in filter(bundled.is_bundled, found):
        bundled.repair(device)
    return sorted(found, key=_rank)


def numbered(found: list[cl.Device], fails: Callable[[cl.Device], object]) -> list[cl.Device]:
    """Device 0 is the best that passes. The bundled driver yields to a system's one that does."""
    has_bundled = any(_tier(x) is _Tier.BUNDLED_CPU for x in found)
    if has_bundled and any(_tier(x) is _Tier.CPU and not fails(x) for x in found):
        found = [x for x in found if _tier(x) is not _Tier.BUNDLED_CPU]
    first = next((i for i, device in enumerate(found) if not fails(device)), 0)
    return found[first:] + found[:first]


def _tier(device: cl.Device) -> _Tier:
    if (
        device.version.startswith(("OpenCL 1.0", "OpenCL 1.1"))
        or not (device.available and device.compiler_available)
        or not device.type & (cl.device_type.CPU | cl.device_type.GPU)
        or _EMULATORS.search(device.name)
    ):
        return _Tier.LAST_RESORT
    if queries.kind_of(device) == "cpu":
        return _Tier.BUNDLED_CPU if bundled.is_bundled(device) else _Tier.CPU
    return _Tier.TRANSLATED_GPU if _TRANSLATORS.search(device.platform.name) else _Tier.GPU


def _rank(device: cl.Device) -> tuple[int, ...]:
    """Among GPUs: the most lanes, then one with its own memory, then the vendor's own driver."""
    if (tier := _tier(device)) > _Tier.TRANSLATED_GPU:
        return (tier,)
    machine, is_mesa = (
        target_of(queries.read_spec(device)).machine,
        device.platform.name == "rusticl",
    )
    return tier, -machine.cores * machine.lanes, device.host_unified_memory, is_mesa
