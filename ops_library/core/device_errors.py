"""Bad values that only a kernel can see. It notes one, and the host raises when it next waits."""

import enum

import numpy as np

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.commands.lists import Counter
from ocl_dsl.runtime.driver.device import Device
from ops_library.core.iterator import Memory
from ops_library.core.operands import Group


class Fault(enum.Enum):
    INDEX = "an index is out of bounds"
    DIVISION = "ZeroDivisionError: an integer was divided by zero"
    PROBABILITY = "a probability is negative, NaN or too large, or all of a distribution's are zero"
    ASSERTION = "an assertion failed"


_MOST_NAMED = 8
_FAULTS = list(Fault)


class _Runs(Counter):
    checked = 0


_flags: dict[Device, Array] = {}
_runs: dict[Device, dict[tuple[Fault, str], _Runs]] = {}
"""Of each op that may raise a flag."""


def flag(device: Device, fault: Fault, op: str) -> Memory:
    """The operand that a function passes to `note`."""
    if device not in _flags:
        # Each flag is aligned, so that a kernel is compiled once for all of them.
        zeros = np.zeros((len(_FAULTS), 4), np.int32)
        _flags.setdefault(device, tracing.run_under(None, Array.from_numpy, zeros, device))
    tracing.count(_runs.setdefault(device, {}).setdefault((fault, op), _Runs()))
    return Memory(Array(_flags[device].buffer, 4 * _FAULTS.index(fault), (), (), tl.int32))


@ocl_dsl.kernel
def note(flag: Group, failed: tensor) -> None:
    """`failed` must be false outside the op's shape, where an array's elements read as zero."""
    tl.atomic_xchg(flag[0] + tl.zeros(failed.shape, tl.int32), 1, failed, sem="relaxed")


def collect(device: Device) -> tuple[Fault, str] | None:
    """Wait for the ops that may have failed, and describe a fault once."""
    listed = _runs.get(device, {}).copy().items()
    if not (suspects := {key: (x, x.value) for key, x in listed if x.value != x.checked}):
        return None
    raised = _flags[device].numpy()
    for runs, count in suspects.values():
        runs.checked = count
    if not raised.any():
        return None
    device.upload(_flags[device].buffer, 0, np.zeros_like(raised))
    fault = _FAULTS[int(raised[:, 0].argmax())]
    ops = [op for kind, op in suspects if kind is fault][:_MOST_NAMED]
    return fault, f"{fault.value} in {' or '.join(ops)}, which ran earlier on the device"


def devices_in_doubt() -> list[Device]:
    return list(_runs)
