"""NVIDIA's GPUs, whose own driver takes inline PTX."""

import ctypes
from dataclasses import replace
from types import MappingProxyType

from ocl_dsl.codegen.spec import WIDE_ATOMICS_EXTENSION, DeviceSpec
from ocl_dsl.codegen.targets.base import Query, Target
from ocl_dsl.codegen.targets.builtin import Builtin, inline
from ocl_dsl.codegen.targets.machine import Machine
from ocl_dsl.codegen.targets.matrix import MatrixUnit, Share
from ocl_dsl.ir.types import DType, bfloat16, float16, int8

_COMPUTE_CAPABILITY, _HAS_TIMEOUT = 0x4000, 0x4005
_WARP, _AMPERE = 32, 8
_MMA = {
    float16: "m16n8k16.row.col.f32.f16.f16.f32",
    bfloat16: "m16n8k16.row.col.f32.bf16.bf16.f32",
    int8: "m16n8k32.row.col.s32.s8.s8.s32",
}

_H100 = DeviceSpec(
    "NVIDIA H100 80GB HBM3",
    family="nvidia",
    vendor="NVIDIA Corporation",
    platform="NVIDIA CUDA",
    generation=9,
    compute_units=132,
    max_group_size=1024,
    local_bytes=48 << 10,
    max_allocation=20276 << 20,
    extensions=frozenset({"cl_khr_fp64", WIDE_ATOMICS_EXTENSION}),
    exact_division=True,
)


class Nvidia(Target):
    FAMILIES = MappingProxyType({"nvidia": "NVIDIA"})
    PROFILES = MappingProxyType({"h100": _H100})
    has_forward_progress = True
    operations_per_launch = 2e11

    def __init__(self, spec: DeviceSpec) -> None:
        super().__init__(spec)
        self._takes_ptx = spec.platform.startswith("NVIDIA CUDA")
        if self._takes_ptx:
            self.fence = inline(
                "void", "device_fence", "", '__asm__ volatile("membar.gl;" ::: "memory");'
            )
            self.float_add = inline(
                *("uint", "native_add_float32", "volatile __global uint* place, uint x"),
                "float old;",
                '__asm__ volatile("atom.global.add.f32 %0, [%1], %2;"',
                '    : "=f"(old) : "l"(place), "f"(as_float(x)) : "memory");',
                "return as_uint(old);",
            )

    @classmethod
    def claims(cls, spec: DeviceSpec) -> bool:
        return super().claims(spec) or spec.platform.startswith("NVIDIA CUDA")

    @classmethod
    def completed(cls, spec: DeviceSpec, query: Query) -> DeviceSpec:
        if "cl_nv_device_attribute_query" not in spec.extensions:
            return spec
        major, timeout = (query(x, ctypes.c_uint32) for x in (_COMPUTE_CAPABILITY, _HAS_TIMEOUT))
        return replace(spec, generation=max(major, default=0), watchdog=all(timeout))

    @property
    def machine(self) -> Machine:
        return Machine(
            self.spec.compute_units,
            registers=255,
            resident_items=1536,
            local_bytes=96 << 10,
            bandwidth=12,
            gigahertz=1.7,
        )

    def offered_shuffle_widths(self) -> tuple[int, ...]:
        return (_WARP,) * self._takes_ptx

    def shuffle(self, distance: int) -> Builtin:
        instruction = f"shfl.sync.bfly.b32 %0, %1, {distance}, 31, -1;"
        return inline(
            *("uint", f"shuffle_xor{distance}", "uint x", "uint y;"),
            f'__asm__ volatile("{instruction}" : "=r"(y) : "r"(x));',
            "return y;",
        )

    def offered_matrix_unit(self, dtype: DType) -> MatrixUnit | None:
        """Lane 4g + t holds rows g and g + 8, columns 2t and 2t + 1, and column g of b."""
        if not (self._takes_ptx and self.spec.generation >= _AMPERE and dtype in _MMA):
            return None
        total, kind = ("int", "r") if dtype is int8 else ("float", "f")
        operands = "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3}"
        multiply_add = inline(
            *(f"{total}4", f"mma_{dtype}", f"uint4 a, uint2 b, {total}4 c"),
            f"{total} c0 = c.s0, c1 = c.s1, c2 = c.s2, c3 = c.s3;",
            f'__asm__ volatile("mma.sync.aligned.{_MMA[dtype]} {operands};"',
            "    : " + ", ".join(f'"+{kind}"(c{i})' for i in range(4)),
            '    : "r"(a.s0), "r"(a.s2), "r"(a.s1), "r"(a.s3), "r"(b.s0), "r"(b.s1));',
            f"return ({total}4)(c0, c1, c2, c3);",
        )
        return MatrixUnit(
            multiply_add,
            rows=Share(2, 0b11100),
            columns=Share(2, 0b00011),
            depth=Share(8 // dtype.itemsize, 0b00011),
            rate=2048 // dtype.itemsize,
            b_place_bits=0b11000,
            b_slot_bits=0b00100,
        )
