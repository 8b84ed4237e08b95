"""The `ocl-tune` command."""

__all__: list[str] = []
