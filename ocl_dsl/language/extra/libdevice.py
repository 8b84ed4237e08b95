"""The functions of NVIDIA's libdevice."""

import functools
import itertools
from typing import Any

from ocl_dsl.frontend.semantic import operators, shapes
from ocl_dsl.frontend.semantic.context import builtin
from ocl_dsl.frontend.semantic.values import Tile
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.frontend.statements import call
from ocl_dsl.ir.types import DType, float32, float64, int32, int64, integer_type, uint32, uint64
from ocl_dsl.language.casts import cast, rounded_toward
from ocl_dsl.language.core import where
from ocl_dsl.language.elementwise import (
    abs,
    add,
    clamp,
    div_rn,
    fdiv,
    maximum,
    minimum,
    mul,
    on_floats,
    on_integers,
    sqrt_rn,
    sub,
)
from ocl_dsl.language.extra import directed, special
from ocl_dsl.language.extra.opencl_math import (
    FUNCTIONS,
    cbrt,
    copysign,
    erfc,
    hypot,
    ldexp,
    logb,
    named,
    rint,
    round,
    rsqrt,
)

_FUNCTIONS = dict(FUNCTIONS)
_DIRECTIONS = {"rd": -1, "rz": 0, "ru": 1}
mulhi = named("mulhi", 2, functools.partial(on_integers, "mul_hi"))
fmod = named("fmod", 2, functools.partial(operators.binary, "rem"))


@builtin
def clz(x: Any) -> Any:
    return cast(on_integers("clz", x), int32)


@builtin
def popc(x: Any) -> Any:
    return cast(on_integers("popcount", x), int32)


@DslFunction
def ffs(x: Any) -> Any:
    return x.dtype.primitive_bitwidth - clz(x & -x)


@builtin
def _unsigned(x: Any) -> Any:
    return cast(x, integer_type(shapes.to_value(x).dtype.primitive_bitwidth, False))


