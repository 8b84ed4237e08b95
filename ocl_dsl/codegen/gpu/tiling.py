"""How a product's result is shared out over a group, and what that costs a work-item."""

from dataclasses import dataclass
from functools import cached_property

from ocl_dsl.codegen.gpu.layout import (
    VECTOR_BYTES,
    Layout,
    divisors_of,
    fragment_tiled,
    register_tiled,
    slots,
)
from ocl_dsl.codegen.opencl.terms import held_bytes
from ocl_dsl.codegen.targets.base import Target
from ocl_dsl.codegen.targets.machine import Machine
from ocl_dsl.codegen.targets.matrix import MatrixUnit
from ocl_dsl.integers import cdiv, round_up
from ocl_dsl.ir.types import DType, Shape

_BASE_REGISTERS, _ADDRESSES = 24, 14
"""What addresses, counters and temporaries take beside the tiles."""
_EXCHANGED = 16
PLAIN_REGISTERS = 128
"""Without a matrix unit, a larger tile gains less than the threads that it displaces."""


@dataclass(frozen=True)
class Tiling:
    shape: Shape
    dtype: DType
    """The operands'."""
    unit: MatrixUnit | None
    group_size: int
    vector_width: int = 4

    @property
    def lanes(self) -> int:
        return self.unit.lanes if self.unit else 1

    @property
    def itemsize(self) -> int:
        """Of a staged element."""
        return self.dtype.itemsize if self.unit else held_bytes(self.dtype)

    @property
    def pack(self) -> int:
        """The steps along K that lie together in local memory."""
        if self.unit is None:
            return 1
        return VECTOR_BYTES // self.itemsize if self.lanes > 1 else self.unit.depth.count

    @property
    def step(self) -> int:
        return self.unit.depth.extent if self.unit else 1

    @property
    def widths(self) -> list[int]:
        """The possible numbers of work-items, or of sub-groups, along a row."""
        return divisors_of(self.group_size // self.lanes)

    def layout(self, across: int) -> Layout:
        if self.unit and self.lanes > 1:
            return fragment_tiled(self.shape, self.group_size, across, self.unit)
        return register_tiled(self.shape, self.group_size, across, self.vector_width)

    def multiply_adds(self, across: int) -> int:
        """A work-item's, for each step along K, with those that are padding."""
        rows, columns = self._whole_blocks(across)
        return rows * columns

    def _whole_blocks(self, across: int) -> tuple[int, int]:
        counts = (self.unit.rows.count, self.unit.columns.count) if self.unit else (1, 1)
        rows, columns = map(round_up, (axis.slots for axis in self.layout(across)), counts)
        return rows, columns

    def elements_read(self, across: int) -> float:
        """What a work-item reads of both operands, for each step along K."""
        (rows, columns), unit = self._whole_blocks(across), self.unit
        if unit is None:
            return rows + columns
        sharers = 1 << (unit.b_slot_bits | unit.b_depth_bits).bit_count()
        return (rows + columns / sharers) * unit.depth.count / unit.depth.extent

    def effort(self, across: int) -> float:
        return self.multiply_adds(across) + self.elements_read(across)

    def total_registers(self, across: int) -> int:
        return slots(self.layout(across)) * max(self.dtype.itemsize // 4, 1)

    def operand_registers(self, across: int) -> int:
        """For one step. A matrix unit goes through B's fragments two at a time."""
        if self.unit and self.lanes > 1:
            words = self.unit.depth.count * self.itemsize // 4
            return (self._whole_blocks(across)[0] + 2) * words
        # An integer product is made apart from its sum.
        return round(self.elements_read(across)) * (
            2 if self.dtype.is_int() else max(self.dtype.itemsize // 4, 1)
        )

    def most_registers(self, machine: Machine) -> int:
        most = max(machine.registers if self.lanes > 1 else 0, PLAIN_REGISTERS)
        return most - machine.reserved_registers


@dataclass(frozen=True)
class Tilings:
    """All of a kernel's. If one product feeds another, they share out their rows alike."""

    each: list[Tiling]
    target: Target
    is_chained: bool
    item_rows: int | None = None
    """The height that was asked for a work-item's tile."""

    def across(self, tiling: Tiling) -> int:
        if self.is_chained and tiling.unit and tiling.lanes > 1:
            blocks = cdiv(tiling.shape[0], tiling.unit.rows.extent)
            return next(n for n in tiling.widths if tiling.widths[-1] // n <= blocks)
        peers = [x for x in self.each if x.lanes == 1 and self.is_chained] or [tiling]

        def cost(across: int) -> tuple[float, ...]:
            height = cdiv(tiling.shape[0], tiling.widths[-1] // across)
            missed = abs(height - self.item_rows) if self.item_rows and tiling.lanes == 1 else 0
            return (
                missed,
                self.is_chained and not self._suits_rows(across),
                sum(x.effort(across) for x in peers),
                -across,
            )

        return min(tiling.widths, key=cost)

    def _suits_rows(self, across: int) -> bool:
        """Whether a row's work-items can combine their values in one step."""
        widest = max(self.target.shuffle_widths, default=_EXCHANGED)
        return across == widest if self.target.vector_width == 1 else across <= widest

    @cached_property
    def registers(self) -> int:
        """What a work-item needs, before any go to operands that are fetched ahead."""
        widths = [(x, self.across(x)) for x in self.each]
        totals = sum(x.total_registers(across) for x, across in widths)
        operands = max((x.operand_registers(across) for x, across in widths), default=0)
        if self.is_chained:
            # The first result is worked on before it is an operand, and each product has addresses.
            totals += widths[0][0].total_registers(widths[0][1]) + _ADDRESSES * len(widths)
        return _BASE_REGISTERS + totals + operands


def local_budget(target: Target) -> int:
    """The local memory that leaves room on the core for a second group."""
    return min(target.spec.local_bytes, target.machine.local_bytes // 2)
