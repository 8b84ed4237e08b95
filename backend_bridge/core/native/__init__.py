"""The C++ part of the device: its guard, its allocator, and an executor of command lists."""

__all__: list[str] = []
