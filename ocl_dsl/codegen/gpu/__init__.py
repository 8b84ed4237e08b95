"""The `gpu` schedule: one work-group for each program."""

__all__: list[str] = []
