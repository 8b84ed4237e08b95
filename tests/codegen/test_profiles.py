import re
from dataclasses import replace

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.codegen.profiles import PROFILES, normalised_name
from ocl_dsl.codegen.targets.registry import family_of
from tests import kernels
from tests.support import ROOT

INTEL, AMD = "Intel(R) Corporation", "Advanced Micro Devices, Inc."
RUSTICL = "AMD Radeon Graphics (radeonsi, renoir, LLVM 18.1.8, DRM 3.54, 6.6.62-gentoo)"


@pytest.mark.parametrize(
    ("name", "vendor", "family"),
    [
        *((spec.name, spec.vendor, spec.family) for spec in PROFILES.values()),
        ("Apple M2 Max", "Apple", "apple"),
        ("Intel(R) Arc(TM) B580 Graphics", INTEL, "intel-arc"),
        ("Intel(R) Arc(TM) 140V GPU (16GB)", INTEL, "intel-arc"),
        ("Intel(R) Arc(TM) Graphics", INTEL, "intel-xe"),
        ("Intel(R) UHD Graphics 770", INTEL, "intel-xe"),
        ("Intel(R) Graphics [0x46a6]", INTEL, "intel-xe"),
        ("gfx90c:xnack+", AMD, "amd-gcn"),
        ("gfx1036", AMD, "amd-rdna"),
        (RUSTICL, "AMD", "amd-gcn"),
        ("Tesla T4", "NVIDIA Corporation", "nvidia"),
        ("Mali-G610", "ARM", "generic"),
    ],
)
def test_devices_are_recognised(name, vendor, family):
    assert family_of("gpu", name, vendor) == family


def test_tuning_keys_ignore_what_a_system_update_changes():
    assert normalised_name("gfx90c:xnack-") == "gfx90c"
    assert normalised_name(RUSTICL) == "AMD Radeon Graphics (radeonsi, renoir)"


def attention_for(target, *tile):
    return kernels.attention.compile(*np.zeros((4, 8), np.float32), 100, *tile, target=target)


@pytest.mark.parametrize("name", PROFILES)
def test_a_ported_attention_kernel_keeps_within_each_profile(name):
    resources = attention_for(name, 64, 64, 64).resources
    assert 0 < resources.local_bytes <= PROFILES[name].local_bytes
    assert resources.group_size <= PROFILES[name].max_group_size


def test_what_does_not_fit_local_memory_goes_to_scratch():
    """A depth of 120 cannot be cut into windows."""
    assert attention_for("m1", 128, 128, 128).resources.scratch_bytes == 0
    assert attention_for("m1", 120, 120, 120).resources.scratch_bytes > 0


def test_local_memory_is_reused():
    starts = re.findall(r"\(arena \+ (\d+)\)", attention_for("m1", 64, 64, 64).source)
    assert len(set(starts)) < len(starts)


def test_a_deep_product_is_staged_in_slices():
    arguments = kernels.matmul_arguments(*np.zeros((2, 64, 64), np.float32))
    resources = kernels.matmul.compile(*arguments, 128, 128, 64, target="m1").resources
    assert (resources.scratch_bytes, resources.local_bytes <= 32 << 10) == (0, True)


@pytest.mark.parametrize(
    ("spec", "builtins"),
    [
        (PROFILES["arc-a770"], {"intel_sub_group_shuffle_xor"}),
        (PROFILES["gfx90c"], {"__builtin_amdgcn_ds_swizzle"}),
        (PROFILES["h100"], {"shfl.sync"}),
        (replace(PROFILES["gfx90c"], platform="rusticl"), {"sub_group_reduce_add"}),
        (replace(PROFILES["h100"], untrusted=frozenset({"shuffles"})), set()),
        (PROFILES["m1"], set()),
    ],
)
def test_sub_groups_are_used_only_where_they_work(spec, builtins):
    arguments = *np.zeros((2, 8), np.float32), 8, 1.5, 1024
    source = kernels.softmax.compile(*arguments, target=spec).source
    used = r"\w*sub_group_(?:reduce|shuffle)\w+|__builtin_amdgcn\w+|shfl.sync"
    assert set(re.findall(used, source)) == builtins


def test_only_the_targets_name_a_vendor():
    vendor = re.compile(r"\b(intel|amd|nvidia|apple|pocl|xmx|wmma|ptx)|_(intel|amd|pocl)", re.I)
    folders = ("ocl_dsl/codegen", "ocl_dsl/passes", "ops_library")
    files = (file for folder in folders for file in (ROOT / folder).rglob("*.py"))
    naming = {file.parent.name for file in files if vendor.search(file.read_text("utf-8"))}
    assert naming == {"targets"}


@ocl_dsl.kernel
def through_float64(x):
    tl.store(x, tl.load(x).to(tl.float64) / 3)


def test_float64_is_refused_at_its_line_where_the_device_has_none():
    assert "double" in through_float64.compile(np.zeros(1, np.float32), target="gfx90c").source
    with pytest.raises(ocl_dsl.CompilationError, match=r"(?s)Apple M1 has no float64.*tl\.float64"):
        through_float64.compile(np.zeros(1, np.float32), target="m1")


def test_a_group_beyond_the_devices_limit_names_both_numbers():
    small = replace(PROFILES["m1"], max_group_size=64)
    with pytest.raises(ocl_dsl.OutOfResources, match="128 needed, but the limit is 64"):
        kernels.add.compile(*np.zeros((3, 8), np.float32), 8, 512, group_size=128, target=small)
