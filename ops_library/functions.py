"""Scalar functions for `elementwise`, with torch's treatment of NaN, infinity and signs."""

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor

_SQRT_HALF = 0.7071067811865476
_SQRT_2_OVER_PI = 0.7978845608028654
_GELU_CUBIC = 0.044715


@kernel
def identity(x: tensor) -> tensor:
    return x


@kernel
def add(x: tensor, y: tensor) -> tensor:
    return x + y


@kernel
def add_scaled(x: tensor, y: tensor, alpha: tensor) -> tensor:
    return x + alpha * y


@kernel
def scaled_product(x: tensor, y: tensor, scale: tensor) -> tensor:
    return x * y * scale


@kernel
def subtract(x: tensor, y: tensor) -> tensor:
    return x - y


@kernel
def subtract_scaled(x: tensor, y: tensor, alpha: tensor) -> tensor:
    return x - alpha * y


@kernel
def multiply(x: tensor, y: tensor) -> tensor:
    return x * y


@kernel
def divide(x: tensor, y: tensor) -> tensor:
    return x / y


@kernel
def negative(x: tensor) -> tensor:
    return x * -1 if x.dtype.is_floating() else -x


@kernel
def absolute(x: tensor) -> tensor:
    return tl.abs(x)


@kernel
def reciprocal(x: tensor) -> tensor:
    return 1 / x


@kernel
def square(x: tensor) -> tensor:
    return x * x


@kernel
def cube(x: tensor) -> tensor:
    return x * x * x


@kernel
def power(x: tensor, y: tensor) -> tensor:
    return tl.math.pow(x, y)


@kernel
def add_product(x: tensor, y: tensor, z: tensor, value: tensor) -> tensor:
    return x + value * y * z


@kernel
def add_quotient(x: tensor, y: tensor, z: tensor, value: tensor) -> tensor:
    return x + value * y / z


@kernel
def lerp(start: tensor, end: tensor, weight: tensor) -> tensor:
    return tl.where(
        tl.abs(weight) < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight)
    )


@kernel
def maximum(x: tensor, y: tensor) -> tensor:
    return tl.maximum(x, y, tl.PropagateNan.ALL)


@kernel
def minimum(x: tensor, y: tensor) -> tensor:
    return tl.minimum(x, y, tl.PropagateNan.ALL)


@kernel
def clamp(x: tensor, low: tensor, high: tensor) -> tensor:
    return minimum(maximum(x, low), high)


@kernel
def where(condition: tensor, x: tensor, y: tensor) -> tensor:
    return tl.where(condition != 0, x, y)


@kernel
def equal(x: tensor, y: tensor) -> tensor:
    return x == y


@kernel
def not_equal(x: tensor, y: tensor) -> tensor:
    return x != y


@kernel
def less(x: tensor, y: tensor) -> tensor:
    return x < y


@kernel
def less_equal(x: tensor, y: tensor) -> tensor:
    return x <= y


@kernel
def greater(x: tensor, y: tensor) -> tensor:
    return x > y


@kernel
def greater_equal(x: tensor, y: tensor) -> tensor:
    return x >= y


@kernel
def bitwise_and(x: tensor, y: tensor) -> tensor:
    return x & y


@kernel
def bitwise_or(x: tensor, y: tensor) -> tensor:
    return x | y


@kernel
def bitwise_xor(x: tensor, y: tensor) -> tensor:
    return x ^ y


@kernel
def bitwise_not(x: tensor) -> tensor:
    return ~x


@kernel
def exp(x: tensor) -> tensor:
    return tl.exp(x)


@kernel
def log(x: tensor) -> tensor:
    return tl.log(x)


@kernel
def sqrt(x: tensor) -> tensor:
    return tl.sqrt(x)


@kernel
def rsqrt(x: tensor) -> tensor:
    return 1 / tl.sqrt(x)


@kernel
def sin(x: tensor) -> tensor:
    return tl.sin(x)


@kernel
def cos(x: tensor) -> tensor:
    return tl.cos(x)


@kernel
def erf(x: tensor) -> tensor:
    return tl.erf(x)


@kernel
def tanh(x: tensor) -> tensor:
    return tl.math.tanh(x)


@kernel
def sigmoid(x: tensor) -> tensor:
    return tl.sigmoid(x)


@kernel
def relu(x: tensor) -> tensor:
    return tl.where(x < 0, 0, x)


@kernel
def silu(x: tensor) -> tensor:
    return x / (1 + tl.exp(-x))


@kernel
def gelu(x: tensor) -> tensor:
    return 0.5 * x * (1 + tl.erf(x * _SQRT_HALF))


@kernel
def gelu_tanh(x: tensor) -> tensor:
    return 0.5 * x * (1 + tl.math.tanh(_SQRT_2_OVER_PI * (x + _GELU_CUBIC * x * x * x)))


@kernel
def threshold_backward(gradient: tensor, x: tensor, threshold: tensor) -> tensor:
    return tl.where(x <= threshold, 0, gradient)


@kernel
def sigmoid_backward(gradient: tensor, y: tensor) -> tensor:
    return gradient * (1 - y) * y


@kernel
def tanh_backward(gradient: tensor, y: tensor) -> tensor:
    return gradient * (1 - y * y)
