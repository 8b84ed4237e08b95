"""Stages as loop nests over the device's native vectors."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ocl_dsl.codegen.cpu import lookahead, prefetch, sweep, turns
from ocl_dsl.codegen.cpu.dot import MicroKernel, write_dot
from ocl_dsl.codegen.cpu.dot_limits import DotLimits
from ocl_dsl.codegen.cpu.limits import Limits, limits_of
from ocl_dsl.codegen.cpu.loops import inner_axis, nest
from ocl_dsl.codegen.cpu.reduce import write_reduction, write_scan
from ocl_dsl.codegen.cpu.tiles import Panels, RowMajor
from ocl_dsl.codegen.cpu.transpose import fill_transposed
from ocl_dsl.codegen.evaluator import Coordinates, Evaluator, interior_test, width_of
from ocl_dsl.codegen.opencl.memory import ALIGNED_BYTES, Memory
from ocl_dsl.codegen.opencl.terms import Term
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.program import KernelProgram, Resources
from ocl_dsl.codegen.schedule import Schedule
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.syntax.expressions import call
from ocl_dsl.codegen.syntax.statements import Declare, If
from ocl_dsl.ir.nodes import WRITES, Function, Op, Value
from ocl_dsl.ir.types import int1
from ocl_dsl.passes import dots, pipeline
from ocl_dsl.passes.extents import as_cutoffs, mask_cutoffs
from ocl_dsl.passes.indexing import IndexAnalysis, contiguous_axis, stored_row_axis
from ocl_dsl.passes.interior import InteriorFacts
from ocl_dsl.passes.storage import plan_storage

_PANEL_DEPTH = 512
_WORTH_A_TICKET = 1 << 17
"""Multiply-adds beside which an atomic costs nothing."""


def generate(
    function: Function,
    spec: DeviceSpec,
    options: ScheduleOptions,
    observe: pipeline.Observer | None,
) -> KernelProgram:
    staging: dict[str, pipeline.Pass] = {
        "slice_depth": lambda f: dots.slice_depth(f, _slice_depth),
        "pack_operands": lambda f: dots.pack_operands(f, lambda dot, side: {}),
    }
    pipeline.optimise(function, staging, {}, observe)
    schedule = _CpuSchedule(function, spec, options)
    schedule.write_block(function.body)
    resources = Resources(1, 0, schedule.private_bytes, schedule.scratch_bytes)
    target = schedule.out.target
    tickets = target.shares_grids_unevenly and _is_worth_a_ticket(function)
    # A driver that copies kernels rewrites `printf` only in the kernel itself.
    outlined = target.copies_kernels and all(op.opcode != "print" for op in function.body.walk())
    return schedule.assemble(resources, takes_tickets=tickets, is_outlined=outlined)


def _is_worth_a_ticket(function: Function) -> bool:
    dots = (op for op in function.body.walk() if op.opcode == "dot")
    work = sum(math.prod(op.result.shape) * op.operands[0].shape[1] for op in dots)
    return work >= _WORTH_A_TICKET


def _slice_depth(dot: Op) -> int:
    """Keep a panel within the first-level cache, unless only thin slices divide K."""
    whole = dot.operands[0].shape[1]
    divides = any(whole % depth == 0 for depth in range(_PANEL_DEPTH // 8, _PANEL_DEPTH + 1))
    return _PANEL_DEPTH if divides else whole


class _CpuSchedule(Schedule):
    vector_access = "unaligned"

    def __init__(self, function: Function, spec: DeviceSpec, options: ScheduleOptions) -> None:
        super().__init__(function, plan_storage(function, store_divisions=True), spec, options)
        self.private_bytes = 0
        self._width = options.vector_width or spec.vector_width
        self._tiles: dict[Value, tuple[Memory, RowMajor | Panels]] = {}
        self._guess = IndexAnalysis(guess=True)
        self._limits = DotLimits(self, function, self._micro_kernel)
        # OpenCL's own `prefetch` does nothing on a CPU.
        asks = self.out.target.has_clang_builtins and self._width > 1
        self._prefetches = prefetch.plan(function, self.plan.stored) if asks else {}
        self._streams = lookahead.plan(function.body) if asks else {}
        dots = [op for op in function.body.walk() if op.opcode == "dot"]
        self._dot_of = {operand: dot for dot in dots for operand in dot.operands[:2]}
        self._dot_into = {self.plan.home(dot.result): dot for dot in dots}
        self._is_interior: bool | None = None if self._width > 1 else False
        """What the test of a whole turn gave. Scalar code gains nothing by one."""
        self.attributes += self.out.target.single_item_attributes()

    def write_turn(self, loop: Op) -> None:
        turn = turns.split(loop, self.plan, self.interior, self._width) if self._width > 1 else None
        if turn is None:
            super().write_turn(loop)
            return
        self.write_block(turn.opening)
        test, known = interior_test(self, turn.facts, self.interior.indices), dict(self.scalars)
        likely = call("__builtin_expect", test, 1) if self.out.target.has_clang_builtins else test
        for self._is_interior in (True, False):
            with self.out.block(If(likely)) if self._is_interior else self.out.otherwise():
                self.write_block(turn.rest)
            self.scalars = dict(known)
        self._is_interior = None

    def versions(self, stage: Op, inputs: Sequence[Value]) -> Iterator[Evaluator]:
        if self._is_interior is None:
            yield from super().versions(stage, inputs)
        else:
            facts = self.interior.facts(stage, inputs) if self._is_interior else InteriorFacts()
            yield Evaluator(self, stage, facts)

    def declare(self, value: Value) -> None:
        memory = Memory(self.out, self.out.names.fresh(value.name or "tile"), value.dtype)
        form = self._form(value)
        memory.length, self._tiles[value] = form.size, (memory, form)
        if self.private_bytes + form.size * memory.itemsize > self.out.spec.stack_bytes:
            self.in_scratch(memory, form.size)
            return
        self.private_bytes += form.size * memory.itemsize
        self.out.line(Declare(memory.element, memory.name, None, form.size, ALIGNED_BYTES))

    def _form(self, value: Value) -> RowMajor | Panels:
        if value.op is None or value.op.opcode != "pack":
            return RowMajor(value.shape)
        micro = self._micro_kernel(self._dot_of[value])
        if value.op.attrs["side"] == 1:
            return Panels(value.shape, 1, micro.columns)
        # A is read an element at a time. Rows use the cache best, if they can be had by squares.
        by_columns = contiguous_axis(value, self.plan.stored) == 0
        by_columns &= any(extent % self._width for extent in value.shape)
        return Panels(value.shape, 0, self._width * 2) if by_columns else RowMajor(value.shape)

    def read(self, value: Value, at: Coordinates) -> Term:
        memory, form = self._tiles[self.plan.home(value)]
        return memory.read(form.index(self.out, at), value.name)

    def _write(self, value: Value, at: Coordinates, term: Term) -> None:
        memory, form = self._tiles[self.plan.home(value)]
        memory.write(form.index(self.out, at), term)

    def fill(self, target: Value, source: Value, stage: Op) -> None:
        form, shape = self._tiles[self.plan.home(target)][1], target.shape
        axis = form.axis if isinstance(form, Panels) else inner_axis(shape)
        read_axis = contiguous_axis(source, self.plan.stored)
        order = sorted(range(len(shape)), key=lambda a: a == axis)
        if isinstance(form, Panels) and read_axis is None:
            # A gather: this way the test for a contiguous vector runs once for each column.
            order.reverse()
        if read_axis is None:
            read_axis = stored_row_axis(source, self.plan.stored)
        squares = len(shape) == 2 and not any(extent % self._width for extent in shape)
        transposes = (
            squares and read_axis == 1 - axis and self._width > 1 and target.dtype is not int1
        )
        write = functools.partial(self._write, target)
        with self.out.phase():
            limits = self._fill_limits(target, source, stage)
            if transposes:
                for evaluator in self.versions(stage, [source]):
                    fill_transposed(evaluator, source, 1 - axis, self._width, limits, write)
                return
            for evaluator, at in self._sweep(stage, [source], order, axis, lambda _: limits):
                self._prefetch(stage, at)
                write(at, evaluator.value(source, at))

    def _prefetch(self, stage: Op, at: Coordinates) -> None:
        for request in self._prefetches.get(stage, ()) if width_of(at) > 1 else ():
            prefetch.write(self, request, at)

    def _sweep(
        self,
        stage: Op,
        inputs: Sequence[Value],
        order: Sequence[int],
        axis: int,
        limits: Callable[[Evaluator], Limits],
    ) -> Iterator[tuple[Evaluator, Coordinates]]:
        """Visit a stage's every vector, with as few masks as its place allows."""
        shape, facts = inputs[0].shape, self.interior.facts(stage, inputs)
        is_long = shape and order[-1] == axis and sweep.is_long(shape[axis], self._width)
        cutoffs = as_cutoffs(inputs, facts.true, shape) if is_long else {}
        if not any(cutoff.axis == axis for cutoff in cutoffs.values()):
            for evaluator in self.versions(stage, inputs):
                for at in nest(self.out, shape, order, axis, self._width, limits(evaluator)):
                    yield evaluator, at
            return
        others = replace(facts, true=tuple(x for x in facts.true if x not in cutoffs))
        holds = interior_test(self, others, self.interior.indices)
        versions = Evaluator(self, stage, facts), Evaluator(self, stage, InteriorFacts())
        yield from sweep.in_stretches(
            versions, holds, cutoffs, shape, order, self._width, limits(versions[1])
        )

    def _fill_limits(self, target: Value, source: Value, stage: Op) -> Limits:
        if stage.opcode == "pack":
            return self._limits.of_operand(self._dot_of[stage.result], stage.attrs["side"])
        dot = self._dot_into.get(self.plan.home(target))
        return self._limits.of_total(dot, target) if dot and self._guess.is_free(source) else {}

    def _micro_kernel(self, dot: Op) -> MicroKernel:
        return MicroKernel.choose(dot, self._width, self.options)

    def perform(self, op: Op) -> None:
        shape, strides = op.operands[0].shape, self._guess.strides(op.operands[0])
        axis = strides.index(1) if 1 in strides else inner_axis(shape)
        order = sorted(range(len(shape)), key=lambda a: a == axis)

        def limits(evaluator: Evaluator) -> Limits:
            is_masked = op.opcode in WRITES and not evaluator.facts.true
            return limits_of(evaluator, mask_cutoffs(op.operands[1]) if is_masked else (), shape)

        with self.out.phase():
            for evaluator, at in self._sweep(op, op.operands, order, axis, limits):
                self._prefetch(op, at)
                evaluator.perform(op, at)

    def dot(self, op: Op) -> None:
        micro = self._micro_kernel(op)
        with self.out.phase():
            evaluator = Evaluator(self, op, InteriorFacts())
            ahead = lookahead.Lookahead(self, op, self._streams.get(op, []), micro.count_in(op))
            write = functools.partial(self._write, op.result)
            write_dot(evaluator, op, micro, self._limits.of_dot(op), ahead, write)

    def combine(self, op: Op) -> None:
        scalars = [self.out.variable(x.dtype, 1, None, x.name) for x in op.results if not x.shape]

        def write(at: Coordinates, totals: Sequence[Term]) -> None:
            for position, total in enumerate(totals):
                if scalars:
                    self.out.assign(scalars[position], self.out.atom(total))
                else:
                    self._write(op.results[position], at, total)

        source = op.operands[0]
        axis = None if source in self.plan.stored else contiguous_axis(source, self.plan.stored)
        with self.out.phase():
            for evaluator in self.versions(op, op.operands):
                if op.opcode == "scan":
                    write_scan(evaluator, op, self._width, write)
                else:
                    write_reduction(evaluator, op, axis, self._width, write)
        self.scalars.update(zip(op.results, scalars, strict=False))

    def scalar_from_memory(self, op: Op) -> Term:
        result = self.out.variable(op.result.dtype, 1, None, op.result.name)
        with self.out.phase():
            value = Evaluator(self, op, InteriorFacts()).value(op.result, ())
            self.out.assign(result, self.out.atom(value))
        return result

    def finished(self, value: Value) -> None:
        """One work-item sees its own writes."""
