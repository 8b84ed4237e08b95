"""How far an edge tile's `dot` must go, and with it its packing and its total's start."""

from collections.abc import Callable

from ocl_dsl.codegen.cpu.dot import DEPTH, MicroKernel
from ocl_dsl.codegen.cpu.limits import Limits, limit_of, limits_of, rounded_up
from ocl_dsl.codegen.evaluator import Environment, Evaluator
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.terms import Sum, as_sum
from ocl_dsl.ir.nodes import Function, Op, Value
from ocl_dsl.passes.extents import Demand, zero_cutoff
from ocl_dsl.passes.interior import InteriorFacts


class DotLimits:
    def __init__(
        self, kernel: Environment, function: Function, micro_kernel: Callable[[Op], MicroKernel]
    ) -> None:
        self._kernel, self._micro_kernel = kernel, micro_kernel
        self._demand = Demand(function)
        blocks = [function.body, *(block for op in function.body.walk() for block in op.blocks)]
        self._block_of = {x: block for block in blocks for op in block.ops for x in op.results}

    def of_dot(self, dot: Op) -> Limits:
        limits = self._demanded(dot.result)
        a, b = dot.operands[:2]
        zero_after = [zero_cutoff(a, 1), zero_cutoff(b, 0)]
        if all(zero_after) and self._block_of[a] is self._block_of[b] is self._block_of[dot.result]:
            evaluator = Evaluator(self._kernel, None, InteriorFacts())
            depths = [limit_of(evaluator, cutoff, a.shape[1]) for cutoff in zero_after if cutoff]
            limits[DEPTH] = as_sum(arithmetic.binary(self._kernel.out, "max", depths[0], depths[1]))
        return limits

    def of_operand(self, dot: Op, side: int) -> Limits:
        product = self.of_dot(dot)
        limits = {1 - side: product[DEPTH]} if DEPTH in product else {}
        if side in product:
            limits[side] = self._in_register_tiles(dot, side, product[side])
        return limits

    def of_total(self, dot: Op, total: Value) -> Limits:
        return {i: self._in_register_tiles(dot, i, x) for i, x in self._demanded(total).items()}

    def _demanded(self, tile: Value) -> Limits:
        # The stores' masks come later in the program, so their scalars are computed afresh.
        early = Evaluator(self._kernel, None, InteriorFacts(), recomputes_scalars=True)
        return limits_of(early, self._demand.cutoffs(tile), tile.shape)

    def _in_register_tiles(self, dot: Op, axis: int, limit: Sum) -> Sum:
        """The micro-kernel reads whole ones."""
        micro = self._micro_kernel(dot)
        step = (micro.rows, micro.columns)[axis]
        return rounded_up(self._kernel.out, limit, step, dot.result.shape[axis])
