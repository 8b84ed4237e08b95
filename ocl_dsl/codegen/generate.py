"""The code generator's entry point."""

from ocl_dsl.codegen.cpu import schedule as cpu
from ocl_dsl.codegen.gpu import schedule as gpu
from ocl_dsl.codegen.options import ScheduleOptions
from ocl_dsl.codegen.program import KernelProgram
from ocl_dsl.codegen.spec import WIDE_ATOMICS_EXTENSION, DeviceSpec
from ocl_dsl.errors import CompilationError
from ocl_dsl.ir.nodes import Function
from ocl_dsl.ir.types import float64
from ocl_dsl.passes.pipeline import Observer


def generate(
    function: Function,
    spec: DeviceSpec,
    schedule: str,
    options: ScheduleOptions,
    observe: Observer | None = None,
) -> KernelProgram:
    """Optimise a function in place, and write it as OpenCL C with the named schedule."""
    if not spec.has_float64:
        _refuse_float64(function, spec)
    if WIDE_ATOMICS_EXTENSION not in spec.extensions:
        _refuse_wide_atomics(function, spec)
    write = cpu.generate if schedule == "cpu" else gpu.generate
    return write(function, spec, options, observe)


def _refuse_wide_atomics(function: Function, spec: DeviceSpec) -> None:
    for op in function.body.walk():
        if op.opcode == "atomic" and op.attrs["root"].dtype.itemsize == 8:
            message = f"{spec.name} has no 64-bit atomics; use a 32-bit type"
            raise CompilationError(message, [op.location] if op.location else [])


def _refuse_float64(function: Function, spec: DeviceSpec) -> None:
    message = f"{spec.name} has no float64"
    for param in function.params:
        if param.dtype is float64:
            raise CompilationError(f"{message}; convert the argument {param.name} to float32")
    for op in function.body.walk():
        if any(result.dtype is float64 for result in op.results):
            raise CompilationError(
                f"{message}; use tl.float32", [op.location] if op.location else []
            )
