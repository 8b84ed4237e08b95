"""Intel's GPUs, and its runtime for CPUs, which has their sub-groups."""

import ctypes
from dataclasses import replace
from types import MappingProxyType

from ocl_dsl.codegen.spec import WIDE_ATOMICS_EXTENSION, DeviceSpec
from ocl_dsl.codegen.syntax.expressions import Expression, call
from ocl_dsl.codegen.targets.base import Query, Target
from ocl_dsl.codegen.targets.builtin import Builtin, inline
from ocl_dsl.codegen.targets.machine import Machine
from ocl_dsl.codegen.targets.matrix import MatrixUnit, Share
from ocl_dsl.ir.types import DType, bfloat16, float16, int8

XMX_EXTENSION = "cl_intel_subgroup_matrix_multiply_accumulate"
_SIZED, _BLOCK_READS = "cl_intel_required_subgroup_size", "cl_intel_subgroup_local_block_io"
_FLOAT_ATOMICS, _INTEGER_DOTS = "cl_ext_float_atomics", "cl_khr_integer_dot_product"
_SUB_GROUP_SIZES, _IP_VERSION = 0x4108, 0x4250
_ALCHEMIST, _XE2 = {(12, 55), (12, 56), (12, 57)}, 20
_XMX_KINDS = {float16: "f16", bfloat16: "bf16", int8: "i8"}
_USUAL_REGISTERS = 128

_IRIS_XE = DeviceSpec(
    "Intel(R) Iris(R) Xe Graphics",
    family="intel-xe",
    vendor="Intel(R) Corporation",
    compute_units=96,
    max_group_size=512,
    local_bytes=64 << 10,
    max_allocation=3250 << 20,
    sub_group_sizes=(8, 16, 32),
    extensions=frozenset(
        {"cl_khr_fp16", "cl_intel_subgroups", WIDE_ATOMICS_EXTENSION}
        | {_SIZED, _BLOCK_READS, _INTEGER_DOTS}
    ),
    c_standard="CL3.0",
    device_fences=True,
    watchdog=True,
)
_METEOR_LAKE = replace(
    _IRIS_XE,
    name="Intel(R) Arc(TM) Graphics",
    compute_units=128,
    max_group_size=1024,
    extensions=_IRIS_XE.extensions | {"cl_khr_fp64"},
    exact_division=True,
)
_A770 = replace(
    _METEOR_LAKE,
    name="Intel(R) Arc(TM) A770 Graphics",
    family="intel-arc",
    compute_units=512,
    max_allocation=4 << 30,
    extensions=_IRIS_XE.extensions | {XMX_EXTENSION, _FLOAT_ATOMICS},
)
_B580 = replace(
    _A770,
    name="Intel(R) Arc(TM) B580 Graphics",
    compute_units=160,
    local_bytes=128 << 10,
    sub_group_sizes=(16, 32),
    extensions=_A770.extensions | {"cl_khr_fp64"},
)


