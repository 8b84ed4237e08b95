import ctypes
from types import SimpleNamespace

import pyopencl as cl
import pytest

from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.codegen.targets.apple import TICK_NS
from ocl_dsl.codegen.targets.intel import XMX_EXTENSION
from ocl_dsl.runtime.driver import discovery, queries
from ocl_dsl.runtime.pocl import bundled

CPU, GPU = cl.device_type.CPU, cl.device_type.GPU
INTEL = "Intel(R) Corporation"


def handle(name, kind=GPU, platform="", units=8, **changes):
    described = {
        "name": name,
        "type": kind,
        "vendor": "",
        "version": "OpenCL 1.2",
        "extensions": "",
        "available": True,
        "compiler_available": True,
        "host_unified_memory": True,
        "max_compute_units": units,
        "single_fp_config": 0,
        "driver_version": "1",
        "max_work_group_size": 256,
        "max_work_item_sizes": [256],
        "local_mem_size": 32768,
        "max_mem_alloc_size": 1 << 30,
        "native_vector_width_float": 1,
    }
    platform = SimpleNamespace(name=platform, version="", extensions="cl_khr_icd")
    return SimpleNamespace(**described | changes, platform=platform)


@pytest.fixture
def numbered(monkeypatch):
    def names(*handles, failing=()):
        platforms = [SimpleNamespace(get_devices=lambda x=x: [x]) for x in handles]
        monkeypatch.setattr(cl, "get_platforms", lambda: platforms)
        found = discovery.numbered(discovery.find_devices(), lambda x: x.name in failing)
        return [device.name for device in found]

    monkeypatch.setattr(bundled, "is_bundled", lambda x: x.name == "bundled")
    monkeypatch.setattr(bundled, "repair", lambda x: None)
    return names


def test_the_bundled_driver_yields_only_to_a_systems_that_works(numbered):
    bundled, system, gpu = handle("bundled", CPU), handle("system", CPU), handle("gpu")
    assert numbered(bundled, system, gpu, gpu) == ["gpu", "system"]
    assert numbered(bundled, handle("llvmpipe", CPU)) == ["bundled", "llvmpipe"]
    assert numbered(bundled, system, failing=["system"]) == ["bundled", "system"]
    assert numbered(bundled, gpu, failing=["gpu"]) == ["bundled", "gpu"]


def test_the_best_gpu_comes_first_and_what_is_unfit_last(numbered):
    handles = [
        handle("Intel(R) Arc(TM) A770 Graphics", units=512, host_unified_memory=False),
        handle("gfx1103", units=6),
        handle("Intel(R) Iris(R) Xe Graphics", units=80),
        handle("NVIDIA GeForce RTX 4090", platform="OpenCLOn12", units=128),
        handle("cpu", CPU),
    ]
    unfit = [
        handle("AMD Radeon RX 6900", platform="Clover", units=80, version="OpenCL 1.1 Mesa"),
        handle("Intel(R) FPGA Emulation Device", cl.device_type.ACCELERATOR),
        handle("Microsoft Basic Render Driver", platform="OpenCLOn12"),
    ]
    assert numbered(*unfit, *reversed(handles)) == [x.name for x in handles + unfit]


def test_a_vendors_own_driver_comes_before_mesas(numbered):
    mesa = handle("AMD Radeon 780M (radeonsi, phoenix)", platform="rusticl", units=12)
    assert numbered(mesa, handle("gfx1103", units=6))[0] == "gfx1103"


def answering(answers):
    """The start of a driver's device: a pointer to its functions, with `clGetDeviceInfo`."""

    def get_device_info(device, name, room, values, length):
        data = bytes(answers[name])
        ctypes.memmove(values, data, len(data))
        ctypes.c_size_t.from_address(length).value = len(data)
        return 0

    function = queries._GET_DEVICE_INFO(get_device_info)
    table = (ctypes.c_void_p * 4)(0, 0, 0, ctypes.cast(function, ctypes.c_void_p))
    device = ctypes.pointer(table)
    return {"int_ptr": ctypes.addressof(device), "kept": (function, table, device)}


@pytest.mark.parametrize(
    ("architecture", "release", "family"),
    [(20, 4, "intel-arc"), (20, 1, "intel-arc"), (12, 55, "intel-arc"), (12, 71, "intel-xe")],
)
def test_an_intel_gpu_is_asked_what_it_is_with_no_loader(architecture, release, family):
    answers = {
        0x4250: ctypes.c_uint32(architecture << 22 | release << 14 | 4),
        0x4108: (ctypes.c_size_t * 2)(16, 32),
    }
    extensions = "cl_intel_device_attribute_query cl_intel_required_subgroup_size"
    name = "Intel(R) Graphics [0x64a0]"
    spec = queries.read_spec(
        handle(name, vendor=INTEL, extensions=extensions, **answering(answers))
    )
    assert (spec.family, spec.sub_group_sizes) == (family, (16, 32))


def test_a_matrix_unit_makes_an_arc():
    device = handle("Intel(R) Graphics [0xe20b]", vendor=INTEL, extensions=XMX_EXTENSION)
    assert queries.read_spec(device).family == "intel-arc"


@pytest.mark.parametrize(
    ("name", "platform", "tick"),
    [("Apple A18 Pro", "Apple", TICK_NS), ("Apple M1 (G13G B1)", "rusticl", 1)],
)
def test_only_apples_own_driver_counts_ticks(name, platform, tick):
    spec = queries.read_spec(handle(name, platform=platform))
    assert (spec.family, spec.timer_tick_ns) == ("apple", tick)


def test_the_a770_is_checked_with_exact_division_and_the_iris_xe_without():
    assert [PROFILES[x].exact_division for x in ("arc-a770", "iris-xe")] == [True, False]
