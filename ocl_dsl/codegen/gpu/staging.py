"""How the operands of `dot` reach it: whether, how deep and in what form they are staged."""

from dataclasses import dataclass

from ocl_dsl.codegen.gpu import xmx
from ocl_dsl.codegen.opencl.terms import held_bytes
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.ir import nodes
from ocl_dsl.ir.nodes import Function, Op, Value

_PADDING = 4
"""Elements added to a row: enough to move it to other banks, and it keeps vectors aligned."""
_MIN_DEPTH = 4


@dataclass(frozen=True)
class Staging:
    spec: DeviceSpec
    options: ScheduleOptions
    uses_matrix_unit: bool
    products: int

    @staticmethod
    def choose(
        function: Function, spec: DeviceSpec, options: ScheduleOptions, group: int
    ) -> "Staging":
        dots = [op for op in function.body.walk() if op.opcode == "dot"]
        eligible = bool(dots) and all(xmx.accepts(dot, spec, group) for dot in dots)
        return Staging(spec, options, options.matrix_unit and eligible, len(dots))

    def packs(self, dot: Op, side: int) -> bool:
        asked = self.options.dot_staging in ("both", "ab"[side])
        return asked or self.uses_matrix_unit or not _comes_from_memory(dot.operands[side])

    def depth(self, dot: Op) -> int:
        """The deepest slice of K whose staged operands fit this product's share of memory."""
        whole = dot.operands[0].shape[1]
        itemsize = 2 if self.uses_matrix_unit else held_bytes(dot.operands[0].dtype)
        staged = sum(
            n + _PADDING for side, n in enumerate(dot.result.shape) if self.packs(dot, side)
        )
        budget = self.spec.local_bytes // min(self.products, 2)
        if not staged or whole * staged * itemsize <= budget:
            return whole
        unit = xmx.DEPTH if self.uses_matrix_unit else 1
        fitting = [
            n for n in range(unit, budget // (staged * itemsize) + 1, unit) if whole % n == 0
        ]
        return fitting[-1] if fitting and fitting[-1] >= _MIN_DEPTH else whole

    def strides(self, packed: Value, side: int, transposing: bool) -> tuple[int, int]:
        """The matrix unit reads an operand along K; a register tile reads it across K."""
        inner = 1 - side if self.uses_matrix_unit else side
        pad = _PADDING * (2 if self.uses_matrix_unit else transposing) * self.options.local_padding
        pitch = packed.shape[inner] + pad
        return (pitch, 1) if inner else (1, pitch)


def _comes_from_memory(value: Value) -> bool:
    """Whether a tile is loads and cheap arithmetic, which each reader can afford to repeat."""
    pending, seen = [value], set()
    for current in pending:
        if current.shape and current not in seen:
            seen.add(current)
            if current.op is None or current.opcode not in (nodes.PURE - {"math"}) | {"load"}:
                return False
            pending += [] if current.opcode == "load" else current.op.operands
    return True
