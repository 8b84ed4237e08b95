"""`dot` of half floats on Intel's XMX units (cl_intel_subgroup_matrix_multiply_accumulate).

One call adds an 8 x 16 block of A times a 16 x N block of B, where N is the sub-group's size.
Lane n holds column n of B and of the result, and an equal share of each row of A.
"""

from collections.abc import Callable

from ocl_dsl.codegen.gpu.group import Group
from ocl_dsl.codegen.gpu.layout import AxisLayout, Layout
from ocl_dsl.codegen.opencl.memory import Memory
from ocl_dsl.codegen.opencl.terms import Sum, lanes
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.syntax import printer
from ocl_dsl.codegen.syntax.expressions import Name
from ocl_dsl.codegen.syntax.statements import Declare
from ocl_dsl.codegen.targets.intel import XMX_EXTENSION
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.nodes import Op
from ocl_dsl.ir.types import bfloat16, float32

ROWS, DEPTH = 8, 16


def sub_group_size(spec: DeviceSpec) -> int:
    """The extension is defined only at the device's smallest size."""
    return min(spec.sub_group_sizes)


def accepts(dot: Op, spec: DeviceSpec, group_size: int) -> bool:
    (rows, depth), columns = dot.operands[0].shape, dot.result.shape[1]
    return (
        XMX_EXTENSION in spec.extensions
        and dot.operands[0].dtype.is_half()
        and group_size >= sub_group_size(spec)
        and not (rows % ROWS or depth % DEPTH or columns == 1)
    )


def layout(dot: Op, spec: DeviceSpec, group_size: int) -> Layout:
    (rows, columns), lanes_across = dot.result.shape, sub_group_size(spec)

    def blocks(across: int) -> tuple[int, int]:
        down, wide = cdiv(rows, ROWS * (group_size // across)), cdiv(columns, across)
        return down * wide, down + wide

    choices = (lanes_across << bit for bit in range((group_size // lanes_across).bit_length()))
    across = min(choices, key=blocks)
    return AxisLayout(rows, ROWS, group_size // across, across), AxisLayout(columns, 1, across, 1)


def write_dot(
    group: Group,
    dot: Op,
    tile: Layout,
    totals: Memory,
    operands: list[tuple[Memory, int]],
) -> None:
    """Add the product to `totals`. Each operand comes with its pitch and is contiguous along K."""
    out, size = group.out, sub_group_size(group.out.spec)
    kind = "bf16" if dot.operands[0].dtype is bfloat16 else "f16"
    builtin, a_type = (
        f"intel_sub_group_{kind}_{kind}_matrix_mad_k16",
        "int8" if size == 8 else "short8",
    )
    # Some drivers have the builtin without declaring it.
    out.require(f"float8 __attribute__((overloadable)) {builtin}({a_type} a, int8 b, float8 c);")
    share = DEPTH // size
    lane = group.place(AxisLayout(size, 1, size, 1))
    (a, a_pitch), (b, b_pitch) = operands
    read_a, read_b = _bits(a, share), _bits(b, DEPTH)
    with out.loop(dot.operands[0].shape[1] // DEPTH, "k", 2) as turn:
        for row in group.coordinates(tile[0], ROWS):
            start = row.position.uniform * a_pitch + turn * DEPTH + lane * share
            shares = ", ".join(read_a(start + i * a_pitch) for i in range(ROWS))
            left = out.names.fresh("a")
            out.line(Declare(f"const {a_type}", left, Name(f"({a_type})({shares})")))
            for column in group.coordinates(tile[1], 1):
                right = read_b(column.position * b_pitch + turn * DEPTH)
                index = (row.slot.uniform + lanes(ROWS)) * tile[1].slots + column.slot
                call = f"{builtin}({left}, {right}, {printer.text(totals.reading(index))})"
                totals.write(index, out.snapshot(float32, ROWS, Name(call)))


def _bits(memory: Memory, count: int) -> Callable[[Sum], str]:
    """Reads `count` half floats as the integer type of their total size."""
    memory.touch(writes=False)
    packed = {1: "short", 2: "int", DEPTH: "int8"}[count]

    def read(index: Sum) -> str:
        address = f"({memory.name} + ({printer.text(memory.place(index))}))"
        if count == DEPTH:
            return f"vload8(0, ({memory.space} int*){address})"
        return f"*({memory.space} {packed}*){address}"

    return read
