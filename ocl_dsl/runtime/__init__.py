"""Devices, memory, argument binding and launches."""

__all__: list[str] = []
