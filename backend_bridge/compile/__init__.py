"""The "ocl" backend of `torch.compile`."""

__all__: list[str] = []
