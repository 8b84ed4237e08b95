"""Devices, memory, argument binding and launches."""
