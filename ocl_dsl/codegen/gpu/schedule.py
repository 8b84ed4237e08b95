"""Stages spread over the work-items of a group."""

from collections.abc import Iterator, Set

from ocl_dsl.codegen.evaluator import Coordinates, Evaluator, flat_index
from ocl_dsl.codegen.gpu import barriers, local_memory
from ocl_dsl.codegen.gpu.assignment import Node, assign_layouts
from ocl_dsl.codegen.gpu.group import Group, holds, register_index
from ocl_dsl.codegen.gpu.layout import Layout, slots
from ocl_dsl.codegen.gpu.local_memory import SharedArray
from ocl_dsl.codegen.gpu.operands import Operands
from ocl_dsl.codegen.gpu.products import Products
from ocl_dsl.codegen.gpu.reduce import Reduction
from ocl_dsl.codegen.gpu.sizing import group_size_for, sub_group_size_for
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.memory import Memory
from ocl_dsl.codegen.opencl.terms import TRUE, ZERO, Term
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.program import KernelProgram, Resources
from ocl_dsl.codegen.schedule import Schedule
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.syntax.expressions import Cast, Expression, Name, expression
from ocl_dsl.codegen.syntax.statements import Declare
from ocl_dsl.codegen.targets.registry import target_of
from ocl_dsl.integers import cdiv, row_major_strides
from ocl_dsl.ir.nodes import Function, Op, Value
from ocl_dsl.ir.types import DType
from ocl_dsl.passes import pipeline, scans
from ocl_dsl.passes.dots import is_recomputable
from ocl_dsl.passes.indexing import longest_contiguous
from ocl_dsl.passes.interior import InteriorFacts
from ocl_dsl.passes.storage import StoragePlan, plan_storage

PRIVATE_LIMIT = 1 << 20
"""Bytes of private arrays for a whole group, beyond which tiles go to scratch."""
_WIDEST = 8
_BLOCK_BYTES = 32
"""A matrix unit takes its totals as vectors of this size."""
_NARROWEST_ROW = 8
_OPERANDS = ("pack", "fetch")


def generate(
    function: Function,
    spec: DeviceSpec,
    options: ScheduleOptions,
    observe: pipeline.Observer | None,
) -> KernelProgram:
    scans.expand_scans(function)
    target = target_of(spec)
    products = Products(function, target, options, group_size_for(function, target, options))
    staging, late = {"stage_operands": products.stage_operands}, {"fetch_ahead": products.pipeline}
    pipeline.optimise(function, staging, late, observe)
    # An array's address space is written into its accesses, so overflow means writing again.
    overflow: set[int] = set()
    reloaded: set[Value] = set()
    while True:
        plan = plan_storage(
            function, store_divisions=False, reload_operands=True, reloaded=reloaded
        )
        schedule = _GpuSchedule(function, plan, spec, options, products, overflow)
        schedule.write_block(function.body)
        unplaced = local_memory.allocate(schedule.out.body, schedule.arrays, spec.local_bytes)
        if not unplaced:
            return schedule.finish()
        # Loading a tile again costs less than passing it on through global memory.
        loads = set(filter(is_recomputable, schedule.assigned.published)) - reloaded
        if loads and not overflow:
            reloaded |= loads
        else:
            overflow.update(array.number for array in unplaced)


