"""A small typed tile SSA with structured control flow."""

__all__: list[str] = []
