"""The arithmetic of a `range`, whose last step may pass the end of its type."""

from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import Atom, c_type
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
    cast = f"({c_type(dtype)})"
    upward = f"{start} < {stop}", f"({cast}{stop} - {cast}{start} - 1) / {cast}{step} + 1"
    downward = f"{start} > {stop}", f"({cast}{start} - {cast}{stop} - 1) / -{cast}{step} + 1"
    if step.constant:
        text = "{} ? {} : 0".format(*(upward if step.constant > 0 else downward))
    else:
        text = "{0} > 0 && {1} ? {2} : {0} < 0 && {3} ? {4} : 0".format(step, *upward, *downward)
    return out.snapshot(dtype, 1, text, "turns")


def index_text(start: Atom, step: Atom, turn: str) -> str:
    cast = f"({c_type(_unsigned(start.dtype))})"
    return f"({c_type(start.dtype)})({cast}{start} + {turn} * {cast}{step})"


def _unsigned(dtype: DType) -> DType:
    return integer_type(max(dtype.primitive_bitwidth, 32), False)
