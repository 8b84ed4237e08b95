"""AMD's GPUs. Its own drivers compile with clang, whose builtins reach the hardware."""

import re
from dataclasses import replace
from types import MappingProxyType

from ocl_dsl.codegen.spec import WIDE_ATOMICS_EXTENSION, DeviceSpec
from ocl_dsl.codegen.targets.base import Target
from ocl_dsl.codegen.targets.builtin import Builtin, inline
from ocl_dsl.codegen.targets.machine import Machine
from ocl_dsl.codegen.targets.matrix import MatrixUnit, Share
from ocl_dsl.ir.types import DType, bfloat16, float16, int8

_PLATFORM = "AMD Accelerated Parallel Processing"
_FLOAT16 = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
_HAS_DOTS = re.compile(r"90[68a]|9[45].|101[12]|103.")
_HAS_MAD_MIX = re.compile(r"90[029c]")

_GFX90C = DeviceSpec(
    "gfx90c:xnack-",
    family="amd-gcn",
    vendor="Advanced Micro Devices, Inc.",
    platform=_PLATFORM,
    compute_units=8,
    local_bytes=64 << 10,
    extensions=frozenset(
        {"cl_khr_fp16", "cl_khr_fp64", "cl_khr_subgroups", WIDE_ATOMICS_EXTENSION}
    ),
    c_standard="CL2.0",
    device_fences=True,
    exact_division=True,
    watchdog=True,
)
_RDNA_UNITS = {"gfx1035": 6, "gfx1103": 6, "gfx1151": 20, "gfx1201": 32}


class Amd(Target):
    FAMILIES = MappingProxyType(
        {
            "amd-rdna": r"gfx1\d{3}|navi\d|phoenix|rembrandt|vangogh|raphael|Radeon.* [678]\d0M",
            "amd-gcn": r"gfx[6-9]|AMD|Radeon|Advanced Micro",
        }
    )
    PROFILES = MappingProxyType(
        {"gfx90c": _GFX90C}
        | {
            name: replace(_GFX90C, name=name, family="amd-rdna", compute_units=units)
            for name, units in _RDNA_UNITS.items()
        }
    )
    has_forward_progress = True

    def __init__(self, spec: DeviceSpec) -> None:
        super().__init__(spec)
        found = re.match(r"gfx(\w+)", spec.name) if spec.platform.startswith(_PLATFORM) else None
        self._chip = found[1] if found else ""

    @property
    def machine(self) -> Machine:
        units = self.spec.compute_units
        if self.spec.family == "amd-gcn":
            # A work-item may have 256 registers, but then nothing runs while its wave waits.
            return Machine(
                units, 64, 64, reserved_registers=8, resident_items=2560, bandwidth=3.2, gigahertz=2
            )
        # Two units share a group. AMD's driver counts the pairs, and Mesa each one.
        return Machine(
            max(units // 2, 1) if self.spec.platform.startswith("rusticl") else units,
            registers=256,
            register_file=1 << 17,
            resident_items=2048,
            local_bytes=128 << 10,
            gigahertz=2.6,
        )

    def offered_shuffle_widths(self) -> tuple[int, ...]:
        """A swizzle stays within 32 lanes, so a wave may have 32 or 64."""
        return (32,) * bool(self._chip)

    def shuffle(self, distance: int) -> Builtin:
        swizzle = f"__builtin_amdgcn_ds_swizzle(as_int(x), {distance << 10 | 31:#x})"
        return inline("uint", f"shuffle_xor{distance}", "uint x", f"return as_uint({swizzle});")

    def offered_matrix_unit(self, dtype: DType) -> MatrixUnit | None:
        if dtype not in (float16, bfloat16, int8):
            return None
        if re.fullmatch(r"1[12]\w\w", self._chip):
            return _wmma(dtype, is_rdna4=self._chip.startswith("12"))
        if dtype is not bfloat16 and _HAS_DOTS.fullmatch(self._chip):
            return _packed(_dot(dtype), dtype, self.machine.lanes * 4 // dtype.itemsize)
        if dtype is float16 and _HAS_MAD_MIX.fullmatch(self._chip):
            return _packed(_mad_mix(), dtype, self.machine.lanes)
        return None


def _wmma(dtype: DType, *, is_rdna4: bool) -> MatrixUnit:
    """16 x 16 x 16, transposed. Lane 16h + r holds row r, and column r of b.

    On RDNA 3 it holds the columns 2i + h and all of K. On RDNA 4 it holds half h of both.
    """
    depth = Share(8, 0b10000) if is_rdna4 else Share(16)
    words, suffix = depth.count * dtype.itemsize // 4, "_w32" + "_gfx12" * is_rdna4
    if dtype is int8:
        total, view = "int8", f"as_int{words}"
        called = f"i32_16x16x16_iu8{suffix}(true, {view}(b), true, {view}(a), c, false)"
    else:
        kind, element = ("f16", "half") if dtype is float16 else ("bf16", "short")
        total, view = "float8", f"as_{element}{depth.count}"
        called = f"f32_16x16x16_{kind}{suffix}({view}(b), {view}(a), c)"
    name, definition, _ = inline(
        *(total, f"wmma_{dtype}", f"uint{words} a, uint{words} b, {total} c"),
        f"return __builtin_amdgcn_wmma_{called};",
    )
    return MatrixUnit(
        Builtin(name, _FLOAT16 + definition),
        rows=Share(1, 0b01111),
        columns=Share(8, 0b10000),
        depth=depth,
        rate=1024 if is_rdna4 else 512,
        b_place_bits=0b1000 if is_rdna4 else 0b0001,
        b_slot_bits=0b0111 if is_rdna4 else 0b1110,
    )


def _packed(multiply_add: Builtin, dtype: DType, rate: int) -> MatrixUnit:
    """Each lane on its own multiplies the elements of two words."""
    return MatrixUnit(multiply_add, Share(1), Share(1), Share(4 // dtype.itemsize), rate)


def _dot(dtype: DType) -> Builtin:
    if dtype is int8:
        called = "__builtin_amdgcn_sdot4(as_int(a), as_int(b), c, false)"
        return inline("int", "dot_int8", "uint a, uint b, int c", f"return {called};")
    called = "__builtin_amdgcn_fdot2(as_half2(a), as_half2(b), c, false)"
    dot = inline("float", "dot_float16", "uint a, uint b, float c", f"return {called};")
    return dot._replace(definition=_FLOAT16 + dot.definition)


def _mad_mix() -> Builtin:
    """clang avoids it because it flushes float32 subnormals, which no product of halves is."""
    steps = (
        f'__asm__("v_mad_mix_f32 %0, %1, %2, %0 op_sel:[{i},{i},0] op_sel_hi:[1,1,0]"'
        ' : "+v"(c) : "v"(a), "v"(b));'
        for i in range(2)
    )
    return inline("float", "mad_mix_float16", "uint a, uint b, float c", *steps, "return c;")
