"""The functions of the `math` op, in NumPy. Each has the name of an OpenCL builtin."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np


def _from_math(function: Callable[..., float], where_undefined: Callable[..., float]) -> Any:
    def total(*numbers: float) -> float:
        try:
            return function(*numbers)
        except (ValueError, OverflowError):
            return where_undefined(*numbers)

    return np.vectorize(total, otypes=[np.float64])


def _on_integers(function: Callable[..., int]) -> Callable[..., Any]:
    """`function` gets the width in bits, then Python's exact integers."""

    def apply(*operands: Any) -> Any:
        bits = 8 * operands[0].itemsize
        exact = np.frompyfunc(lambda *xs: function(bits, *xs) % (1 << bits), len(operands), 1)
        return np.asarray(exact(*(x.astype(object) for x in operands)), np.uint64)

    return apply


def _round(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


def _logb(x: Any) -> Any:
    return np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, np.log2(np.abs(x)))


def _sinpi(x: Any) -> Any:
    whole = np.rint(x)
    return np.sin(np.pi * (x - whole).astype(np.float64)) * (1 - 2 * np.mod(whole, 2))


def _cospi(x: Any) -> Any:
    return _sinpi(np.mod(x.astype(np.float64), 2) + 0.5)


_IN_NUMPY = (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "hypot"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("floor", "ceil", "trunc", "rint", "copysign", "nextafter", "pow", "fabs"),
)
MATH: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _IN_NUMPY},
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "erfc": np.vectorize(math.erfc, otypes=[np.float64]),
    "lgamma": _from_math(math.lgamma, lambda x: math.inf),
    "tgamma": _from_math(math.gamma, lambda x: math.nan if x < 0 else math.copysign(math.inf, x)),
    "remainder": _from_math(math.remainder, lambda x, y: math.nan),
    "exp10": lambda x: np.power(10.0, x.astype(np.float64)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sinpi": _sinpi,
    "cospi": _cospi,
    "round": _round,
    "logb": _logb,
    "fdim": lambda x, y: np.where(x <= y, 0, x - y),
    "fma": lambda x, y, z: x.astype(np.longdouble) * y + z,
    "ldexp": lambda x, y: np.ldexp(x, np.clip(y, -4096, 4096).astype(np.int32)),
    "mul_hi": _on_integers(lambda bits, x, y: x * y >> bits),
    "clz": _on_integers(lambda bits, x: bits - (x % (1 << bits)).bit_length()),
    "popcount": _on_integers(lambda bits, x: (x % (1 << bits)).bit_count()),
}
