"""Finds OpenCL devices and reads their specs, or says what to install."""

import ctypes
import os
import shutil
import sys

import pyopencl as cl

from ocl_dsl.codegen import profiles
from ocl_dsl.codegen.spec import DeviceSpec

_SUB_GROUP_SIZES_INTEL = 0x4108
_BUNDLED_VERSION = "PoCL 3.0-rc2"
_LINUX_ADVICE = """\
  Intel GPU:  sudo apt install intel-opencl-icd      (Fedora, Arch: intel-compute-runtime)
  AMD GPU:    sudo apt install mesa-opencl-icd, then set RUSTICL_ENABLE=radeonsi
              (or AMD's rocm-opencl-runtime); add yourself to the `render` group
  NVIDIA GPU: sudo apt install nvidia-opencl-icd
  Any CPU:    sudo apt install pocl-opencl-icd       (Fedora, Arch: pocl)
              The CPU driver bundled on x86-64 needs only `ld`: sudo apt install binutils"""
_ADVICE = {
    "win32": """\
  Any GPU: the current graphics driver from Intel, AMD or NVIDIA, which includes OpenCL
  Any CPU: Intel's "CPU Runtime for OpenCL Applications", from intel.com""",
    "darwin": """\
  macOS includes OpenCL, but a virtual machine has no GPU for it.
  For the CPU: conda install -c conda-forge pocl pyopencl ocl_icd_wrapper_apple""",
}


def install_advice() -> str:
    return f"Install an OpenCL driver:\n{_ADVICE.get(sys.platform, _LINUX_ADVICE)}"


def find_devices() -> list[cl.Device]:
    """GPUs first. The bundled CPU driver is used only if the system has none of its own."""
    found: list[cl.Device] = []
    for platform in _platforms():
        try:
            found += [device for device in platform.get_devices() if device not in found]
        except cl.Error:
            continue
    own = [device for device in found if _BUNDLED_VERSION not in device.platform.version]
    # Without a linker, the bundled driver aborts the process at the first launch.
    if any(_kind(device) == "cpu" for device in own) or not shutil.which("ld"):
        found = own
    return sorted(found, key=lambda device: _kind(device) == "cpu")


def _platforms() -> list[cl.Platform]:
    try:
        return list(cl.get_platforms())
    except cl.Error:
        return []


def _kind(device: cl.Device) -> str:
    is_cpu = device.type & cl.device_type.CPU and not device.type & cl.device_type.GPU
    return "cpu" if is_cpu else "gpu"


def read_spec(device: cl.Device) -> DeviceSpec:
    kind, name = _kind(device), device.name.strip()
    family = profiles.family_of(kind, name, device.vendor)
    extensions = frozenset(device.extensions.split())
    sized = "cl_intel_required_subgroup_size" in extensions
    exact = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    newest = {"2": "CL2.0", "3": "CL3.0"}.get(device.version.removeprefix("OpenCL ")[:1], "CL1.2")
    return DeviceSpec(
        name=name,
        kind=kind,
        family=family,
        vendor=device.vendor.strip(),
        driver=device.driver_version.strip(),
        platform=f"{device.platform.name} {device.platform.version}".strip(),
        compute_units=device.max_compute_units,
        max_group_size=min(device.max_work_group_size, device.max_work_item_sizes[0]),
        local_bytes=device.local_mem_size,
        max_allocation=device.max_mem_alloc_size,
        vector_width=min(max(device.native_vector_width_float, 4), 16),
        stack_bytes=256 << 10 if sys.platform == "darwin" else DeviceSpec.stack_bytes,
        sub_group_sizes=_sub_group_sizes(device) if sized else (),
        extensions=extensions,
        c_standard=newest,
        device_fences=_has_device_fences(device, newest),
        exact_division=bool(exact),
        timer_tick_ns=profiles.APPLE_TICK_NS if family == "apple" else 1.0,
        watchdog=kind == "gpu" and _has_watchdog(device, family),
    )


def _sub_group_sizes(device: cl.Device) -> tuple[int, ...]:
    """pyopencl does not know this query, so it goes to the OpenCL library that pyopencl uses."""
    sizes, length = (ctypes.c_size_t * 16)(), ctypes.c_size_t()
    try:
        library = ctypes.CDLL("OpenCL.dll" if os.name == "nt" else cl._cl.__file__)
        query, handle = library.clGetDeviceInfo, ctypes.c_void_p(device.int_ptr)
    except (AttributeError, OSError):
        return ()
    room = ctypes.c_size_t(ctypes.sizeof(sizes))
    if query(handle, _SUB_GROUP_SIZES_INTEL, room, sizes, ctypes.byref(length)):
        return ()
    return tuple(sizes[: length.value // ctypes.sizeof(ctypes.c_size_t)])


def _has_device_fences(device: cl.Device, c_standard: str) -> bool:
    """OpenCL C 2.0 always has them, and 3.0 made them optional."""
    if c_standard != "CL3.0":
        return c_standard == "CL2.0" and device.opencl_c_version.startswith("OpenCL C 2")
    try:
        features = {feature.name for feature in device.opencl_c_features}
    except (AttributeError, cl.Error):
        return False
    return {"__opencl_c_atomic_order_acq_rel", "__opencl_c_atomic_scope_device"} <= features


def _has_watchdog(device: cl.Device, family: str) -> bool:
    if family == "nvidia" and "cl_nv_device_attribute_query" in device.extensions:
        return bool(device.kernel_exec_timeout_nv)
    return True
