"""The `gpu` schedule: one work-group for each program."""
