"""Tensors over OpenCL buffers, the current device, and torch's private names."""

__all__: list[str] = []
