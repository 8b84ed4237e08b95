"""OpenCL itself: devices, memory, builds and the queue."""

__all__: list[str] = []
