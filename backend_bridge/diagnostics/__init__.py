"""The part of `ocl-tune check` that goes through torch."""

__all__: list[str] = []
