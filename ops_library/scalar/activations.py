"""Activations and their gradients."""

from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor

_SQRT_HALF = 0.7071067811865476
_SQRT_2_OVER_PI = 0.7978845608028654
_GELU_CUBIC = 0.044715
_NORMAL_TAIL = (
    *(-1.4562833e-06, 2.3728639e-05, -0.00011652587, -0.00029203607, 0.0072459225),
    *(-0.052606057, -0.45917836, -1.1511078, -1.0),
)
"""A minimax fit of log2 of the chance to exceed x, highest power first. It falls without end."""


@kernel
def relu(x: tensor) -> tensor:
    return tl.where(x < 0, 0, x)


@kernel
def threshold(x: tensor, threshold: tensor, value: tensor) -> tensor:
    return tl.where(x <= threshold, value, x)


@kernel
def threshold_backward(gradient: tensor, x: tensor, threshold: tensor) -> tensor:
    return tl.where(x <= threshold, 0, gradient)


@kernel
def hardtanh_backward(gradient: tensor, x: tensor, low: tensor, high: tensor) -> tensor:
    return tl.where((x <= low) | (x >= high), 0, gradient)


@kernel
def leaky_relu(x: tensor, slope: tensor) -> tensor:
    return tl.where(x > 0, x, x * slope)


@kernel
def leaky_relu_backward(gradient: tensor, x: tensor, slope: tensor) -> tensor:
    return tl.where(x > 0, gradient, gradient * slope)


@kernel
def prelu_backward(gradient: tensor, x: tensor, slope: tensor) -> Any:
    return leaky_relu_backward(gradient, x, slope), tl.where(x > 0, 0, x * gradient)


@kernel
def elu(x: tensor, alpha: tensor, scale: tensor, input_scale: tensor) -> tensor:
    return tl.where(x > 0, x * scale, tl.math.expm1(x * input_scale) * (alpha * scale))


@kernel
def elu_backward(
    gradient: tensor, alpha: tensor, scale: tensor, input_scale: tensor, IS_RESULT: tl.constexpr,
    x: tensor,
) -> tensor:  # fmt: skip
    below = x + alpha * scale if IS_RESULT else alpha * scale * tl.exp(x * input_scale)
    return gradient * tl.where(x <= 0, input_scale * below, scale)


@kernel
def sigmoid(x: tensor) -> tensor:
    return tl.sigmoid(x)


@kernel
def sigmoid_backward(gradient: tensor, y: tensor) -> tensor:
    return gradient * (1 - y) * y


@kernel
def tanh_backward(gradient: tensor, y: tensor) -> tensor:
    return gradient * (1 - y * y)


@kernel
def log_sigmoid(x: tensor) -> tensor:
    return tl.minimum(x, 0) - tl.math.log1p(tl.exp(-tl.abs(x)))


@kernel
def log_sigmoid_backward(gradient: tensor, x: tensor) -> tensor:
    return gradient * tl.sigmoid(-x)


@kernel
def softplus(x: tensor, beta: tensor, threshold: tensor) -> tensor:
    return tl.where(x * beta > threshold, x, tl.math.log1p(tl.exp(x * beta)) / beta)


@kernel
def softplus_backward(gradient: tensor, x: tensor, beta: tensor, threshold: tensor) -> tensor:
    return tl.where(x * beta > threshold, gradient, gradient * tl.sigmoid(x * beta))


@kernel
def silu(x: tensor) -> tensor:
    return x / (1 + tl.exp(-x))


@kernel
def silu_backward(gradient: tensor, x: tensor) -> tensor:
    gate = tl.sigmoid(x)
    return gradient * gate * (1 + x * (1 - gate))


@kernel
def _mish_gate(x: tensor) -> tensor:
    return tl.math.tanh(tl.math.log1p(tl.exp(x)))


@kernel
def mish(x: tensor) -> tensor:
    return x * _mish_gate(x)


@kernel
def mish_backward(gradient: tensor, x: tensor) -> tensor:
    gate = _mish_gate(x)
    return gradient * (gate + x * tl.sigmoid(x) * (1 - gate * gate))


@kernel
def _normal_cdf(x: tensor) -> tensor:
    """In float32 it is within 1e-7, as through `erf`, for two thirds of the work."""
    if x.dtype == tl.float64:
        return 0.5 * (1 + tl.erf(x * _SQRT_HALF))
    size, power = tl.abs(x), _NORMAL_TAIL[0]
    for coefficient in _NORMAL_TAIL[1:]:
        power = tl.fma(size, power, coefficient)
    tail = tl.exp2(power)
    return tl.where(x < 0, tail, 1 - tail)


@kernel
def gelu(x: tensor) -> tensor:
    return x * _normal_cdf(x)


@kernel
def gelu_backward(gradient: tensor, x: tensor) -> tensor:
    density = 0.5 * _SQRT_2_OVER_PI * tl.exp(-0.5 * x * x)
    return gradient * (_normal_cdf(x) + x * density)


@kernel
def _gelu_gate(x: tensor) -> tensor:
    return tl.math.tanh(_SQRT_2_OVER_PI * (x + _GELU_CUBIC * x * x * x))


@kernel
def gelu_tanh(x: tensor) -> tensor:
    return 0.5 * x * (1 + _gelu_gate(x))


@kernel
def gelu_tanh_backward(gradient: tensor, x: tensor) -> tensor:
    gate, slope = _gelu_gate(x), _SQRT_2_OVER_PI * (1 + 3 * _GELU_CUBIC * x * x)
    return gradient * 0.5 * (1 + gate + x * (1 - gate * gate) * slope)


@kernel
def _relu6(x: tensor) -> tensor:
    return tl.where(x < 0, 0, tl.where(x > 6, 6, x))


@kernel
def hardsigmoid(x: tensor) -> tensor:
    return _relu6(x + 3) / 6


@kernel
def hardsigmoid_backward(gradient: tensor, x: tensor) -> tensor:
    return tl.where((x > -3) & (x < 3), gradient / 6, 0)


@kernel
def hardswish(x: tensor) -> tensor:
    return x * _relu6(x + 3) / 6


@kernel
def hardswish_backward(gradient: tensor, x: tensor) -> tensor:
    return tl.where(x <= -3, 0, tl.where(x < 3, gradient * (x / 3 + 0.5), gradient))


@kernel
def hardshrink(x: tensor, width: tensor) -> tensor:
    return shrink_backward(x, x, width)


@kernel
def softshrink(x: tensor, width: tensor) -> tensor:
    return tl.where(x > width, x - width, tl.where(x < -width, x + width, x * 0))


@kernel
def shrink_backward(gradient: tensor, x: tensor, width: tensor) -> tensor:
    return tl.where((x >= -width) & (x <= width), 0, gradient)


@kernel
def glu(x: tensor, gate: tensor) -> tensor:
    return x * tl.sigmoid(gate)


@kernel
def glu_backward(gradient: tensor, x: tensor, gate: tensor) -> Any:
    opened = tl.sigmoid(gate)
    return gradient * opened, sigmoid_backward(gradient * x, opened)
