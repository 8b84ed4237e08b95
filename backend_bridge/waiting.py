"""Raises what went wrong in a kernel, once the host has waited for it."""

from ocl_dsl.errors import OclDslError
from ocl_dsl.runtime.device import Device
from ops_library import faults


class DeviceFault(OclDslError, RuntimeError):
    pass


class IndexFault(DeviceFault, IndexError):
    """torch raises either of these two for a bad index, depending on the op."""


def raise_fault(device: Device | None) -> None:
    """Of one device, or of any."""
    for suspect in faults.devices_in_doubt() if device is None else [device]:
        if found := faults.collect(suspect):
            raise (IndexFault if found[0] is faults.Fault.INDEX else DeviceFault)(found[1])
