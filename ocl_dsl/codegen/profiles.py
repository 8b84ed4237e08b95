"""Device families, recognised from what drivers report, and a bundled profile for each.

A profile lets code be generated and checked for a device that is not present.
"""

import re

from ocl_dsl.codegen.spec import (
    FLOAT_ATOMICS_EXTENSION,
    MATRIX_EXTENSION,
    WIDE_ATOMICS_EXTENSION,
    DeviceSpec,
)
from ocl_dsl.errors import ArgumentError

APPLE_TICK_NS = 125 / 3
"""Apple silicon's profiling events count Mach ticks, not nanoseconds."""

_FAMILIES = {
    "apple": r"^Apple\b",
    # Meteor Lake's integrated GPU is also called Arc, but has no model number.
    "intel-arc": r"Intel.*Arc.*\b([AB]\d{2,3}M?|\d{3}[VT])\b|Intel.*\b(DG2|BMG)\b",
    "intel-xe": r"Intel",
    "amd-rdna": r"gfx1\d{3}|navi\d|phoenix|rembrandt|vangogh|raphael|Radeon.* [678]\d0M",
    "amd-gcn": r"gfx[6-9]|AMD|Radeon|Advanced Micro",
    "nvidia": r"NVIDIA",
}
_ALCHEMIST, _XE2 = {(12, 55), (12, 56), (12, 57)}, 20
_VOLATILE_PARTS = re.compile(r":(xnack|sramecc)[+-]|, (LLVM|DRM) [^)]*")

_INTEL = frozenset(
    {"cl_khr_fp16", "cl_intel_subgroups", "cl_intel_required_subgroup_size", WIDE_ATOMICS_EXTENSION}
)
_AMD = frozenset({"cl_khr_fp16", "cl_khr_fp64", "cl_khr_subgroups", WIDE_ATOMICS_EXTENSION})


def family_of(
    kind: str, name: str, vendor: str, extensions: frozenset[str] = frozenset(), ip_version: int = 0
) -> str:
    """An Intel GPU may be named by its PCI id alone, but tells its architecture and release."""
    if kind == "cpu":
        return "cpu"
    architecture, release = ip_version >> 22, ip_version >> 14 & 0xFF
    is_arc = architecture >= _XE2 or (architecture, release) in _ALCHEMIST
    if is_arc or MATRIX_EXTENSION in extensions:
        return "intel-arc"
    for text in (name, vendor):
        for family, pattern in _FAMILIES.items():
            if re.search(pattern, text):
                return family
    return "generic"


def normalised_name(name: str) -> str:
    """The name without the parts that change with a system update or a boot option."""
    return " ".join(_VOLATILE_PARTS.sub("", name).split())


PROFILES = {
    "arc-a770": DeviceSpec(
        "Intel(R) Arc(TM) A770 Graphics",
        family="intel-arc",
        vendor="Intel(R) Corporation",
        compute_units=512,
        max_group_size=1024,
        local_bytes=64 << 10,
        max_allocation=4 << 30,
        sub_group_sizes=(8, 16, 32),
        extensions=_INTEL | {MATRIX_EXTENSION, FLOAT_ATOMICS_EXTENSION},
        c_standard="CL3.0",
        device_fences=True,
        exact_division=True,
        watchdog=True,
    ),
    "iris-xe": DeviceSpec(
        "Intel(R) Iris(R) Xe Graphics",
        family="intel-xe",
        vendor="Intel(R) Corporation",
        compute_units=96,
        max_group_size=512,
        local_bytes=64 << 10,
        max_allocation=3250 << 20,
        sub_group_sizes=(8, 16, 32),
        extensions=_INTEL,
        c_standard="CL3.0",
        device_fences=True,
        watchdog=True,
    ),
    "gfx90c": DeviceSpec(
        "gfx90c:xnack-",
        family="amd-gcn",
        vendor="Advanced Micro Devices, Inc.",
        compute_units=8,
        local_bytes=64 << 10,
        extensions=_AMD,
        c_standard="CL2.0",
        device_fences=True,
        exact_division=True,
        watchdog=True,
    ),
    "gfx1103": DeviceSpec(
        "gfx1103",
        family="amd-rdna",
        vendor="Advanced Micro Devices, Inc.",
        compute_units=6,
        local_bytes=64 << 10,
        extensions=_AMD,
        c_standard="CL2.0",
        device_fences=True,
        exact_division=True,
        watchdog=True,
    ),
    "m1": DeviceSpec(
        "Apple M1",
        family="apple",
        vendor="Apple",
        compute_units=8,
        max_allocation=2 << 30,
        exact_division=True,
        timer_tick_ns=APPLE_TICK_NS,
        watchdog=True,
    ),
    "h100": DeviceSpec(
        "NVIDIA H100 80GB HBM3",
        family="nvidia",
        vendor="NVIDIA Corporation",
        platform="NVIDIA CUDA",
        compute_units=132,
        max_group_size=1024,
        local_bytes=48 << 10,
        max_allocation=20276 << 20,
        extensions=frozenset({"cl_khr_fp64", WIDE_ATOMICS_EXTENSION}),
        exact_division=True,
    ),
}


def profile(name: str) -> DeviceSpec:
    if name not in PROFILES:
        raise ArgumentError(f"there is no profile {name!r}; choose from {', '.join(PROFILES)}")
    return PROFILES[name]
