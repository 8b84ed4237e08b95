"""ATen's tensor ops on the library's kernels, a family in each module."""

__all__: list[str] = []
