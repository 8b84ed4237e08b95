"""Ops written in the DSL. Each takes NumPy arrays, or `Array`s that stay on the device."""

from ocl_dsl.runtime.arrays.array import Array
from ops_library import catalog  # noqa: F401
from ops_library.ops.convolution import conv2d
from ops_library.ops.gemm import gemm
from ops_library.templates.pointwise import elementwise

__all__ = ["Array", "conv2d", "elementwise", "gemm"]
