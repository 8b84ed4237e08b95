"""Arrays on a device, and the host arrays and tensors that can be passed for them."""

__all__: list[str] = []
