"""Search spaces, the Optuna search, and measuring and checking candidates."""
