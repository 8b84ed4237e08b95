"""IR to OpenCL C: a pure function of the IR and a `DeviceSpec` that never touches a driver."""

__all__: list[str] = []
