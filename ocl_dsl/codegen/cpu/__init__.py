"""The `cpu` schedule: one work-item for each program, with explicit vectors."""
