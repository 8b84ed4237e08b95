"""Reductions: in each work-item's registers, then across the work-items that share an axis."""

from collections.abc import Callable, Iterable, Sequence

from ocl_dsl.codegen import reduction
from ocl_dsl.codegen.evaluator import Evaluator
from ocl_dsl.codegen.gpu.group import MAX_UNROLLED_SLOTS, Group, register_index
from ocl_dsl.codegen.gpu.layout import Layout, single_bits, slots
from ocl_dsl.codegen.gpu.shuffles import shuffled
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.memory import Memory
from ocl_dsl.codegen.opencl.terms import TRUE, Atom, Sum, Term, as_sum, constant, held_bytes
from ocl_dsl.codegen.syntax.expressions import Name, binary, call, expression
from ocl_dsl.codegen.syntax.statements import Declare, For, Increment
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.nodes import BITWISE, Block, Op
from ocl_dsl.ir.types import DType, int1, int32

_BITS_AT_ONCE = 4
"""An exchange through local memory combines up to 16 work-items."""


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

    def within_items(self, evaluator: Evaluator, vector_axis: int | None, width: int) -> None:
        out, position = self._out, self._position
        for at in self._group.sweep(self._layout, vector_axis, width):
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
            and "cl_khr_subgroups" in self._out.spec.extensions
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

    def across_items(self, evaluator: Evaluator, shuffle_width: int) -> None:
        """Each level combines blocks of work-items that already agree."""
        bits = single_bits(self._axis.bits)
        for bit in (x for x in bits if x < shuffle_width):
            self._shuffle(evaluator, bit)
        left = [x for x in bits if x >= shuffle_width]
        for levels in range(cdiv(len(left), _BITS_AT_ONCE), 0, -1):
            count = cdiv(len(left), levels)
            self._exchange(evaluator, left[:count])
            del left[:count]

    def _shuffle(self, evaluator: Evaluator, bit: int) -> None:
        out, combiner = self._out, self._op.blocks[0]
        with out.phase():
            busy = self._is_busy(self._place(bit, 1, 2))
            for slot in self._slots():
                own = self._snapshots(self._totals, slot)
                other: list[Term] = [shuffled(out, out.atom(x), bit) for x in own]
                low, high = own, other
                if not (busy.constant and _commutes(combiner)):
                    upper = out.temp(int1, 1, binary("!=", self._group.local_id & bit, 0), [])
                    low = reduction.choose(evaluator, upper, other, own)
                    high = reduction.choose(evaluator, upper, own, other)
                combined = evaluator.combine(combiner, low, high)
                self._write(self._totals, slot, reduction.choose(evaluator, busy, combined, low))

    def _exchange(self, evaluator: Evaluator, bits: list[int]) -> None:
        """Those that agree already write only once, so the partials take little room."""
        out, group, radix = self._out, self._group, 1 << len(bits)
        repeated = self._axis.bits & bits[0] - 1
        others = group.size - 1 - repeated - sum(bits)
        # Each peer's row starts on the banks after the last one's.
        pitch = 1 << others.bit_count()
        pitch += max(out.target.machine.banks // radix, 1) * (pitch > 1)
        count = radix * pitch
        partials = [
            self._shared("partials", x.dtype, slots(self._kept) * count) for x in self._totals
        ]
        with out.phase():
            place = group.place(others) + group.place(sum(bits)) * pitch
            with out.when(arithmetic.compare(out, "eq", group.place(repeated), 0)):
                for slot in self._slots():
                    self._write(partials, slot * count + place, self._snapshots(self._totals, slot))
        with out.phase():
            for slot in self._slots():
                first = slot * count + group.place(others)
                totals: Sequence[Term] = self._snapshots(partials, first)
                for peer in range(1, radix):
                    other = self._snapshots(partials, first + peer * pitch)
                    combined = evaluator.combine(self._op.blocks[0], totals, other)
                    busy = self._is_busy(self._place(bits[0], peer, radix))
                    totals = reduction.choose(evaluator, busy, combined, totals)
                self._write(self._totals, slot, totals)

    def _place(self, bit: int, peer: int, peers: int) -> Sum:
        """The first place of one of the blocks that are combined next, from `bit` up."""
        done: int = (self._axis.bits & bit - 1).bit_count()
        higher = sum(single_bits(self._axis.bits)[done + peers.bit_length() - 1 :])
        return (self._group.place(higher) * peers + peer) * (1 << done)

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


def _commutes(combiner: Block) -> bool:
    """Whether both orders give the same bits, as the work-items must go on agreeing."""
    if len(combiner.ops) != 1 or set(combiner.ops[0].operands) != set(combiner.params):
        return False
    (op,) = combiner.ops
    is_exact = op.opcode in ("min", "max") and op.result.dtype.is_int()
    return combiner.yields == op.results and (is_exact or op.opcode in BITWISE | {"add", "mul"})
