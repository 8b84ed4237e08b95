"""The `tl` names that access memory: loads, stores, atomics and descriptors."""

__all__: list[str] = []
