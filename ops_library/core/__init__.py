"""What every op shares: operands, views, the tensor iterator and errors found on the device."""

__all__: list[str] = []