class _GpuSchedule(Schedule):
    vector_access = "aligned"

    def __init__(
        self,
        function: Function,
        plan: StoragePlan,
        spec: DeviceSpec,
        options: ScheduleOptions,
        products: Products,
        overflow: Set[int],
    ) -> None:
        super().__init__(function, plan, spec, options)
        self.out.has_barriers = True
        self.arrays: list[SharedArray] = []
        self._products, self._overflow = products, overflow
        self._width = options.vector_width or self.out.target.vector_width
        self.group = Group(self.out, products.group_size, self._group_width())
        self._operands = Operands(self, products)
        self.assigned = assign_layouts(
            function, plan, products.layout, self._operands.layout_for, self.group.size, self._width
        )
        self._registers: dict[Value, Memory] = {}
        self._shared: dict[Value, tuple[Memory, tuple[int, ...]]] = {}
        self._local: list[tuple[Memory, SharedArray]] = []
        self._private_bytes = 0
        self._sub_group_size = sub_group_size_for(self.out.target, products, self.assigned)
        # Left to itself, a compiler may take a wider sub-group and spill a product's tiles.
        fixes_size = products.most_registers and spec.kind == "gpu" and self._sub_group_size > 1
        self._uses_sub_groups = bool(fixes_size) and self._sub_group_size <= self.group.size
        self._uses_sub_groups |= products.sub_group_size > 1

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
        self.build_options += self.out.target.register_options(self._products.registers)
        if self._uses_sub_groups:
            self.attributes += self.out.target.sub_group_attributes(self._sub_group_size)
        private_bytes = self._private_bytes + self._operands.private_bytes
        resources = Resources(self.group.size, size, private_bytes, self.scratch_bytes)
        return self.assemble(resources, self.group.width, declarations)

    def loop_start(self, start: Expression) -> Expression:
        return self.out.target.loop_start(start, self.group.local_id)

    def _group_width(self) -> int:
        """That of a product's layout. On a GPU, only a single row fixes the order of sub-groups."""
        ops = list(self.function.body.walk())
        dots = [op for op in ops if op.opcode == "dot"]
        size, reduces = self._products.group_size, any(op.opcode == "reduce" for op in ops)
        if not dots or self._products.sub_group_size > 1:
            return size
        across, target = self._products.layout(dots[0])[1].items, self.out.target
        if reduces and (target.spec.kind == "gpu" or across not in target.shuffle_widths[:1]):
            return size
        return across if across >= _NARROWEST_ROW else size

    def private_array(self, hint: str, dtype: DType, size: int, zeroed: bool = False) -> Memory:
        memory = Memory(self.out, self.out.names.fresh(hint), dtype, vectors="never")
        if (self._private_bytes + size * memory.itemsize) * self.group.size > PRIVATE_LIMIT:
            self.in_scratch(memory, size * self.group.size, self.group.local_id * size)
        else:
            self._private_bytes += size * memory.itemsize
            alignment = _BLOCK_BYTES if self._products.sub_group_size > 1 else None
            self.out.line(
                Declare(
                    memory.element, memory.name, expression(0) if zeroed else None, size, alignment
                )
            )
        return memory

    def shared_array(self, hint: str, dtype: DType, size: int) -> Memory:
        name, number = self.out.names.fresh(hint), len(self.arrays)
        memory = Memory(self.out, name, dtype, "__local", vectors="aligned")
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
        if value.opcode in _OPERANDS:
            self._operands.declare(value)
            return
        if value.opcode == "atomic":
            self._declare_shared(value)
            return
        # A reduction looks at its totals before it first writes them, though it ignores them.
        size, initial = slots(self._layout(value)), value.opcode == "reduce"
        self._registers[value] = self.private_array(
            value.name or "tile", value.dtype, size, initial
        )

    def _declare_shared(self, value: Value) -> None:
        memory = self.shared_array(f"{value.name or 'tile'}_shared", value.dtype, value.size)
        self._shared[value] = memory, row_major_strides(value.shape)

    def _layout(self, node: Node) -> Layout:
        return self.assigned.layouts[self.plan.home(node) if isinstance(node, Value) else node]

    def _vector_axis(self, node: Node) -> int | None:
        node = self.plan.home(node) if isinstance(node, Value) else node
        contiguous = self.assigned.contiguous.get(node)
        runs = [axis for axis, layout in enumerate(self._layout(node)) if layout.run > 1]
        return contiguous if contiguous is not None or not runs else runs[-1]

    def _vector_width(self, source: Value) -> int:
        return min(max(self._width or 0, _WIDEST), longest_contiguous(source))

    def _sweep(
        self, node: Node, source: Value, *, uses_registers: bool = True
    ) -> Iterator[Coordinates]:
        layout, axis, width = (
            self._layout(node),
            self._vector_axis(node),
            self._vector_width(source),
        )
        return self.group.sweep(layout, axis, width, uses_registers=uses_registers)

    def read(self, value: Value, at: Coordinates) -> Term:
        if value.opcode != "atomic" and holds(layout := self._layout(value), at):
            return self._registers[self.plan.home(value)].read(
                register_index(layout, at), value.name
            )
        memory, strides = self._shared[value]
        return memory.read(flat_index(at, strides), value.name)

    def fill(self, target: Value, source: Value, stage: Op) -> None:
        is_early = target.opcode == "fetch"
        with self.out.phase(is_early=is_early):
            if target.opcode in _OPERANDS:
                with self.out.when(self._atom(stage.operands[1]) if is_early else TRUE):
                    self._operands.fill(target)
                return
            for evaluator in self.versions(stage, [source]):
                if target.opcode == "atomic":
                    self._write_shared(target, evaluator)
                    continue
                layout, registers = self._layout(target), self._registers[self.plan.home(target)]
                for at in self._sweep(target, source):
                    registers.write(register_index(layout, at), evaluator.value(source, at))

    def _write_shared(self, value: Value, evaluator: Evaluator) -> None:
        """One work-item computes each element."""
        layout, (memory, strides) = self._layout(value), self._shared[value]
        for at in self._sweep(value, value):
            with self.out.when(self.group.owns(layout, at)):
                memory.write(flat_index(at, strides), evaluator.value(value, at))

    def finished(self, value: Value) -> None:
        if value in self.assigned.published and value.opcode != "atomic":
            self._declare_shared(value)
            with self.out.phase():
                self._write_shared(value, Evaluator(self, None, InteriorFacts()))

    def perform(self, op: Op) -> None:
        offsets, uses_registers = op.operands[0], op in self.assigned.reading_tiles
        layout = self._layout(op) if offsets.shape else ()
        with self.out.phase():
            for evaluator in self.versions(op, op.operands):
                for at in (
                    self._sweep(op, offsets, uses_registers=uses_registers) if layout else [()]
                ):
                    with self.out.when(self.group.owns(layout, at)):
                        evaluator.perform(op, at)

    def dot(self, op: Op) -> None:
        home = self.plan.home
        if home(op.operands[2]) is not home(op.result):
            self.fill(op.result, op.operands[2], op)
        with self.out.phase():
            self._operands.multiply(op, self._registers[home(op.result)])

    def combine(self, op: Op) -> None:
        out, layout = self.out, self._layout(op)
        totals = [
            self._registers[x] if x.shape else self.private_array(x.name, x.dtype, 1, True)
            for x in op.results
        ]
        reduction = Reduction(self.group, op, layout, totals, self.shared_array)
        with out.phase():
            for evaluator in self.versions(op, op.operands):
                width = self._vector_width(op.operands[0])
                reduction.within_items(evaluator, self._vector_axis(op), width)
        evaluator = Evaluator(self, op, InteriorFacts())
        can_shuffle = out.target.shuffle_widths and self._sub_group_size <= self.group.size
        shuffle_width = self._sub_group_size if can_shuffle else 1
        if shuffle_width == 1 and reduction.sums_by_sub_group:
            out.require("#pragma OPENCL EXTENSION cl_khr_subgroups : enable")
            out.c_standard = out.spec.c_standard
            reduction.sum_by_sub_group(evaluator)
        else:
            self._uses_sub_groups |= bool(layout[op.attrs["axis"]].bits & shuffle_width - 1)
            reduction.across_items(evaluator, shuffle_width)
        for result, total in zip(op.results, totals, strict=True):
            if not result.shape:
                self.scalars[result] = out.snapshot(
                    result.dtype, 1, total.reading(ZERO), result.name
                )

    def scalar_from_memory(self, op: Op) -> Term:
        """One work-item reads for all, or they could disagree and part ways around a barrier."""
        out, value = self.out, op.result
        cell = self.shared_array("scalar", value.dtype, 1)
        with out.phase(), out.when(arithmetic.compare(out, "eq", self.group.local_id, 0)):
            cell.write(ZERO, Evaluator(self, op, InteriorFacts()).value(value, ()))
        result = out.variable(value.dtype, 1, None, value.name)
        with out.phase():
            out.assign(result, cell.reading(ZERO))
        return result
