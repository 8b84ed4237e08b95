"""A GPU as the cost model sees it."""

from dataclasses import dataclass

from ocl_dsl.integers import round_up


@dataclass(frozen=True)
class Machine:
    """A core is what runs a work-group. Its figures are from vendors' manuals, not measured."""

    cores: int
    lanes: int = 128
    """float32 multiply-adds of a core in one clock."""
    wave: int = 32
    """Work-items that run in lockstep."""
    registers: int = 128
    """The 32-bit registers that a work-item can have without spilling."""
    reserved_registers: int = 0
    """Those that its compiler is seen to need, beyond what others do."""
    register_file: int = 1 << 16
    resident_items: int = 1024
    local_bytes: int = 64 << 10
    banks: int = 32
    """Of local memory. Each gives four bytes in a clock."""
    bandwidth: float = 6
    """A core's share of global memory's bytes in one clock."""
    barrier: int = 20
    """What one costs a work-item, in instructions."""
    staging: float = 1
    """What moving an operand's element costs, beside a GPU, whose lanes scatter at full speed."""
    gigahertz: float = 1.5

    def resident_groups(self, group_size: int, registers: int, local_bytes: int) -> int:
        """How many groups one core runs at once."""
        items = round_up(group_size, self.wave)
        by_registers = self.register_file // (items * max(registers, 1))
        by_memory = self.local_bytes // max(local_bytes, 1)
        return max(min(self.resident_items // items, by_registers, by_memory), 1)
