"""Puts a direct launch, `kernel[grid](...)`, into a compiled graph."""

__all__: list[str] = []
