"""OpenCL's own mathematical functions, under libdevice's names."""

import functools
from collections.abc import Callable
from typing import Any

from ocl_dsl.frontend.semantic import shapes
from ocl_dsl.frontend.semantic.context import Mistake, builtin
from ocl_dsl.ir.functions import MATH
from ocl_dsl.language.casts import cast
from ocl_dsl.language.elementwise import on_floats

_OPERAND_COUNTS = {"fma": 3} | dict.fromkeys(
    ("atan2", "copysign", "fdim", "hypot", "ldexp", "nextafter", "pow", "remainder"), 2
)


def named(name: str, count: int, function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*operands: Any) -> Any:
        if len(operands) != count:
            raise Mistake(f"{name} takes {count} arguments, not {len(operands)}")
        return function(*operands)

    checked.__name__ = checked.__qualname__ = name
    return builtin(checked)


@builtin
def nextafter(x: Any, y: Any) -> Any:
    if (result := on_floats("nextafter", x, y)).dtype.is_half():
        raise Mistake(f"nextafter needs float32 or float64, not {result.dtype}")
    return result


@builtin
def ldexp(x: Any, exponent: Any) -> Any:
    value = shapes.to_runtime(x)
    return on_floats("ldexp", value, cast(exponent, value.dtype))


FUNCTIONS: dict[str, Any] = {
    name: named(name, _OPERAND_COUNTS.get(name, 1), functools.partial(on_floats, name))
    for name in MATH.keys() - {"mul_hi", "clz", "popcount"}
} | {"nextafter": nextafter, "ldexp": ldexp}
copysign, erfc, hypot, logb = (FUNCTIONS[x] for x in ("copysign", "erfc", "hypot", "logb"))
cbrt, rint, round, trunc = (FUNCTIONS[x] for x in ("cbrt", "rint", "round", "trunc"))
log1p, rsqrt = FUNCTIONS["log1p"], FUNCTIONS["rsqrt"]
