"""Runs a profile's kernels on this device, with `emulation.cl` for the vendor's instructions."""

import re
from dataclasses import replace
from pathlib import Path

from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.runtime.driver.device import Device, get_device
from ocl_dsl.runtime.driver.executable import KernelImage

_EMULATION = (Path(__file__).parent / "emulation.cl").read_text()
_ASSEMBLY = {
    r'__asm__ volatile\("shfl.sync.bfly.b32 %0, %1, (\d+), 31, -1;" : "=r"\(y\) : "r"\(x\)\);': (
        r"y = from_lane(exchange, x, LANE ^ \1);"
    ),
    r'__asm__\("v_mad_mix_f32 %0, %1, %2, %0 op_sel:\[(.),(.),0\] op_sel_hi:\[1,1,0\]".*': (
        r"c = mad_mix(a, b, c, \1, \2);"
    ),
    r'__asm__ volatile\("mma.sync.aligned.m16n8k\d+.row.col.\w+.(\w+)\.\1\.\w+ '
    r"{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};\"\n.*\n *: "
    + ", ".join([r'"r"\((\S+)\)'] * 6)
    + r"\);": (
        r"c = ptx_\1(exchange, (uint8)(\2, \3, \4, \5, 0, 0, 0, 0), (uint2)(\6, \7).s01010101, c);"
        " c0 = c.s0, c1 = c.s1, c2 = c.s2, c3 = c.s3;"
    ),
}
_WRAPPERS = r"\b((?:xmx|wmma|mma)_(?:b?float16|int8)|shuffle_xor\d+)\("


def emulated(program, spec):
    source, vendor = program.source, spec.family.partition("-")[0].upper()
    asked = re.search(r"__attribute__\(\(intel_reqd_sub_group_size\((\d+)\)\)\)", source)
    for pattern, replacement in _ASSEMBLY.items():
        source = re.sub(pattern, replacement, source)
    source = re.sub(
        r".*overloadable.*intel_sub_group.*|.*cl_khr_fp16.*|__builtin_amdgcn_", "", source
    )
    source = re.sub(r"as_half(\d+)", r"as_short\1", source.replace(asked[0] if asked else "\0", ""))
    source = re.sub(_WRAPPERS + "(?=uint\\d* [ax])", r"\1 (__local uint* exchange, ", source)
    source = re.sub(_WRAPPERS, r"\1(exchange, ", source)
    exchange = f"  __local uint exchange[{16 * program.resources.group_size}];\n"
    source = source.replace("  const int program =", exchange + "  const int program =")
    definitions = f"#define {vendor}\n#define LANES {asked[1] if asked else 32}\n"
    return replace(program, source=definitions + _EMULATION + source, build_options=())


def emulating(name, monkeypatch):
    """A device that takes the profile's code. It has no half arithmetic, as Oclgrind has none."""
    real, spec, image_of = get_device(), PROFILES[name], KernelImage.of
    device = Device(real.index, real.handle)
    extensions = spec.extensions - {"cl_khr_fp16"}
    device.spec = replace(spec, extensions=extensions, watchdog=False, local_bytes=16 << 10)
    device.spec = replace(device.spec, max_group_size=128, compute_units=1)
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "gpu")
    monkeypatch.setattr(KernelImage, "of", lambda x: image_of(emulated(x, spec)))
    return device
