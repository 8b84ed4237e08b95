"""What `ocl-tune` does: the shapes that it surveys, and how it shares out its budget."""

__all__: list[str] = []
