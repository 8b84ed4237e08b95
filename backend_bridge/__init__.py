"""Importing this registers PyTorch's `ocl` device and the `torch.ocl` module."""

from backend_bridge.registration import install

__all__: list[str] = []

install()
