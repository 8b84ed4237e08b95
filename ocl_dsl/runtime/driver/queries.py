"""Reads a device's spec from its driver, or says which driver to install."""

import ctypes
import functools
import sys
from typing import Any

import pyopencl as cl

from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets import registry

_GET_DEVICE_INFO_SLOT = 3
_GET_DEVICE_INFO = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_uint, ctypes.c_size_t, ctypes.c_void_p, ctypes.c_void_p
)
_LINUX_ADVICE = """\
  Intel GPU:  sudo apt install intel-opencl-icd      (Fedora, Arch: intel-compute-runtime)
  AMD GPU:    sudo apt install mesa-opencl-icd, then set RUSTICL_ENABLE=radeonsi
              (or AMD's rocm-opencl-runtime); add yourself to the `render` group
  NVIDIA GPU: sudo apt install nvidia-opencl-icd
  Any CPU:    sudo apt install pocl-opencl-icd       (Fedora, Arch: pocl)"""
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


def identity(device: cl.Device) -> str:
    """All that decides what a driver makes of a kernel, the processor included."""
    platform = device.platform
    parts = (platform.name, platform.version, device.name, device.version, device.driver_version)
    return f"{' | '.join(parts)} | {device.native_vector_width_float}"


def kind_of(device: cl.Device) -> str:
    is_cpu = device.type & cl.device_type.CPU and not device.type & cl.device_type.GPU
    return "cpu" if is_cpu else "gpu"


def read_spec(device: cl.Device) -> DeviceSpec:
    exact = device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
    newest = {"2": "CL2.0", "3": "CL3.0"}.get(device.version.removeprefix("OpenCL ")[:1], "CL1.2")
    spec = DeviceSpec(
        name=device.name.strip(),
        kind=kind_of(device),
        vendor=device.vendor.strip(),
        driver=device.driver_version.strip(),
        platform=f"{device.platform.name} {device.platform.version}".strip(),
        compute_units=device.max_compute_units,
        max_group_size=min(device.max_work_group_size, device.max_work_item_sizes[0]),
        local_bytes=device.local_mem_size,
        max_allocation=device.max_mem_alloc_size,
        vector_width=min(max(device.native_vector_width_float, 4), 16),
        stack_bytes=256 << 10 if sys.platform == "darwin" else DeviceSpec.stack_bytes,
        extensions=frozenset(device.extensions.split()),
        c_standard=newest,
        device_fences=_has_device_fences(device, newest),
        exact_division=bool(exact),
        watchdog=kind_of(device) == "gpu",
    )
    return registry.recognised(spec, functools.partial(_query, device))


def _query(device: cl.Device, name: int, element: Any) -> tuple[int, ...]:
    """One that pyopencl does not know. It goes straight to the driver, as pyopencl may have a
    loader of its own: a device starts with a pointer to its driver's table of functions."""
    if "cl_khr_icd" not in device.platform.extensions:
        return ()
    table = ctypes.POINTER(ctypes.c_void_p).from_address(device.int_ptr)
    get_device_info = _GET_DEVICE_INFO(table[_GET_DEVICE_INFO_SLOT])
    values, length = (element * 16)(), ctypes.c_size_t()
    if get_device_info(device.int_ptr, name, ctypes.sizeof(values), values, ctypes.byref(length)):
        return ()
    return tuple(values[: length.value // ctypes.sizeof(element)])


def _has_device_fences(device: cl.Device, c_standard: str) -> bool:
    """OpenCL C 2.0 always has them, and 3.0 made them optional."""
    if c_standard != "CL3.0":
        return c_standard == "CL2.0" and device.opencl_c_version.startswith("OpenCL C 2")
    try:
        features = {feature.name for feature in device.opencl_c_features}
    except (AttributeError, cl.Error):
        return False
    return {"__opencl_c_atomic_order_acq_rel", "__opencl_c_atomic_scope_device"} <= features
