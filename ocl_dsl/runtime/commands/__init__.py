"""Command lists: what a call asks of its devices, as data, and the tracing that finds it out."""

__all__: list[str] = []
