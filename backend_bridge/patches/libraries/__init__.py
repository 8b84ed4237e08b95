"""Patches of other libraries. Each waits until the program imports its library."""

__all__: list[str] = []
