"""Scalar functions for `elementwise`, with torch's treatment of NaN, infinity and signs."""

import ocl_dsl.language as tl
from ocl_dsl import kernel

_SQRT_HALF = 0.7071067811865476
_SQRT_2_OVER_PI = 0.7978845608028654
_GELU_CUBIC = 0.044715


@kernel
def identity(x):
    return x


@kernel
def add(x, y):
    return x + y


@kernel
def add_scaled(x, y, alpha):
    return x + alpha * y


@kernel
def subtract(x, y):
    return x - y


@kernel
def subtract_scaled(x, y, alpha):
    return x - alpha * y


@kernel
def multiply(x, y):
    return x * y


@kernel
def divide(x, y):
    return x / y


@kernel
def negative(x):
    return x * -1 if x.dtype.is_floating() else -x


@kernel
def absolute(x):
    return tl.abs(x)


@kernel
def reciprocal(x):
    return 1 / x


@kernel
def square(x):
    return x * x


@kernel
def cube(x):
    return x * x * x


@kernel
def power(x, y):
    return tl.math.pow(x, y)


@kernel
def add_product(x, y, z, value):
    return x + value * y * z


@kernel
def add_quotient(x, y, z, value):
    return x + value * y / z


@kernel
def lerp(start, end, weight):
    return tl.where(
        tl.abs(weight) < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight)
    )


@kernel
def maximum(x, y):
    return tl.maximum(x, y, tl.PropagateNan.ALL)


@kernel
def minimum(x, y):
    return tl.minimum(x, y, tl.PropagateNan.ALL)


@kernel
def clamp(x, low, high):
    return minimum(maximum(x, low), high)


@kernel
def where(condition, x, y):
    return tl.where(condition != 0, x, y)


@kernel
def equal(x, y):
    return x == y


@kernel
def not_equal(x, y):
    return x != y


@kernel
def less(x, y):
    return x < y


@kernel
def less_equal(x, y):
    return x <= y


@kernel
def greater(x, y):
    return x > y


@kernel
def greater_equal(x, y):
    return x >= y


@kernel
def bitwise_and(x, y):
    return x & y


@kernel
def bitwise_or(x, y):
    return x | y


@kernel
def bitwise_xor(x, y):
    return x ^ y


@kernel
def bitwise_not(x):
    return ~x


@kernel
def exp(x):
    return tl.exp(x)


@kernel
def log(x):
    return tl.log(x)


@kernel
def sqrt(x):
    return tl.sqrt(x)


@kernel
def rsqrt(x):
    return 1 / tl.sqrt(x)


@kernel
def sin(x):
    return tl.sin(x)


@kernel
def cos(x):
    return tl.cos(x)


@kernel
def erf(x):
    return tl.erf(x)


@kernel
def tanh(x):
    return tl.math.tanh(x)


@kernel
def sigmoid(x):
    return tl.sigmoid(x)


@kernel
def relu(x):
    return tl.where(x < 0, 0, x)


@kernel
def silu(x):
    return x / (1 + tl.exp(-x))


@kernel
def gelu(x):
    return 0.5 * x * (1 + tl.erf(x * _SQRT_HALF))


@kernel
def gelu_tanh(x):
    return 0.5 * x * (1 + tl.math.tanh(_SQRT_2_OVER_PI * (x + _GELU_CUBIC * x * x * x)))


@kernel
def threshold_backward(gradient, x, threshold):
    return tl.where(x <= threshold, 0, gradient)


@kernel
def sigmoid_backward(gradient, y):
    return gradient * (1 - y) * y


@kernel
def tanh_backward(gradient, y):
    return gradient * (1 - y * y)
