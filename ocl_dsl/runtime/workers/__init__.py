"""Worker processes, for kernels that may crash or hang."""

__all__: list[str] = []
