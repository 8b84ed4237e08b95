"""What the `gpu` schedule needs to know of a matrix instruction."""

from dataclasses import dataclass

from ocl_dsl.codegen.targets.builtin import Builtin


@dataclass(frozen=True)
class Share:
    """How a sub-group shares out one axis of a fragment."""

    count: int
    """The elements that each lane holds."""
    lane_bits: int = 0
    """The bits of a lane's number that say which ones."""

    @property
    def extent(self) -> int:
        return self.count << self.lane_bits.bit_count()


@dataclass(frozen=True)
class MatrixUnit:
    """A sub-group's `c = multiply_add(a, b, c)`, for one block of a product.

    A lane holds `rows` x `columns` of c and `rows` x `depth` of a, row by row. Of b it holds
    `depth` of each column that falls to it, column by column. a and b are packed into uints.

    The rows are whichever side the hardware gives to lanes, so an instruction may compute the
    transpose. A row's statistics then take few registers, and c can be the next product's a.
    """

    multiply_add: Builtin
    rows: Share
    columns: Share
    depth: Share
    rate: int
    """Multiply-adds of one core in one clock."""
    b_place_bits: int = 0
    """The lane's column of b ends up in the lanes whose `columns.lane_bits` equal these."""
    b_slot_bits: int = 0
    """It is this one of their columns. With no such bits, a lane holds part of every column."""
    b_depth_bits: int = 0
    """The bits that share out b's `depth` further."""
    read_b: Builtin | None = None
    """Reads all of b from local memory, where its columns lie one after another."""

    @property
    def lanes(self) -> int:
        return (self.rows.lane_bits | self.columns.lane_bits) + 1
