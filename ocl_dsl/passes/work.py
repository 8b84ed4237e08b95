"""Estimates how much work one program does, so that launches can be kept short."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ocl_dsl.ir import nodes
from ocl_dsl.ir.interpreter import Program
from ocl_dsl.ir.nodes import Block, Function, Op, Value

_ASSUMED_TURNS = 256
_LANES = 32
"""A GPU spends as long on one element as on so many."""
_COST_PER_ELEMENT = {"load": 64, "store": 64, "atomic": 256, "math": 16}
_COST_OF_SCATTERED = 256
"""Each element may take a cache line of its own."""
_COST_OF_CONTENDED = 8192
"""All may go to one address, where they take turns."""


def is_open_ended(function: Function) -> bool:
    """Whether a loop's turns depend on more than the scalar arguments and the program's place."""
    known = {param for param in function.params if isinstance(param, Value)}
    for op in function.body.walk():
        if op.opcode == "while" or (op.opcode == "for" and not known.issuperset(op.operands[:3])):
            return True
        if op.opcode == "for":
            known.add(op.blocks[0].params[0])
        elif _is_scalar_arithmetic(op) and known.issuperset(op.operands):
            known.add(op.result)
    return False


def estimate_operations(function: Function, grid: Sequence[int], arguments: Sequence[Any]) -> int:
    """The float operations, or their equivalent in memory traffic, of a busy program."""
    arguments = [*arguments, *[0] * (len(function.params) - len(arguments))]
    places = ([(extent - 1) * third // 3 for extent in grid] for third in range(4))
    return max(_count(function.body, Program(function, grid, x, arguments), set()) for x in places)


def _is_scalar_arithmetic(op: Op) -> bool:
    return op.opcode in nodes.PURE and not op.result.shape


def _count(block: Block, program: Program, loaded: set[Value]) -> int:
    """`loaded` gathers the tiles that are made from what was read."""
    total, known = 0, program.values
    for op in block.ops:
        if op.opcode in nodes.LOOPS:
            turns = _ASSUMED_TURNS
            if op.opcode == "for" and all(bound in known for bound in op.operands[:3]):
                start, stop, step = (int(known[bound]) for bound in op.operands[:3])
                turns = max(-((start - stop) // step), 0) if step else 0
                middle = start + turns // 2 * step
                known[op.blocks[0].params[0]] = np.asarray(middle, op.operands[0].dtype.numpy)
            total += turns * _count(op.blocks[0], program, loaded)
        elif op.opcode == "if":
            total += max(_count(branch, program, loaded) for branch in op.blocks)
        elif _is_scalar_arithmetic(op) and all(operand in known for operand in op.operands):
            program.execute(op)
        else:
            total += _cost(op, loaded)
        if op.opcode in nodes.ACCESSES or not loaded.isdisjoint(op.operands):
            loaded.update(result for result in op.results if result.shape)
    return total


def _cost(op: Op, loaded: set[Value]) -> int:
    if op.opcode == "dot":
        return 2 * op.result.size * op.operands[0].shape[1]
    if op.opcode in nodes.COMBINING:
        return max(op.operands[0].size, _LANES) * len(op.blocks[0].ops)
    if op.opcode not in nodes.ELEMENTWISE | nodes.ACCESSES:
        return 0
    each = _COST_PER_ELEMENT.get(op.opcode, 1)
    if op.opcode == "atomic" and op.attrs["kind"] != "xchg":
        return _COST_OF_CONTENDED * math.prod(nodes.domain(op))
    if op.opcode in nodes.ACCESSES and op.operands[0] in loaded:
        each = _COST_OF_SCATTERED
    return each * max(math.prod(nodes.domain(op)), _LANES)
