"""The `cpu` schedule: one work-item for each program, with explicit vectors."""

__all__: list[str] = []