class Intel(Target):
    FAMILIES = MappingProxyType(
        {
            # Meteor Lake's integrated GPU is also called Arc, but has no model number.
            "intel-arc": r"Intel.*Arc.*\b([AB]\d{2,3}M?|\d{3}[VT])\b|Intel.*\b(DG2|BMG)\b",
            "intel-xe": r"Intel",
        }
    )
    PROFILES = MappingProxyType(
        {
            "arc-a770": _A770,
            "arc-b580": _B580,
            "lunar-lake": replace(_B580, name="Intel(R) Arc(TM) 140V GPU", compute_units=64),
            "meteor-lake": _METEOR_LAKE,
            "iris-xe": _IRIS_XE,
        }
    )
    has_forward_progress = True

    def __init__(self, spec: DeviceSpec) -> None:
        super().__init__(spec)
        self._is_arc = spec.family == "intel-arc"
        self._lanes = min(spec.sub_group_sizes, default=8)
        # Other devices that list the extension may answer it with a loop of their own.
        if self._is_arc and _FLOAT_ATOMICS in spec.extensions and spec.device_fences:
            self.float_add = inline(
                *("uint", "native_add_float32", "volatile __global uint* place, uint x"),
                "return as_uint(atomic_fetch_add_explicit((volatile __global atomic_float*)place,",
                "    as_float(x), memory_order_relaxed, memory_scope_device));",
            )._replace(needs_newest_c=True)

    @classmethod
    def claims(cls, spec: DeviceSpec) -> bool:
        return super().claims(spec) or "cl_intel_subgroups" in spec.extensions

    @classmethod
    def completed(cls, spec: DeviceSpec, query: Query) -> DeviceSpec:
        """A GPU may be named by its PCI id alone, but tells its architecture and release."""
        if _SIZED in spec.extensions:
            spec = replace(spec, sub_group_sizes=query(_SUB_GROUP_SIZES, ctypes.c_size_t))
        tells = spec.kind == "gpu" and "cl_intel_device_attribute_query" in spec.extensions
        version = max(query(_IP_VERSION, ctypes.c_uint32) if tells else (), default=0)
        architecture, release = version >> 22, version >> 14 & 0xFF
        is_arc = architecture >= _XE2 or (architecture, release) in _ALCHEMIST
        is_arc |= spec.kind == "gpu" and XMX_EXTENSION in spec.extensions
        return replace(spec, family="intel-arc") if is_arc else spec

    @property
    def machine(self) -> Machine:
        """A compute unit is one vector engine. An Xe core has 128 lanes of them."""
        if self.spec.kind == "cpu":
            return super().machine
        has_large_registers = self.matrix_unit(float16) is not None
        return Machine(
            max(self.spec.compute_units * self._lanes // 128, 1),
            wave=self._lanes,
            registers=_USUAL_REGISTERS * (1 + has_large_registers),
            reserved_registers=128 // self._lanes,
            register_file=1 << 17,
            resident_items=2048,
            local_bytes=128 << 10,
            banks=16,
            bandwidth=8.4,
            gigahertz=2.1 if self._is_arc else 1.5,
        )

    @property
    def vector_width(self) -> int | None:
        """The CPU runtime makes its vectors of neighbouring work-items, which must hold scalars."""
        return 1 if self.spec.kind == "cpu" else None

    @property
    def operations_per_launch(self) -> float:
        return 2e11 if self._is_arc else super().operations_per_launch

    def single_item_attributes(self) -> list[Expression]:
        """The CPU runtime's vectoriser crashes on some of our vector code."""
        return [call("intel_vec_len_hint", 1)] * ("cl_intel_vec_len_hint" in self.spec.extensions)

    def offered_shuffle_widths(self) -> tuple[int, ...]:
        """A wider sub-group leaves each work-item fewer registers."""
        is_offered = {"cl_intel_subgroups", _SIZED} <= self.spec.extensions
        return tuple(n for n in (16, 8) if is_offered and n in self.spec.sub_group_sizes)

    def shuffle(self, distance: int) -> Builtin:
        called = f"intel_sub_group_shuffle_xor(x, {distance}u)"
        return inline("uint", f"shuffle_xor{distance}", "uint x", f"return {called};")

    def sub_group_attributes(self, size: int) -> list[Expression]:
        return [call("intel_reqd_sub_group_size", size)]

    def register_options(self, registers: int) -> tuple[str, ...]:
        """Twice the registers cost half of the threads."""
        is_needed = self.machine.registers > _USUAL_REGISTERS and registers > _USUAL_REGISTERS
        return ("-cl-intel-256-GRF-per-thread",) * is_needed

    def offered_matrix_unit(self, dtype: DType) -> MatrixUnit | None:
        extensions = self.spec.extensions
        if XMX_EXTENSION in extensions and self._lanes in (8, 16) and dtype in _XMX_KINDS:
            return self._xmx(dtype)
        if dtype is int8 and _INTEGER_DOTS in extensions and self.spec.kind == "gpu":
            called = "as_int(as_uint(dot_4x8packed_ss_int(a, b)) + as_uint(c))"
            dot = inline("int", "dot_int8", "uint a, uint b, int c", f"return {called};")
            return MatrixUnit(dot, Share(1), Share(1), Share(4), rate=512)
        return None

    def _xmx(self, dtype: DType) -> MatrixUnit:
        """Transposed: a lane holds one row, and an equal share of each of b's 8 columns.

        The instruction is defined only at the device's smallest size of sub-group.
        """
        lanes, kind, depth = self._lanes, _XMX_KINDS[dtype], 32 // dtype.itemsize
        builtin = f"intel_sub_group_{kind}_{kind}_matrix_mad_k{depth}"
        total = "int8" if dtype is int8 else "float8"
        words, shares = ("uint8", "int8") if lanes == 8 else ("uint4", "short8")
        name, definition, _ = inline(
            *(total, f"xmx_{dtype}", f"uint8 a, {words} b, {total} c"),
            f"return {builtin}(as_{shares}(b), as_int8(a), c);",
        )
        # Older drivers have the builtin without declaring it.
        declaration = f"{total} __attribute__((overloadable)) {builtin}({shares}, int8, {total});\n"
        reader, element = ("read8", "uint") if lanes == 8 else ("read_us8", "ushort")
        read_b = inline(
            *(words, "block_read", "const __local void* start"),
            f"return as_{words}(intel_sub_group_block_{reader}((const __local {element}*)start));",
        )
        return MatrixUnit(
            Builtin(name, declaration + definition),
            rows=Share(1, lanes - 1),
            columns=Share(8),
            depth=Share(depth),
            rate=4096 // dtype.itemsize,
            b_depth_bits=lanes - 1,
            read_b=read_b if _BLOCK_READS in self.spec.extensions else None,
        )
