"""Raises what went wrong in a kernel, once the host has waited for it."""

from ocl_dsl.errors import OclDslError
from ocl_dsl.runtime.driver.device import Device
from ops_library.core import device_errors


class DeviceFault(OclDslError, RuntimeError):
    pass


class IndexFault(DeviceFault, IndexError):
    """torch raises either of these two for a bad index, depending on the op."""


def raise_fault(device: Device | None) -> None:
    """Of one device, or of any."""
    for suspect in device_errors.devices_in_doubt() if device is None else [device]:
        if found := device_errors.collect(suspect):
            raise (IndexFault if found[0] is device_errors.Fault.INDEX else DeviceFault)(found[1])
