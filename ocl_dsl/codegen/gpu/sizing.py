"""The default sizes of a work-group and of its sub-groups."""

from ocl_dsl.codegen.gpu.assignment import Assignment
from ocl_dsl.codegen.gpu.layout import slots
from ocl_dsl.codegen.gpu.products import Products
from ocl_dsl.codegen.gpu.tiling import PLAIN_REGISTERS
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.targets.base import Target
from ocl_dsl.errors import OutOfResources
from ocl_dsl.integers import cdiv, next_power_of_2, previous_power_of_2
from ocl_dsl.ir.nodes import Function, Value

_WARP, _USUAL_GROUP = 32, 256


def group_size_for(function: Function, target: Target, options: ScheduleOptions) -> int:
    limit = target.spec.max_group_size
    if options.group_size:
        if options.group_size > limit:
            raise OutOfResources(options.group_size, limit, "work-items in a group")
        return options.group_size
    ops, limit = list(function.body.walk()), previous_power_of_2(limit)
    largest = max((result.size for op in ops for result in op.results), default=1)
    dots = [op for op in ops if op.opcode == "dot"]
    wanted = max(op.result.size for op in dots) // 16 if dots else largest // 4
    wanted = _WARP * options.num_warps if options.num_warps else min(wanted, _USUAL_GROUP)
    size = min(max(next_power_of_2(wanted), _WARP), limit)
    if not dots:
        return min(size, next_power_of_2(largest))
    products = Products(function, target, options, size)
    if products.is_chained and (unit := products.tiling(dots[0]).unit) and unit.lanes > 1:
        # With whole rows in each sub-group, one product hands over to the next in registers.
        rows = min(op.result.shape[0] for op in dots)
        size = min(size, next_power_of_2(cdiv(rows, unit.rows.extent)) * unit.lanes)
    while size < limit:
        products = Products(function, target, options, size)
        if products.registers <= products.most_registers:
            break
        size *= 2
    return size if products.sub_group_size > 1 else min(size, next_power_of_2(largest))


def sub_group_size_for(target: Target, products: Products, assigned: Assignment) -> int:
    """A matrix unit's, or else the widest that leaves each work-item the registers it needs."""
    if products.sub_group_size > 1:
        return products.sub_group_size
    held = sum(
        slots(layout) for node, layout in assigned.layouts.items() if isinstance(node, Value)
    )
    room = PLAIN_REGISTERS * target.machine.wave
    widths = target.shuffle_widths or (1,)
    needed = max(held, products.registers + target.machine.reserved_registers)
    return next((n for n in widths if needed * n <= room), widths[-1])
