"""Tile kernels in Python, compiled to OpenCL C and tuned for each device."""

from ocl_dsl import testing, triton_compat
from ocl_dsl.autotune.space import Config
from ocl_dsl.errors import (
    ArgumentError,
    CompilationError,
    DeviceError,
    FailedCheck,
    OclDslError,
    OutOfResources,
)
from ocl_dsl.frontend.semantic.constants import ConstexprFunction as constexpr_function
from ocl_dsl.integers import cdiv, next_power_of_2
from ocl_dsl.runtime.arrays.descriptors import TensorDescriptor
from ocl_dsl.runtime.driver.device import devices
from ocl_dsl.runtime.jit.heuristics import heuristics
from ocl_dsl.runtime.jit.launcher import kernel

# isort: split
# Last, so that the name means the decorator and not the subpackage.
from ocl_dsl.autotune.decorator import autotune

__version__ = "0.1.0"
jit = kernel

__all__ = [
    "ArgumentError",
    "CompilationError",
    "Config",
    "DeviceError",
    "FailedCheck",
    "OclDslError",
    "OutOfResources",
    "TensorDescriptor",
    "autotune",
    "cdiv",
    "constexpr_function",
    "devices",
    "heuristics",
    "jit",
    "kernel",
    "next_power_of_2",
    "testing",
    "triton_compat",
]
