"""The device's kernels for other libraries' own ops."""

__all__: list[str] = []
