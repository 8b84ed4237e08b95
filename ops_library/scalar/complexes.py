"""Complex arithmetic. Each operand and each result is a real part and then an imaginary one."""

import math
from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor


@kernel
def add(a: tensor, b: tensor, c: tensor, d: tensor) -> Any:
    return a + c, b + d


@kernel
def subtract(a: tensor, b: tensor, c: tensor, d: tensor) -> Any:
    return a - c, b - d


@kernel
def multiply(a: tensor, b: tensor, c: tensor, d: tensor) -> Any:
    return a * c - b * d, a * d + b * c


@kernel
def divide(a: tensor, b: tensor, c: tensor, d: tensor) -> Any:
    """Smith's algorithm, which squares nothing that could overflow."""
    is_flat = tl.abs(c) >= tl.abs(d)
    large, small = tl.where(is_flat, c, d), tl.where(is_flat, d, c)
    ratio = tl.where(large == 0, 0, small / large)
    scale = tl.where(large == 0, 0, large + small * ratio)
    real = tl.where(is_flat, a + b * ratio, a * ratio + b)
    return real / scale, tl.where(is_flat, b - a * ratio, b * ratio - a) / scale


@kernel
def add_product(a: tensor, b: tensor, *factors: tensor) -> Any:
    product = factors[:2]
    for i in tl.static_range(2, len(factors), 2):
        product = multiply(*product, *factors[i : i + 2])
    return add(a, b, *product)


@kernel
def add_quotient(a: tensor, b: tensor, *rest: tensor) -> Any:
    return add_product(a, b, *divide(*rest[:4]), *rest[4:])


@kernel
def lerp(a: tensor, b: tensor, c: tensor, d: tensor, *weight: tensor) -> Any:
    return add_product(a, b, c - a, d - b, *weight)


@kernel
def negative(a: tensor, b: tensor) -> Any:
    return -a, -b


@kernel
def conjugate(a: tensor, b: tensor) -> Any:
    return a, -b


@kernel
def reciprocal(a: tensor, b: tensor) -> Any:
    return divide(1, 0, a, b)


@kernel
def absolute(a: tensor, b: tensor) -> tensor:
    return tl.math.hypot(a, b)


@kernel
def angle(a: tensor, b: tensor) -> tensor:
    return tl.math.atan2(b, a)


@kernel
def sign(a: tensor, b: tensor) -> Any:
    size = absolute(a, b)
    return tl.where(size == 0, 0, a / size), tl.where(size == 0, 0, b / size)


@kernel
def polar(size: tensor, phase: tensor) -> Any:
    return size * tl.cos(phase), size * tl.sin(phase)


@kernel
def exp(a: tensor, b: tensor) -> Any:
    """In two factors, as the size may overflow where its parts do not."""
    root = tl.exp(a / 2)
    real, imaginary = polar(root, tl.where(a == -math.inf, 0, b))
    return real * root, tl.where(b == 0, b, imaginary * root)


@kernel
def log(a: tensor, b: tensor) -> Any:
    large, small = tl.maximum(tl.abs(a), tl.abs(b)), tl.minimum(tl.abs(a), tl.abs(b))
    size, near_one = absolute(a, b), tl.math.log1p((large - 1) * (large + 1) + small * small) / 2
    return tl.where((size > 0.7) & (size < 1.4), near_one, tl.log(size)), angle(a, b)


@kernel
def sqrt(a: tensor, b: tensor) -> Any:
    large = tl.where(
        tl.abs(b) == math.inf, math.inf, tl.sqrt(tl.abs(a) / 2 + absolute(a / 2, b / 2))
    )
    small = tl.where(
        large == 0, 0, tl.where(tl.abs(b) == math.inf, math.inf, tl.abs(b) / large / 2)
    )
    return tl.where(a < 0, small, large), tl.math.copysign(tl.where(a < 0, large, small), b)


@kernel
def rsqrt(a: tensor, b: tensor) -> Any:
    return reciprocal(*sqrt(a, b))


@kernel
def power(a: tensor, b: tensor, c: tensor, d: tensor) -> Any:
    real, imaginary = exp(*multiply(*log(a, b), c, d))
    is_one = (c == 0) & (d == 0)
    return tl.where(is_one, 1, real), tl.where(is_one, 0, imaginary)


@kernel
def square(a: tensor, b: tensor) -> Any:
    return multiply(a, b, a, b)


@kernel
def cube(a: tensor, b: tensor) -> Any:
    return multiply(*square(a, b), a, b)


@kernel
def _times(size: tensor, factor: tensor) -> tensor:
    """A zero stays one beside a size that has overflowed."""
    return tl.where(factor == 0, factor, size * factor)


@kernel
def sinh(a: tensor, b: tensor) -> Any:
    return tl.math.sinh(a) * tl.cos(b), _times(tl.math.cosh(a), tl.sin(b))


@kernel
def cosh(a: tensor, b: tensor) -> Any:
    return tl.math.cosh(a) * tl.cos(b), _times(tl.math.sinh(a), tl.sin(b))


@kernel
def tanh(a: tensor, b: tensor) -> Any:
    across, along, secant = tl.math.tanh(a), tl.math.tan(b), 1 / tl.math.cosh(a)
    scale = 1 + (across * along) * (across * along)
    return across * (1 + along * along) / scale, along * secant * secant / scale


@kernel
def sin(a: tensor, b: tensor) -> Any:
    return sinh(b, a)[::-1]


@kernel
def cos(a: tensor, b: tensor) -> Any:
    return cosh(-b, a)


@kernel
def tan(a: tensor, b: tensor) -> Any:
    return tanh(b, a)[::-1]


@kernel
def sigmoid(a: tensor, b: tensor) -> Any:
    return reciprocal(*add(*exp(-a, -b), 1, 0))


@kernel
def equal(a: tensor, b: tensor, c: tensor, d: tensor) -> tensor:
    return (a == c) & (b == d)


@kernel
def not_equal(a: tensor, b: tensor, c: tensor, d: tensor) -> tensor:
    return (a != c) | (b != d)


@kernel
def is_nan(a: tensor, b: tensor) -> tensor:
    return (a != a) | (b != b)


@kernel
def where(condition: tensor, _: tensor, a: tensor, b: tensor, c: tensor, d: tensor) -> Any:
    return tl.where(condition != 0, a, c), tl.where(condition != 0, b, d)
