"""What the generated code would be on GPUs that are not here."""

__all__: list[str] = []
