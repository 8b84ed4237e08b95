"""Reductions: in each work-item's registers, then across the work-items that share an axis."""

from collections.abc import Callable, Iterable, Sequence

from ocl_dsl.codegen import reduction
from ocl_dsl.codegen.evaluator import Evaluator
from ocl_dsl.codegen.gpu.group import MAX_UNROLLED_SLOTS, Group, register_index
from ocl_dsl.codegen.gpu.layout import AxisLayout, Layout, slots
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.memory import Memory
from ocl_dsl.codegen.opencl.terms import TRUE, Atom, Sum, Term, as_sum, constant, held_bytes
from ocl_dsl.codegen.syntax.expressions import Name, binary, call, expression
from ocl_dsl.codegen.syntax.statements import Declare, For, Increment
from ocl_dsl.ir.nodes import Op
from ocl_dsl.ir.types import DType, int1, int32

_RADIX = 8
_SUB_GROUP_EXTENSIONS = {"cl_intel_subgroups", "cl_khr_subgroups"}


class Reduction:
    """Leaves the result in `totals`, the same in every work-item that holds an element of it."""

    def __init__(
        self,
        group: Group,
        op: Op,
        layout: Layout,
        totals: list[Memory],
        shared: Callable[[str, DType, int], Memory],
    ) -> None:
        self._group, self._out, self._op = group, group.out, op
        self._layout, self._totals, self._shared = layout, totals, shared
        self._position: int = op.attrs["axis"]
        self._axis = layout[self._position]
        self._kept = layout[: self._position] + layout[self._position + 1 :]

    def within_items(self, evaluator: Evaluator, vector_axis: int | None) -> None:
        out, position = self._out, self._position
        for at in self._group.sweep(self._layout, vector_axis):
            along = at[position]
            values = [evaluator.value(operand, at) for operand in self._op.operands]
            values = reduction.across_lanes(evaluator, self._op, values, along.position.width)
            index = register_index(self._kept, at[:position] + at[position + 1 :])
            old = self._snapshots(self._totals, index)
            first = arithmetic.compare(out, "eq", along.slot.uniform, 0)
            new = reduction.accumulated(evaluator, self._op, old, values, first)
            real = self._group.is_real(self._axis, along)
            self._write(self._totals, index, reduction.choose(evaluator, real, new, old))

    @property
    def sums_by_sub_group(self) -> bool:
        """Whether the sub-group's own sum applies. Its size need not be known for that."""
        combiner, whole_group = self._op.blocks[0], self._axis.busy_items == self._group.size
        return (
            [op.opcode for op in combiner.ops] == ["add"]
            and held_bytes(self._totals[0].dtype) == 4
            and whole_group
            and self._group.size > 1
            and not _SUB_GROUP_EXTENSIONS.isdisjoint(self._out.spec.extensions)
        )

    def sum_by_sub_group(self, evaluator: Evaluator) -> None:
        out, (total,), size = self._out, self._totals, self._group.size
        partials = self._shared("partials", total.dtype, slots(self._kept) * size)
        with out.phase():
            sub_group = as_sum(out.snapshot(int32, 1, call("get_sub_group_id"), limit=size))
            for slot in self._slots():
                partial = out.snapshot(
                    total.dtype, 1, call("sub_group_reduce_add", total.reading(slot))
                )
                with out.when(binary("==", call("get_sub_group_local_id"), 0)):
                    partials.write(slot * size + sub_group, partial)
        with out.phase():
            for slot in self._slots():
                total.write(slot, partials.read(slot * size))
                name = Name(out.names.fresh("sub_group"))
                test = binary("<", name, call("get_num_sub_groups"))
                loop = For(test, Declare("int", name.text, expression(1)), Increment(name))
                with out.block(loop) as depth:
                    other = as_sum(Atom(name, int32, depth=depth, limit=size))
                    both = self._snapshots([total], slot), [partials.read(slot * size + other)]
                    self._write([total], slot, evaluator.combine(self._op.blocks[0], *both))

    def can_shuffle(self, sub_group_size: int) -> bool:
        plain = all(held_bytes(x.dtype) == 4 for x in self._totals)
        return (
            plain
            and self._axis.items > 1
            and self._axis.stride < sub_group_size <= self._group.size
        )

    def across_items(self, evaluator: Evaluator, shuffle_width: int) -> None:
        """Each level combines blocks of `done` work-items that already agree."""
        done = 1
        while done < self._axis.items:
            left = self._axis.items // done
            if done * self._axis.stride < shuffle_width:
                self._shuffle(evaluator, done)
                done *= 2
            else:
                radix = left if left <= 2 * _RADIX else _RADIX
                self._exchange(evaluator, done, radix)
                done *= radix

    def _shuffle(self, evaluator: Evaluator, done: int) -> None:
        out, distance = self._out, done * self._axis.stride
        with out.phase():
            upper = out.temp(int1, 1, binary("!=", self._group.local_id & distance, 0), [])
            busy = self._is_busy(self._first_place(done * 2) + done)
            for slot in self._slots():
                own = self._snapshots(self._totals, slot)
                other = [
                    out.snapshot(
                        x.dtype,
                        1,
                        call("intel_sub_group_shuffle_xor", out.atom(x), Name(f"{distance}u")),
                    )
                    for x in own
                ]
                low = reduction.choose(evaluator, upper, other, own)
                high = reduction.choose(evaluator, upper, own, other)
                combined = evaluator.combine(self._op.blocks[0], low, high)
                self._write(self._totals, slot, reduction.choose(evaluator, busy, combined, low))

    def _exchange(self, evaluator: Evaluator, done: int, radix: int) -> None:
        out, size, item = self._out, self._group.size, self._group.local_id
        partials = [
            self._shared("partials", x.dtype, slots(self._kept) * size) for x in self._totals
        ]
        with out.phase():
            for slot in self._slots():
                self._write(
                    partials, slot * size + as_sum(item), self._snapshots(self._totals, slot)
                )
        with out.phase():
            distance = done * self._axis.stride
            bits = (radix - 1) * distance
            first = as_sum(out.temp(int32, 1, item & Name(f"~{bits}"), [], limit=size - bits))
            for slot in self._slots():
                totals: Sequence[Term] = self._snapshots(partials, slot * size + first)
                for peer in range(1, radix):
                    other = self._snapshots(partials, slot * size + first + peer * distance)
                    combined = evaluator.combine(self._op.blocks[0], totals, other)
                    busy = self._is_busy(self._first_place(done * radix) + peer * done)
                    totals = reduction.choose(evaluator, busy, combined, totals)
                self._write(self._totals, slot, totals)

    def _first_place(self, block: int) -> Sum:
        """The first place of the block of work-items that this one is in."""
        axis = self._axis
        return (
            self._group.place(AxisLayout(items=axis.items // block, stride=axis.stride * block))
            * block
        )

    def _is_busy(self, place: Sum) -> Atom:
        if self._axis.busy_items == self._axis.items:
            return TRUE
        return arithmetic.compare(self._out, "lt", place, constant(self._axis.busy_items, int32))

    def _slots(self) -> Iterable[Sum]:
        count = slots(self._kept)
        with self._out.loop(count, "slot", count * (count <= MAX_UNROLLED_SLOTS)) as slot:
            yield slot

    def _snapshots(self, arrays: list[Memory], index: Sum) -> list[Term]:
        return [self._out.snapshot(x.dtype, index.width, x.reading(index)) for x in arrays]

    def _write(self, arrays: list[Memory], index: Sum, values: Sequence[Term]) -> None:
        for array, value in zip(arrays, values, strict=True):
            array.write(index, value)
