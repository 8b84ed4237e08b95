"""ATen's ops for the device: their registry, factories, copies, autocast and the CPU fallback."""

__all__: list[str] = []
