"""Kernels written as a user would write them."""

from examples.flash_attention import attention
from examples.matmul import grid, matmul
from examples.softmax import softmax
from examples.vector_add import add
from tests.support import element_strides, poisoned

__all__ = ["add", "attention", "grid", "matmul", "matmul_arguments", "run_matmul", "softmax"]


def matmul_arguments(a, b):
    c = poisoned((len(a), b.shape[1]))
    strides = (stride for x in (a, b, c) for stride in element_strides(x))
    return (a, b, c, *c.shape, len(b), *strides)


def run_matmul(a, b, tile, **options):
    arguments = matmul_arguments(a, b)
    compiled = matmul[grid](*arguments, *tile, **options)
    return arguments[2], compiled
