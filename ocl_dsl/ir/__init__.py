"""A small typed tile SSA with structured control flow."""
