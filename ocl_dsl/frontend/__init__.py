"""Python source to typed IR."""

__all__: list[str] = []
