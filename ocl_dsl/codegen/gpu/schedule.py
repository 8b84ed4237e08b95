"""Stages spread over the work-items of a group."""

from collections.abc import Set

from ocl_dsl.codegen.evaluator import Coordinates, Evaluator, flat_index
from ocl_dsl.codegen.gpu import barriers, dot, local_memory, xmx
from ocl_dsl.codegen.gpu.assignment import Node, assign_layouts
from ocl_dsl.codegen.gpu.group import Group, holds, register_index
from ocl_dsl.codegen.gpu.layout import Layout, register_tiled, slots
from ocl_dsl.codegen.gpu.local_memory import SharedArray
from ocl_dsl.codegen.gpu.reduce import Reduction
from ocl_dsl.codegen.gpu.staging import Staging
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.memory import Memory
from ocl_dsl.codegen.opencl.terms import ZERO, Term
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.program import KernelProgram, Resources
from ocl_dsl.codegen.schedule import Schedule
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.syntax.expressions import Cast, Expression, Name, expression
from ocl_dsl.codegen.syntax.statements import Declare
from ocl_dsl.errors import OutOfResources
from ocl_dsl.integers import cdiv, next_power_of_2, previous_power_of_2, row_major_strides
from ocl_dsl.ir.nodes import Function, Op, Value
from ocl_dsl.ir.types import DType
from ocl_dsl.passes import pipeline, scans
from ocl_dsl.passes.indexing import contiguous_axis
from ocl_dsl.passes.interior import InteriorFacts
from ocl_dsl.passes.storage import plan_storage

PRIVATE_LIMIT = 1 << 20
"""Bytes of private arrays for a whole group, beyond which tiles go to scratch."""
_WARP = 32
_NARROWEST_ROW = 8
_ONLY_SHARED = ("pack", "atomic")
"""One work-item computes each element of these, straight into shared memory."""


def generate(
    function: Function,
    spec: DeviceSpec,
    options: ScheduleOptions,
    observe: pipeline.Observer | None,
) -> KernelProgram:
    scans.expand_scans(function)
    group_size = _group_size(function, spec, options)
    staging = Staging.choose(function, spec, options, group_size)
    pipeline.optimise(function, staging.depth, staging.packs, observe)
    # An array's address space is written into its accesses, so overflow means writing again.
    overflow: set[int] = set()
    while True:
        schedule = _GpuSchedule(function, staging, group_size, overflow)
        schedule.write_block(function.body)
        unplaced = local_memory.allocate(schedule.out.body, schedule.arrays, spec.local_bytes)
        if not unplaced:
            return schedule.finish()
        overflow.update(array.number for array in unplaced)


