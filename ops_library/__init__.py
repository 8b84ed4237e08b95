"""Ops written in the DSL. Each takes NumPy arrays, or `Array`s that stay on the device."""

from ocl_dsl.runtime.array import Array
from ops_library.convolution import conv2d
from ops_library.maps import elementwise
from ops_library.products import gemm

__all__ = ["Array", "conv2d", "elementwise", "gemm"]
