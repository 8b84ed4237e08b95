"""Search spaces, the Optuna search, and measuring and checking candidates."""

__all__: list[str] = []
