"""Hands a value of any type to another lane of the sub-group."""

from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import Atom, c_type, held_bytes
from ocl_dsl.codegen.syntax.expressions import Cast, Expression, Swizzle, reinterpreted, vector


def shuffled(out: Emitter, x: Atom, distance: int) -> Atom:
    """The `x` of the lane whose number differs in the bit `distance`."""
    shuffle, kind = out.target.shuffle(distance), c_type(x.dtype, x.width)
    words = held_bytes(x.dtype) * x.width // 4
    form: Expression
    if not words:
        form = Cast(kind, out.call(shuffle, Cast("uint", x)))
    elif words == 1:
        form = reinterpreted(kind, out.call(shuffle, reinterpreted("uint", x)))
    else:
        bits = reinterpreted(f"uint{words}", x)
        moved = (out.call(shuffle, Swizzle(bits, f"s{i:x}")) for i in range(words))
        form = reinterpreted(kind, vector(f"uint{words}", moved))
    return out.snapshot(x.dtype, x.width, form, "other")
