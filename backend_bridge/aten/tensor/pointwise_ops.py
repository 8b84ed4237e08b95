"""Every elementwise op, as a recipe from its arguments to a scalar function and its operands.

A new op that passes its arguments straight on is one entry in `_PLAIN`. Any other is in `_RECIPES`.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten.overflows import fits
from backend_bridge.aten.registry import require
from ops_library.core.device_errors import Fault
from ops_library.core.iterator import Constant
from ops_library.scalar import activations, basic, polynomials, special

Formula = tuple[Any, ...]
Recipe = Callable[..., Formula]
"""Its first argument is the type in which the op computes."""


def _plain(function: Any, *last: Any) -> Recipe:
    return lambda dtype, *operands: (function, *operands, *last)


def _libdevice(name: str) -> Recipe:
    return lambda dtype, *operands: (basic.libdevice, Constant(name), *operands)


def _rounding(name: str) -> Recipe:
    return lambda dtype, x: (
        _libdevice(name)(dtype, x) if dtype.is_floating_point else (basic.identity, x)
    )


def _scaled(plain: Any, scaled: Any) -> Recipe:
    return lambda dtype, x, y, alpha=1: (plain, x, y) if alpha == 1 else (scaled, x, y, alpha)


def _dividing(function: Any) -> Recipe:
    return lambda dtype, x, y: (function, x, y, None if dtype.is_floating_point else Fault.DIVISION)


def _only_if(condition: Callable[..., Any], recipe: Recipe) -> Recipe:
    def checked(*arguments: Any) -> Formula:
        require(condition(*arguments))
        return recipe(*arguments)

    return checked


def _divide(dtype: torch.dtype, x: Any, y: Any, mode: str | None) -> Formula:
    if mode is None:
        return basic.divide, x, y
    return _dividing(basic.floored_quotient if mode == "floor" else basic.truncated_quotient)(
        dtype, x, y
    )


def _clamp(dtype: torch.dtype, x: Tensor, low: Any, high: Any) -> Formula:
    if low is None or high is None:
        return (basic.minimum, x, high) if low is None else (basic.maximum, x, low)
    return basic.clamp, x, low, high


def _power(dtype: torch.dtype, x: Tensor, exponent: Any) -> Formula:
    require(dtype.is_floating_point or exponent >= 0)
    if exponent == 0.5:
        return _libdevice("sqrt")(dtype, x)
    cheaper: dict[float, Any] = {1: basic.identity, 2: basic.square, 3: basic.cube}
    cheaper |= {-0.5: basic.rsqrt, -1: basic.reciprocal}
    return (cheaper[exponent], x) if exponent in cheaper else (basic.power, x, exponent)


def _replace_specials(dtype: torch.dtype, x: Tensor, *given: Any) -> Formula:
    if not dtype.is_floating_point:
        return basic.identity, x
    defaults = 0, torch.finfo(dtype).max, torch.finfo(dtype).min
    return (
        basic.replace_specials,
        x,
        *(b if a is None else a for a, b in zip(given, defaults, strict=True)),
    )


def _infinity(sign: int) -> Recipe:
    return lambda dtype, x: (
        (basic.equal, x, sign * torch.inf) if dtype.is_floating_point else (basic.is_nan, x)
    )


def _margin(function: Any) -> Recipe:
    return _only_if(
        lambda dtype, *xs: xs[-1] is None or fits(xs[-1], dtype),
        lambda dtype, *xs: (function, *xs[:-1], None if xs[-1] is None or xs[-1] < 0 else xs[-1]),
    )


def _bessel(order: int, scaled: bool) -> Recipe:
    return _plain(special.bessel_i, Constant(order), Constant(scaled))


def _polygamma(dtype: torch.dtype, order: int, x: Tensor) -> Formula:
    if order > 1:
        return special.polygamma, x, order
    return special.trigamma if order else special.digamma, x


def _elu_backward(dtype: torch.dtype, gradient: Tensor, alpha: Any, *rest: Any) -> Formula:
    scale, input_scale, is_result, x = rest
    require(alpha >= 0 or not is_result)
    return activations.elu_backward, gradient, alpha, scale, input_scale, Constant(is_result), x


def _gelu(exact: Any, by_tanh: Any) -> Recipe:
    return lambda dtype, *xs: (by_tanh if xs[-1] == "tanh" else exact, *xs[:-1])


_subtract = _scaled(basic.subtract, basic.subtract_scaled)
COMPARISONS = {
    "eq": basic.equal,
    "ne": basic.not_equal,
    "lt": basic.less,
    "le": basic.less_equal,
    "gt": basic.greater,
    "ge": basic.greater_equal,
}
PREDICATES = {*COMPARISONS, "isnan", "isposinf", "isneginf", "signbit"}
"""These compute in their operands' type, and all others in their result's."""
ON_BOOLEANS = {
    *COMPARISONS.values(),
    *(basic.bitwise_and, basic.bitwise_or, basic.bitwise_xor, basic.bitwise_not, basic.is_nan),
    *(basic.where, basic.fill_where, basic.identity, basic.clamp),
    *(basic.add, basic.multiply, basic.maximum, basic.minimum),
}
_IN_LIBDEVICE = """
    exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan asin acos atan sinh cosh tanh
    asinh acosh atanh erf erfc lgamma atan2 hypot copysign.Tensor
