"""Loops over small tiles, which test once in each turn whether all their masks are true.

With a test in each stage, the code for edges would take the registers that the totals need.
"""

from collections.abc import Callable
from typing import NamedTuple

from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Block, Op, Value
from ocl_dsl.passes.interior import InteriorAnalysis, InteriorFacts
from ocl_dsl.passes.storage import StoragePlan

_MOST_VECTORS = 8


class Turn(NamedTuple):
    opening: Block
    """Scalar arithmetic, which the test needs."""
    rest: Block
    facts: InteriorFacts


def _depends_on(value: Value, is_late: Callable[[Value], bool], body: set[Op]) -> bool:
    if value.op not in body or value.op is None:
        return False
    return is_late(value) or any(
        _depends_on(x, is_late, body) for x in value.op.operands if value.shape
    )


def split(loop: Op, plan: StoragePlan, interior: InteriorAnalysis, width: int) -> Turn | None:
    ops, body = loop.blocks[0].ops, set(loop.blocks[0].ops)
    if any(op.blocks or op.opcode in ("dot", "atomic") or op.has_effect for op in ops):
        return None
    if any(x.size > _MOST_VECTORS * width for op in ops for x in (*op.operands, *op.results)):
        return None
    early: dict[Op, None] = {}
    for op in (x for x in ops if x.opcode in nodes.PURE and not x.result.shape):
        if all(not x.shape and (x.op in early or x.op not in body) for x in op.operands):
            early[op] = None
    rest = [op for op in ops if op not in early]
    stages = [x for x in rest if not x.results or x.result in plan.stored]
    each = [interior.facts(x, x.results or x.operands) for x in stages]
    true, unwrapped = (
        tuple(dict.fromkeys(x for facts in each for x in getattr(facts, name)))
        for name in ("true", "unwrapped")
    )
    needed = [*true, *unwrapped, *(x.updated for x in loop.carries() if not x.param.shape)]
    is_late = any(_depends_on(x, lambda y: not (y.shape or y.op in early), body) for x in needed)
    is_copied = any(
        plan.home(x.updated) is not plan.home(x.param) for x in loop.carries() if x.param.shape
    )
    if is_late or is_copied or not any(each):
        return None
    return Turn(Block([], list(early)), Block([], rest), InteriorFacts(true, unwrapped))
