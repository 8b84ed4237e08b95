"""IR to IR rewrites, and the analyses that the schedules share."""

__all__: list[str] = []
