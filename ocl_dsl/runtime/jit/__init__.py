"""From `kernel[grid](...)` to a compiled kernel and its launch."""

__all__: list[str] = []
