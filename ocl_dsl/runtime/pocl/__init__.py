"""What PoCL, the CPU driver, needs from us."""

__all__: list[str] = []