"""
_ACTIVATIONS = """
    relu threshold threshold_backward hardtanh_backward leaky_relu elu sigmoid sigmoid_backward
    tanh_backward softplus softplus_backward silu silu_backward mish mish_backward hardsigmoid
    hardsigmoid_backward hardswish hardswish_backward hardshrink
"""
_POLYNOMIALS = {
    **{
        f"{'shifted_' * shifted}chebyshev_polynomial_{kind}": (
            polynomials.chebyshev,
            *map(Constant, (kind, shifted)),
        )
        for kind in "tuvw"
        for shifted in (False, True)
    },
    "hermite_polynomial_h": (polynomials.hermite, Constant(2)),
    "hermite_polynomial_he": (polynomials.hermite, Constant(1)),
    "laguerre_polynomial_l": (polynomials.laguerre,),
    "legendre_polynomial_p": (polynomials.legendre,),
}
_PLAIN = {
    "mul.Tensor": basic.multiply,
    "div.Tensor": basic.divide,
    "neg": basic.negative,
    "abs": basic.absolute,
    "sign sgn": basic.sign,
    "signbit": basic.sign_bit,
    "angle": basic.angle,
    "frac": basic.fraction,
    "isnan": basic.is_nan,
    "rsqrt": basic.rsqrt,
    "reciprocal": basic.reciprocal,
    "pow.Tensor_Tensor pow.Scalar": basic.power,
    "maximum clamp_min clamp_min.Tensor": basic.maximum,
    "minimum clamp_max clamp_max.Tensor": basic.minimum,
    "where.self": basic.where,
    "lerp.Scalar lerp.Tensor": basic.lerp,
    "addcmul": basic.add_product,
    "addcdiv": basic.add_quotient,
    "heaviside": basic.heaviside,
    "gcd": basic.greatest_common_divisor,
    "lcm": basic.least_common_multiple,
    "bitwise_not logical_not": basic.bitwise_not,
    "bitwise_and.Tensor logical_and": basic.bitwise_and,
    "bitwise_or.Tensor logical_or": basic.bitwise_or,
    "bitwise_xor.Tensor logical_xor": basic.bitwise_xor,
    "bitwise_left_shift.Tensor __lshift__.Tensor __lshift__.Scalar": basic.shift_left,
    "bitwise_right_shift.Tensor __rshift__.Tensor __rshift__.Scalar": basic.shift_right,
    "hardshrink_backward softshrink_backward": activations.shrink_backward,
    "_prelu_kernel": activations.leaky_relu,
    "logaddexp": special.log_add_exp,
    "logaddexp2": special.log_add_exp2,
    "xlogy.Tensor": special.x_log_y,
    "special_xlog1py": special.x_log1p_y,
    "special_entr": special.entropy,
    "special_ndtri": special.inverse_normal_cdf,
    "erfinv": special.inverse_erf,
    "digamma": special.digamma,
    "sinc": special.sinc,
    "special_log_ndtr": special.log_normal_cdf,
    "special_spherical_bessel_j0": special.spherical_bessel,
    "special_zeta": special.zeta,
    **{f"{name}.Tensor {name}.Scalar": function for name, function in COMPARISONS.items()},
    **{name: getattr(activations, name) for name in _ACTIVATIONS.split()},
}
_RECIPES: dict[str, Recipe] = {
    **{names: _plain(function) for names, function in _PLAIN.items()},
    **{name: _libdevice(name.partition(".")[0]) for name in _IN_LIBDEVICE.split()},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    "round": _rounding("rint"),
    "round.decimals": lambda dtype, x, n: (basic.round_to, x, 10.0 ** abs(n), Constant(n >= 0)),
    "add.Tensor": _scaled(basic.add, basic.add_scaled),
    "sub.Tensor": _subtract,
    "rsub.Tensor": lambda dtype, x, y, alpha: _subtract(dtype, y, x, alpha),
    "div.Tensor_mode": _divide,
    "floor_divide": _dividing(basic.floored_quotient),
    "fmod.Tensor": _dividing(basic.truncated_remainder),
    "remainder.Tensor remainder.Scalar_Tensor": _dividing(basic.floored_remainder),
    "fmax": _only_if(lambda dtype, *_: dtype != torch.bool, _libdevice("max")),
    "fmin": _only_if(lambda dtype, *_: dtype != torch.bool, _libdevice("min")),
    "nextafter": _only_if(lambda dtype, *_: dtype.itemsize > 2, _libdevice("nextafter")),
    "pow.Tensor_Scalar": _power,
    "clamp clamp.Tensor": _clamp,
    "hardtanh": _only_if(lambda dtype, x, low, high: low <= high, _clamp),
    "nan_to_num": _replace_specials,
    "isposinf": _infinity(1),
    "isneginf": _infinity(-1),
    "masked_fill.Scalar masked_fill.Tensor": _plain(basic.fill_where),
    "logit": _margin(special.logit),
    "logit_backward": _margin(special.logit_backward),
    "polygamma": _only_if(lambda dtype, n, x: n >= 0, _polygamma),
    "special_erfcx": _libdevice("erfcx"),
    **{f"special_bessel_{name}": _libdevice(name) for name in ("j0", "j1", "y0", "y1")},
    **{
        f"special_{'scaled_' * scaled}modified_bessel_k{order}": _plain(
            special.bessel_k, Constant(order), Constant(scaled)
        )
        for order in (0, 1)
        for scaled in (False, True)
    },
    **{f"special_{name}": _plain(*formula) for name, formula in _POLYNOMIALS.items()},
    "i0 special_modified_bessel_i0": _bessel(0, False),
    "special_i1 special_modified_bessel_i1": _bessel(1, False),
    "special_i0e": _bessel(0, True),
    "special_i1e": _bessel(1, True),
    "softshrink": _only_if(lambda dtype, x, width: width >= 0, _plain(activations.softshrink)),
    "leaky_relu_backward": _only_if(
        lambda dtype, gradient, x, slope, is_result: slope >= 0 or not is_result,
        lambda dtype, *xs: (activations.leaky_relu_backward, *xs[:-1]),
    ),
    "elu_backward": _elu_backward,
    "gelu": _gelu(activations.gelu, activations.gelu_tanh),
    "gelu_backward": _gelu(activations.gelu_backward, activations.gelu_tanh_backward),
}
RECIPES = {name: recipe for names, recipe in _RECIPES.items() for name in names.split()}
