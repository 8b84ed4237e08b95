"""Writes the stages that bring a `dot` its operands, and the `dot` itself."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Protocol

from ocl_dsl.codegen.evaluator import Coordinate, Coordinates, Environment, Evaluator
from ocl_dsl.codegen.gpu import dot, forms, matrix
from ocl_dsl.codegen.gpu.assignment import Assignment
from ocl_dsl.codegen.gpu.forms import Form, Pattern
from ocl_dsl.codegen.gpu.group import Group
from ocl_dsl.codegen.gpu.layout import VECTOR_BYTES, Layout
from ocl_dsl.codegen.gpu.products import Products
from ocl_dsl.codegen.gpu.staging import (
    Blocks,
    HeldLines,
    Staged,
    as_words,
    carried_as,
    loader_layout,
)
from ocl_dsl.codegen.opencl import arithmetic, conversions
from ocl_dsl.codegen.opencl.memory import Memory
from ocl_dsl.codegen.opencl.terms import Atom, Sum, Term, as_sum, c_type
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.syntax.expressions import reinterpreted
from ocl_dsl.integers import round_up
from ocl_dsl.ir.nodes import Function, Op, Value
from ocl_dsl.ir.types import DType
from ocl_dsl.passes.dots import unsliced
from ocl_dsl.passes.indexing import contiguous_axis, longest_contiguous, narrowest_access


class Kernel(Environment, Protocol):
    function: Function
    options: ScheduleOptions
    group: Group
    assigned: Assignment

    def versions(self, stage: Op, inputs: Sequence[Value]) -> Iterable[Evaluator]: ...

    def private_array(self, hint: str, dtype: DType, size: int) -> Memory: ...

    def shared_array(self, hint: str, dtype: DType, size: int) -> Memory: ...


class Operands:
    def __init__(self, kernel: Kernel, products: Products) -> None:
        self._kernel, self._out, self._products = kernel, kernel.out, products
        dots = [op for op in kernel.function.body.walk() if op.opcode == "dot"]
        self._dot_of = {unsliced(x): op for op in dots for x in op.operands[:2]}
        self._held: dict[Value, HeldLines] = {}
        self._staged: dict[Value, Staged] = {}

    @property
    def private_bytes(self) -> int:
        return sum(held.nbytes for held in self._held.values())

    def layout_for(self, pack: Op, contiguous: int | None, source: Value) -> Layout:
        """Of an operand that comes straight from global memory, or that stays in registers."""
        product, side, value = self._dot_of[pack.result], pack.attrs["side"], pack.result
        if pack.attrs.get("in_registers"):
            return self._products.held_layout(product)
        tiling, along = self._products.tiling(product), 1 if contiguous is None else contiguous
        longest = 1 if contiguous is None else self._widest(tiling.itemsize, source)
        if along == side:
            partners = tiling.pack
        else:
            partners = max(VECTOR_BYTES // (tiling.itemsize * tiling.pack), 1)
            partners = min(partners, tiling.vector_width)
        size, itemsize = (
            self._products.group_size,
            narrowest_access(source, self._kernel.plan.stored),
        )
        itemsize = itemsize or value.dtype.itemsize
        return loader_layout(value.shape, size, along, longest, itemsize, partners)

    def _widest(self, itemsize: int, source: Value) -> int:
        asked = self._kernel.options.vector_width or self._out.target.vector_width
        return min(asked or max(VECTOR_BYTES // itemsize, 1), longest_contiguous(source))

    def _blocks(self, value: Value) -> Blocks:
        home, assigned = self._kernel.plan.home(value), self._kernel.assigned
        layout, along = assigned.layouts[home], assigned.contiguous.get(home)
        along = 1 if along is None or _stays_in_registers(value) else along
        return Blocks(layout, along, min(layout[along].run, VECTOR_BYTES // value.dtype.itemsize))

    def declare(self, value: Value) -> None:
        if value.opcode == "fetch" or _stays_in_registers(value):
            blocks = self._blocks(value)
            self._held[value] = HeldLines(self._out, value.name, carried_as(value.dtype), blocks)
            return
        assert value.op is not None
        product, side = self._dot_of[value], value.op.attrs["side"]
        form, has_unit = self._form(value, product, side), self._products.tiling(product).unit
        dtype = carried_as(value.dtype) if has_unit else value.dtype
        memory = self._kernel.shared_array(value.name, dtype, form.size)
        self._staged[value] = Staged(memory, form, side)

    def _form(self, value: Value, product: Op, side: int) -> Form:
        tiling, tile = self._products.tiling(product), self._products.layout(product)
        unit, pack, writer = tiling.unit, tiling.pack, self._kernel.assigned.layouts[value]
        if unit and tiling.lanes > 1:
            pack = unit.depth.extent if side and matrix.reads_blocks(unit, tile[1]) else pack
            read = matrix.read_pattern(unit, tile, side, pack)
        else:
            starts = tuple((tile[side].start(i), 0) for i in range(forms.SAMPLED_ITEMS))
            read = Pattern(starts, tile[side].run * pack)
        form = Form(value.shape[side], round_up(_depth_held(value), tiling.step), pack)
        if not self._kernel.options.local_padding:
            return form
        banks = self._out.target.machine.banks
        return forms.padded(form, writer[side], writer[1 - side], read, tiling.itemsize, banks)

    def _read(self, staged: Staged, outer: Sum, depth: Sum) -> Term:
        """A vector along the outer axis."""
        if staged.form.pack == 1:
            return staged.memory.read(staged.index(outer.uniform, depth) + outer.varying, "part")
        return as_words(self._out, staged.words(outer, depth, outer.width * staged.form.pack))

    def fill(self, value: Value) -> None:
        """Write a `fetch` or a `pack`."""
        assert value.op is not None
        kernel, source, blocks = self._kernel, value.op.operands[0], self._blocks(value)
        home = kernel.plan.home
        if home(source) in self._held:
            held = self._held[home(source)]
            self._write_staged(value, held.blocks, held.read)
        elif home(value) in self._held:
            held = self._held[home(value)]
            for evaluator in kernel.versions(value.op, [source]):
                for first in blocks.firsts(kernel.group):
                    for at in blocks.lines(first):
                        held.write(at, evaluator.packed(source, at))
        else:
            for evaluator in kernel.versions(value.op, [source]):
                find = evaluator.packed if self._is_packed(value) else evaluator.value
                self._write_staged(value, blocks, functools.partial(find, source))
        if value.op.opcode == "pack" and value in self._staged:
            staged = self._staged[value]
            staged.clear_from(kernel.group, _depth_held(value))

    def _is_packed(self, value: Value) -> bool:
        return self._products.tiling(self._dot_of[value]).unit is not None

    def _write_staged(
        self, value: Value, blocks: Blocks, line: Callable[[Coordinates], Term]
    ) -> None:
        out, group, staged = self._out, self._kernel.group, self._staged[value]

        def as_staged(term: Term) -> Atom:
            found, width = out.atom(term), blocks.width
            if self._is_packed(value) or found.dtype is value.dtype:
                return found
            bits = carried_as(value.dtype)
            found = out.snapshot(bits, width, reinterpreted(c_type(bits, width), found), "bits")
            return found if bits is value.dtype else conversions.bitcast(out, found, value.dtype)

        if (window := _window_of(value)) and value.op:
            start = as_sum(self._kernel.scalars[value.op.operands[1]])
            staged = replace(staged, start=start * -1, window=window)
        for first in blocks.firsts(group):
            depth, run = first[1 - staged.side].position, blocks.layout[1 - staged.side].run
            is_due = group.owns(blocks.layout, first), staged.meets(depth, run)
            with out.when(arithmetic.both(out, *is_due)):
                staged.write(blocks, first, [as_staged(line(at)) for at in blocks.lines(first)])

    def _staged_slice(self, value: Value) -> Staged:
        staged = self._staged[unsliced(value)]
        if value.op and value.op.opcode == "slice" and not _window_of(unsliced(value)):
            return replace(staged, start=as_sum(self._kernel.scalars[value.op.operands[1]]))
        return staged

    def multiply(self, op: Op, totals: Memory) -> None:
        kernel, (a, b, _) = self._kernel, op.operands
        tiling, layout = self._products.tiling(op), self._products.layout(op)
        unit, depth = tiling.unit, a.shape[1]
        if unit and tiling.lanes > 1:
            left = self._held[a] if a in self._held else self._staged_slice(a)
            product = matrix.MatrixProduct(kernel.group, unit, layout, totals)
            product.write(left, self._staged_slice(b), depth)
            return
        unstaged = [x for x in (a, b) if unsliced(x) not in self._staged]
        unroll = kernel.options.dot_unroll or (4 if unstaged else 8)
        steps = round_up(depth, tiling.step) // tiling.step
        for evaluator in kernel.versions(op, unstaged):
            operands = [self._operand(evaluator, op, side, tiling.step) for side in (0, 1)]
            dot.write_dot(
                *(kernel.group, layout, totals, operands, steps, unroll),
                *(kernel.private_array, unit.multiply_add if unit else None),
            )

    def _operand(self, evaluator: Evaluator, op: Op, side: int, step: int) -> dot.Operand:
        value, out = op.operands[side], self._out
        is_staged = unsliced(value) in self._staged

        def read(outer: Sum, depth: Sum) -> Term:
            if is_staged:
                found = self._read(self._staged_slice(value), outer, depth * step)
            else:
                at = (Coordinate(outer), Coordinate(depth))
                found = evaluator.value(value, at[::-1] if side else at)
            return found if step > 1 else conversions.cast(out, found, op.result.dtype)

        along = None if is_staged else contiguous_axis(value, self._kernel.plan.stored)
        return dot.Operand(read, along == 1 - side)


def _window_of(pack: Value) -> int:
    return pack.op.attrs.get("window", 0) if pack.op else 0


def _depth_held(pack: Value) -> int:
    assert pack.op is not None
    side: int = pack.op.attrs["side"]
    return _window_of(pack) or pack.shape[1 - side]


def _stays_in_registers(value: Value) -> bool:
    return bool(value.op and value.op.attrs.get("in_registers"))