@DslFunction
def brev(x: Any) -> Any:
    bits = _unsigned(x)
    for shift in (1, 2, 4, 8, 16, 32)[: x.dtype.primitive_bitwidth.bit_length() - 1]:
        low = (bits.dtype.highest // ((1 << shift) + 1)).to(bits.dtype)
        bits = ((bits & low) << shift) | ((bits >> shift) & low)
    return bits.to(x.dtype)


@DslFunction
def hadd(x: Any, y: Any) -> Any:
    return (x & y) + ((x ^ y) >> 1)


@DslFunction
def rhadd(x: Any, y: Any) -> Any:
    return (x | y) - ((x ^ y) >> 1)


@DslFunction
def mul24(x: Any, y: Any) -> Any:
    return mul((x << 8) >> 8, (y << 8) >> 8, sanitize_overflow=False)


@DslFunction
def sad(x: Any, y: Any, z: Any) -> Any:
    return (maximum(x, y) - minimum(x, y)).to(z.dtype) + z


@DslFunction
def byte_perm(x: Any, y: Any, selector: Any) -> Any:
    both, result = _joined(y, x), 0
    for i in (0, 1, 2, 3):
        result |= (both >> (selector >> 4 * i & 7) * 8 & 255) << 8 * i
    return cast(result, int32)


@DslFunction
def _joined(high: Any, low: Any) -> Any:
    return cast(high, uint32).to(uint64) << 32 | cast(low, uint32)


@DslFunction
def hiloint2double(high: Any, low: Any) -> Any:
    return _joined(high, low).to(float64, bitcast=True)


@DslFunction
def double2hiint(x: Any) -> Any:
    return (x.to(int64, bitcast=True) >> 32).to(int32)


@DslFunction
def double2loint(x: Any) -> Any:
    return x.to(int64, bitcast=True).to(int32)


@DslFunction
def rcp64h(x: Any) -> Any:
    """A reciprocal that reads and gives only the upper word."""
    return hiloint2double(double2hiint(1 / hiloint2double(double2hiint(x), 0)), 0)


@DslFunction
def isnan(x: Any) -> Any:
    return x != x


@DslFunction
def isinf(x: Any) -> Any:
    return abs(x) == float("inf")


@DslFunction
def finitef(x: Any) -> Any:
    return abs(x) < float("inf")


@DslFunction
def signbit(x: Any) -> Any:
    return (copysign(1.0, x) < 0).to(int32)


@DslFunction
def saturatef(x: Any) -> Any:
    return clamp(x, 0.0, 1.0)


@DslFunction
def rcp_rn(x: Any) -> Any:
    return div_rn(1, x)


@DslFunction
def rsqrt_rn(x: Any) -> Any:
    """In float32, a guess is put right by testing the midpoints on either side of it."""
    plain = rsqrt(x)
    if plain.dtype != float32:
        return plain
    is_usual = (x > 0) & (x < float("inf"))
    usual = where(is_usual, x, 1.0)
    half = logb(usual).to(int32) >> 1
    scaled = ldexp(usual, -2 * half)
    digits = (scaled * 2.0**23).to(uint64)
    guess = (rcp_rn(sqrt_rn(scaled)) * 2.0**24).to(uint64)
    # Each product is near 2^73, so its low 64 bits are its signed distance from that.
    above = ((2 * guess + 1) * (2 * guess + 1) * digits).to(int64) < 0
    below = ((2 * guess - 1) * (2 * guess - 1) * digits).to(int64) > 0
    return where(is_usual, ldexp((guess + above - below).to(float32), -24 - half), plain)


@DslFunction
def rcbrt(x: Any) -> Any:
    return 1 / cbrt(x)


@DslFunction
def rhypot(x: Any, y: Any) -> Any:
    return 1 / hypot(x, y)


@DslFunction
def norm3d(x: Any, y: Any, z: Any) -> Any:
    return hypot(hypot(x, y), z)


@DslFunction
def rnorm3d(x: Any, y: Any, z: Any) -> Any:
    return rhypot(hypot(x, y), z)


@DslFunction
def norm4d(x: Any, y: Any, z: Any, w: Any) -> Any:
    return hypot(hypot(x, y), hypot(z, w))


@DslFunction
def rnorm4d(x: Any, y: Any, z: Any, w: Any) -> Any:
    return rhypot(hypot(x, y), hypot(z, w))


@DslFunction
def normcdf(x: Any) -> Any:
    return 0.5 * erfc(x * -(0.5**0.5))


@DslFunction
def ilogb(x: Any) -> Any:
    return _saturated(where(x != x, -float("inf"), logb(x)), int32)


@DslFunction
def llrint(x: Any) -> Any:
    return _saturated(rint(x), int64)


@DslFunction
def llround(x: Any) -> Any:
    return _saturated(round(x), int64)


@DslFunction
def _saturated(whole: Any, dtype: Any) -> Any:
    too_large = whole >= float(dtype.highest + 1)
    inside = where(too_large | (whole != whole), 0.0, maximum(whole, float(dtype.lowest)))
    return where(too_large, dtype.highest, inside.to(dtype))


def _convert(target: DType, mode: str, x: Any) -> Any:
    if target.is_int():
        whole = on_floats({"rn": "rint", "rz": "trunc", "rd": "floor", "ru": "ceil"}[mode], x)
        return call(_saturated, whole, target)
    if mode == "rn":
        return Tile(shapes.to_value(x, target))
    return rounded_toward(x, target, _DIRECTIONS[mode])


_FLOATS = {"float": float32, "double": float64}
_TYPES = _FLOATS | {"int": int32, "uint": uint32, "ll": int64, "ull": uint64, "longlong": int64}
for _source, _target in itertools.permutations(_TYPES, 2):
    if _FLOATS.keys() & {_source, _target}:
        _name = f"{_source}_as_{_target}"
        _reinterpret = functools.partial(cast, dtype=_TYPES[_target], bitcast=True)
        _FUNCTIONS[_name] = named(_name, 1, _reinterpret)
        for _mode in ("rn", "rz", "rd", "ru"):
            _name = f"{_source}2{_target}_{_mode}"
            _FUNCTIONS[_name] = named(_name, 1, functools.partial(_convert, _TYPES[_target], _mode))

_FUNCTIONS |= {
    **{f"fast_{x}f": _FUNCTIONS[x] for x in ("sin", "cos", "tan", "tanh", "pow", "exp", "exp10")},
    **{f"fast_{x}f": _FUNCTIONS[x] for x in ("log", "log2", "log10")},
    **{"div_rn": div_rn, "sqrt_rn": sqrt_rn, "sqrt": sqrt_rn, "fma_rn": _FUNCTIONS["fma"]},  # noqa: PIE800
    **{"add_rn": add, "sub_rn": sub, "mul_rn": mul, "fast_dividef": fdiv},  # noqa: PIE800
    **{"nearbyint": rint, "scalbn": ldexp, "isfinited": finitef, "max": maximum, "min": minimum},  # noqa: PIE800
}
_SPECIAL = "j0 j1 jn y0 y1 yn cyl_bessel_i0 cyl_bessel_i1 erfinv erfcinv erfcx normcdfinv"
_FUNCTIONS |= {name: getattr(special, name) for name in _SPECIAL.split()}
for _operation, (_function, _count) in directed.OPERATIONS.items():
    for _mode, _direction in _DIRECTIONS.items():
        _name = f"{_operation}_{_mode}"
        _FUNCTIONS[_name] = named(_name, _count, functools.partial(call, _function, _direction))
globals().update(_FUNCTIONS)
