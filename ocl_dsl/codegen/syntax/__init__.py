"""OpenCL C as a tree of statements and expressions, and the one printer of it."""

__all__: list[str] = []
