"""The two ways to run a kernel that find its mistakes: interpreted, and checked on a device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ocl_dsl.ir.interpreter import FailedAssertion, interpret
from ocl_dsl.passes.checks import PASSED
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Buffer
from ocl_dsl.runtime.driver.executable import Grid
from ocl_dsl.runtime.jit.binding import Signature, number_of
from ocl_dsl.runtime.jit.compiled import Launch, driver_arguments
from ocl_dsl.runtime.jit.lowered import LoweredKernel, failure


def run_interpreted(kernel: LoweredKernel, grid: Grid, signature: Signature) -> None:
    """It works on copies, so a failure leaves every argument as it was."""
    copies: dict[Any, NDArray[np.uint8]] = {}

    def copy_of(buffer: Buffer) -> NDArray[np.uint8]:
        if (key := getattr(buffer.memory, "int_ptr", buffer)) not in copies:
            copies[key] = buffer.contents()
        return copies[key]

    def argument(value: Any) -> Any:
        if not isinstance(value, Array):
            return number_of(value)
        data = copy_of(value.buffer)
        whole = len(data) - len(data) % value.dtype.itemsize
        return data[:whole].view(value.dtype.numpy), value.offset

    spans = kernel.spans(signature)
    arguments = [*map(argument, kernel.with_retyped(signature.runtime))]
    try:
        interpret(
            kernel.function, grid, [*arguments, *(x for span in spans.values() for x in span)]
        )
    except FailedAssertion as error:
        raise failure(error.assertion, str(error), spans) from None
    for buffer in {signature.runtime[position].buffer for position in kernel.written}:
        buffer.device.upload(buffer, 0, copy_of(buffer))


def run_checked(launch: Launch, signature: Signature) -> None:
    """An access that is out of bounds is skipped, and the others take effect."""
    kernel = launch.compiled
    spans = kernel.spans(signature)
    report = Array.from_numpy(np.full(len(kernel.assertions), PASSED, np.int64), launch.device)
    ends = (end for span in spans.values() for end in span)
    launch.enqueue(driver_arguments([*kernel.with_retyped(signature.runtime), *ends, report]))
    launch.device.synchronize()
    for assertion, detail in zip(kernel.assertions, report.numpy(), strict=True):
        if detail != PASSED:
            raise failure(assertion, assertion.attrs["message"].format(detail), spans)
