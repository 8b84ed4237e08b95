"""Estimates how much work one program does, so that launches can be kept short."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ocl_dsl.ir import nodes
from ocl_dsl.ir.interpreter import Program
from ocl_dsl.ir.nodes import Block, Function

_ASSUMED_TURNS = 256
_COST_PER_ELEMENT = {"load": 64, "store": 64, "atomic": 256, "math": 16}


def estimate_operations(function: Function, grid: Sequence[int], arguments: Sequence[Any]) -> int:
    """The float operations, or their equivalent in memory traffic, of the busier end program."""
    arguments = [*arguments, *[0] * (len(function.params) - len(arguments))]
    ends = ([0, 0, 0], [extent - 1 for extent in grid])
    return max(_count(function.body, Program(function, grid, end, arguments)) for end in ends)


def _count(block: Block, program: Program) -> int:
    total, known = 0, program.values
    for op in block.ops:
        if op.opcode in nodes.LOOPS:
            turns = _ASSUMED_TURNS
            if op.opcode == "for" and all(bound in known for bound in op.operands[:3]):
                start, stop, step = (int(known[bound]) for bound in op.operands[:3])
                turns = len(range(start, stop, step)) if step else 0
                middle = start + turns // 2 * step
                known[op.blocks[0].params[0]] = np.asarray(middle, op.operands[0].dtype.numpy)
            total += turns * _count(op.blocks[0], program)
        elif op.opcode == "if":
            total += max(_count(branch, program) for branch in op.blocks)
        elif op.opcode == "dot":
            total += 2 * op.result.size * op.operands[0].shape[1]
        elif op.opcode in nodes.PURE and not op.result.shape:
            if all(operand in known for operand in op.operands):
                program.execute(op)
        elif op.opcode in _COST_PER_ELEMENT:
            total += _COST_PER_ELEMENT[op.opcode] * math.prod(nodes.domain(op))
    return total
