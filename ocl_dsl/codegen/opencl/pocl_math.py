"""Stand-ins for the vector functions of PoCL 3 that are wrong or slow.

Beside a huge or infinite angle, the float32 sine of a small one is off by 0.01. With AVX-512, a
float64 `pow` beside a zero is wrong, and `fmod` may never return. `mul_hi` multiplies by halves.
"""

from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import c_type
from ocl_dsl.ir.types import DType, float32, float64, uint32

_USUAL_ANGLE = "0x1p20f"
_SAFE_DOUBLES = 4


def name_for(out: Emitter, function: str, dtype: DType, width: int) -> str:
    """What to call in place of one of OpenCL's functions."""
    if not out.spec.is_pocl or width == 1:
        return function
    if dtype is uint32 and function == "mul_hi":
        return _widening_mul_hi(out, width)
    if dtype is float32 and function in ("sin", "cos", "tan"):
        operands, usually = "x", f"if (all(fabs(x) < {_USUAL_ANGLE})) return {function}(x);\n  "
    elif dtype is float64 and function in ("pow", "fmod", "remainder") and width > _SAFE_DOUBLES:
        operands, usually = "xy", ""
    else:
        return function
    vector, scalar = c_type(dtype, width), c_type(dtype)
    name, lanes = f"apart_{function}_{vector}", [f"(({scalar}*)&{x})[i]" for x in operands]
    out.require(
        f"{vector} {name}({', '.join(f'{vector} {x}' for x in operands)}) {{\n"
        f"  {usually}#pragma unroll 1\n  for (int i = 0; i < {width}; i++)\n"
        f"    {lanes[0]} = {function}({', '.join(lanes)});\n"
        "  return x;\n}"
    )
    return name


def _widening_mul_hi(out: Emitter, width: int) -> str:
    narrow, name = f"uint{width}", f"widening_mul_hi_x{width}"
    x, y = (f"__builtin_convertvector({operand}, ulong{width})" for operand in "xy")
    out.require(
        f"__attribute__((always_inline)) {narrow} {name}({narrow} x, {narrow} y) {{\n"
        f"  return __builtin_convertvector({x} * {y} >> 32, {narrow});\n}}"
    )
    return name