def _group_size(function: Function, spec: DeviceSpec, options: ScheduleOptions) -> int:
    if options.group_size:
        if options.group_size > spec.max_group_size:
            raise OutOfResources(options.group_size, spec.max_group_size, "work-items in a group")
        return options.group_size
    ops = list(function.body.walk())
    largest = max((result.size for op in ops for result in op.results), default=1)
    accumulators = max((op.result.size for op in ops if op.opcode == "dot"), default=0)
    wanted = _WARP * options.num_warps if options.num_warps else min(largest // 4, 256)
    if accumulators:
        # Ported kernels count on matrix units; 64 plain accumulators are what a work-item can hold.
        wanted = max(
            wanted if options.num_warps else min(accumulators // 16, 256), accumulators // 64
        )
    wanted = min(max(next_power_of_2(wanted), _WARP), next_power_of_2(largest))
    return min(wanted, previous_power_of_2(spec.max_group_size))


class _GpuSchedule(Schedule):
    vector_access = "aligned"

    def __init__(
        self, function: Function, staging: Staging, group_size: int, overflow: Set[int]
    ) -> None:
        plan = plan_storage(function, store_divisions=False)
        super().__init__(function, plan, staging.spec, staging.options)
        self.out.has_barriers = True
        self.arrays: list[SharedArray] = []
        self._staging, self._overflow = staging, overflow
        self._width = self.options.vector_width or 4
        self._group_size = group_size
        self._group = Group(self.out, group_size, self._group_width())
        self._assigned = assign_layouts(function, plan, self._dot_layout, group_size, self._width)
        self._registers: dict[Value, Memory] = {}
        self._shared: dict[Value, tuple[Memory, tuple[int, ...]]] = {}
        self._local: list[tuple[Memory, SharedArray]] = []
        self._private_bytes = 0
        self._sub_group_size = xmx.sub_group_size(staging.spec) if staging.uses_matrix_unit else 0

    def finish(self) -> KernelProgram:
        barriers.insert_barriers(self.out.body)
        self.out.target.mend_barriers(self.out.body)
        size = max((array.start + array.nbytes for _, array in self._local), default=0)
        arena = Declare("__local float4", "arena", length=cdiv(size, local_memory.ALIGNED_BYTES))
        declarations = [arena] * bool(size)
        for memory, array in self._local:
            pointer = f"__local {memory.element}*"
            start = Cast(pointer, Name(arena.name) + array.start // local_memory.ALIGNED_BYTES)
            declarations.append(Declare(f"{pointer} const", memory.name, start))
        if self._sub_group_size:
            self.attributes += self.out.target.sub_group_attributes(self._sub_group_size)
        resources = Resources(self._group.size, size, self._private_bytes, self.scratch_bytes)
        return self.assemble(resources, self._group.width, declarations)

    def loop_start(self, start: Expression) -> Expression:
        return self.out.target.loop_start(start, self._group.local_id)

    def _group_width(self) -> int:
        """That of a product's layout. Only in a single row is the order of sub-groups certain."""
        ops = list(self.function.body.walk())
        dots = [op for op in ops if op.opcode == "dot"]
        if not dots or self._staging.uses_matrix_unit or any(op.opcode == "reduce" for op in ops):
            return self._group_size
        across = self._dot_layout(dots[0])[1].items
        return across if across >= _NARROWEST_ROW else self._group_size

    def _dot_layout(self, dot: Op) -> Layout:
        if self._staging.uses_matrix_unit:
            return xmx.layout(dot, self.out.spec, self._group_size)
        return register_tiled(
            dot.result.shape, self._group_size, self._width, self.options.dot_rows
        )

    def _private_array(self, hint: str, dtype: DType, size: int, zeroed: bool = False) -> Memory:
        memory = Memory(self.out, self.out.names.fresh(hint), dtype, vectors="never")
        if (self._private_bytes + size * memory.itemsize) * self._group.size > PRIVATE_LIMIT:
            self.in_scratch(memory, size * self._group.size, self._group.local_id * size)
        else:
            self._private_bytes += size * memory.itemsize
            self.out.line(
                Declare(memory.element, memory.name, expression(0) if zeroed else None, size)
            )
        return memory

    def _shared_array(self, hint: str, dtype: DType, size: int, *, compact: bool = False) -> Memory:
        name, number = self.out.names.fresh(hint), len(self.arrays)
        memory = Memory(self.out, name, dtype, "__local", compact, vectors="aligned")
        memory.divisor = local_memory.ALIGNED_BYTES // memory.itemsize
        memory.resource = array = SharedArray(
            number, size * memory.itemsize, number in self._overflow
        )
        self.arrays.append(array)
        if array.in_scratch:
            self.in_scratch(memory, size)
        else:
            self._local.append((memory, array))
        return memory

    def declare(self, value: Value) -> None:
        if value.op and value.op.opcode == "pack":
            side = value.op.attrs["side"]
            strides = self._staging.strides(value, side, self._vector_axis(value) != side)
            size = max(stride * extent for stride, extent in zip(strides, value.shape, strict=True))
            compact = self._staging.uses_matrix_unit
            self._shared[value] = (
                self._shared_array(value.name, value.dtype, size, compact=compact),
                strides,
            )
            return
        if value.opcode == "atomic":
            self._declare_shared(value)
            return
        # A reduction looks at its totals before it first writes them, though it ignores them.
        size, initial = slots(self._layout(value)), value.opcode == "reduce"
        self._registers[value] = self._private_array(
            value.name or "tile", value.dtype, size, initial
        )

    def _declare_shared(self, value: Value) -> None:
        memory = self._shared_array(f"{value.name or 'tile'}_shared", value.dtype, value.size)
        self._shared[value] = memory, row_major_strides(value.shape)

    def _layout(self, node: Node) -> Layout:
        return self._assigned.layouts[self.plan.home(node) if isinstance(node, Value) else node]

    def _vector_axis(self, node: Node) -> int | None:
        node = self.plan.home(node) if isinstance(node, Value) else node
        contiguous = self._assigned.contiguous.get(node)
        runs = [axis for axis, layout in enumerate(self._layout(node)) if layout.run > 1]
        return contiguous if contiguous is not None or not runs else runs[-1]

    def read(self, value: Value, at: Coordinates) -> Term:
        if value.opcode not in _ONLY_SHARED and holds(layout := self._layout(value), at):
            return self._registers[self.plan.home(value)].read(
                register_index(layout, at), value.name
            )
        memory, strides = self._shared[value]
        return memory.read(flat_index(at, strides), value.name)

    def fill(self, target: Value, source: Value, stage: Op) -> None:
        layout = self._layout(target)
        with self.out.phase():
            for evaluator in self.versions(stage, [source]):
                if target.opcode in _ONLY_SHARED:
                    self._write_shared(target, evaluator)
                    continue
                registers = self._registers[self.plan.home(target)]
                for at in self._group.sweep(layout, self._vector_axis(target)):
                    registers.write(register_index(layout, at), evaluator.value(source, at))

    def _write_shared(self, value: Value, evaluator: Evaluator) -> None:
        layout, (memory, strides) = self._layout(value), self._shared[value]
        for at in self._group.sweep(layout, self._vector_axis(value)):
            with self.out.when(self._group.owns(layout, at)):
                memory.write(flat_index(at, strides), evaluator.value(value, at))

    def finished(self, value: Value) -> None:
        if value in self._assigned.published and value.opcode not in _ONLY_SHARED:
            self._declare_shared(value)
            with self.out.phase():
                self._write_shared(value, Evaluator(self, None, InteriorFacts()))

    def perform(self, op: Op) -> None:
        layout = self._layout(op) if op.operands[0].shape else ()
        vector_axis = self._vector_axis(op) if layout else None
        uses_registers = op in self._assigned.reading_tiles
        with self.out.phase():
            for evaluator in self.versions(op, op.operands):
                for at in self._group.sweep(layout, vector_axis, uses_registers=uses_registers):
                    with self.out.when(self._group.owns(layout, at)):
                        evaluator.perform(op, at)

    def dot(self, op: Op) -> None:
        home, layout = self.plan.home, self._layout(op.result)
        if home(op.operands[2]) is not home(op.result):
            self.fill(op.result, op.operands[2], op)
        totals, operands = self._registers[home(op.result)], op.operands[:2]
        with self.out.phase():
            if self._staging.uses_matrix_unit:
                staged = [(self._shared[x][0], max(self._shared[x][1])) for x in operands]
                xmx.write_dot(self._group, op, layout, totals, staged)
                return
            a, b = (
                x not in self.plan.stored and contiguous_axis(x, self.plan.stored) == 1 - side
                for side, x in enumerate(operands)
            )
            unstaged = [x for x in operands if x not in self.plan.stored]
            unroll = self.options.dot_unroll or (4 if unstaged else 8)

            def fragment(hint: str, size: int) -> Memory:
                return self._private_array(hint, totals.dtype, size)

            for evaluator in self.versions(op, unstaged):
                dot.write_dot(evaluator, self._group, op, layout, totals, (a, b), unroll, fragment)

    def combine(self, op: Op) -> None:
        out, spec = self.out, self.out.spec
        totals = [
            self._registers[x] if x.shape else self._private_array(x.name, x.dtype, 1, True)
            for x in op.results
        ]
        reduction = Reduction(self._group, op, self._layout(op), totals, self._shared_array)
        with out.phase():
            for evaluator in self.versions(op, op.operands):
                reduction.within_items(evaluator, self._vector_axis(op))
        evaluator = Evaluator(self, op, InteriorFacts())
        if reduction.sums_by_sub_group:
            if "cl_intel_subgroups" not in spec.extensions:
                out.require("#pragma OPENCL EXTENSION cl_khr_subgroups : enable")
                out.c_standard = spec.c_standard
            reduction.sum_by_sub_group(evaluator)
        else:
            width = 16 * (16 in out.target.shuffle_widths)
            shuffle_width = width if width and reduction.can_shuffle(width) else 0
            self._sub_group_size = self._sub_group_size or shuffle_width
            reduction.across_items(evaluator, shuffle_width)
        for result, total in zip(op.results, totals, strict=True):
            if not result.shape:
                self.scalars[result] = out.snapshot(
                    result.dtype, 1, total.reading(ZERO), result.name
                )

    def scalar_from_memory(self, op: Op) -> Term:
        """One work-item reads for all, or they could disagree and part ways around a barrier."""
        out, value = self.out, op.result
        cell = self._shared_array("scalar", value.dtype, 1)
        with out.phase(), out.when(arithmetic.compare(out, "eq", self._group.local_id, 0)):
            cell.write(ZERO, Evaluator(self, op, InteriorFacts()).value(value, ()))
        result = out.variable(value.dtype, 1, None, value.name)
        with out.phase():
            out.assign(result, cell.reading(ZERO))
        return result
