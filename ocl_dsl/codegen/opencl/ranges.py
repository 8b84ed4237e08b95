"""The arithmetic of a `range`, whose last step may pass the end of its type."""

from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import Atom, c_type
from ocl_dsl.codegen.syntax.expressions import Cast, Expression, binary, select
from ocl_dsl.ir.types import DType, integer_type


def may_overflow(start: Atom, stop: Atom, step: Atom) -> bool:
    """Whether adding the step to the last index can wrap, so that a test of it would never fail."""
    if not step.constant:
        return True
    if stop.constant is None:
        return step.constant not in (1, -1)
    direction = 1 if step.constant > 0 else -1
    return not start.dtype.holds(stop.constant - direction + step.constant)


def turns(out: Emitter, start: Atom, stop: Atom, step: Atom) -> Atom:
    """How many indices there are. Unsigned, the distance between the bounds always fits."""
    dtype = _unsigned(start.dtype)
    first, last, stride = (Cast(c_type(dtype), x) for x in (start, stop, step))
    rises, upward = binary("<", start, stop), (last - first - 1) // stride + 1
    falls, downward = binary(">", start, stop), (first - last - 1) // -stride + 1
    if step.constant:
        count = select(rises, upward, 0) if step.constant > 0 else select(falls, downward, 0)
    else:
        count = select(binary("&&", binary("<", step, 0), falls), downward, 0)
        count = select(binary("&&", binary(">", step, 0), rises), upward, count)
    return out.snapshot(dtype, 1, count, "turns")


def index_at(start: Atom, step: Atom, turn: Expression) -> Expression:
    unsigned = c_type(_unsigned(start.dtype))
    return Cast(c_type(start.dtype), Cast(unsigned, start) + turn * Cast(unsigned, step))


def _unsigned(dtype: DType) -> DType:
    return integer_type(max(dtype.primitive_bitwidth, 32), False)
