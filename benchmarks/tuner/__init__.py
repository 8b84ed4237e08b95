"""Benchmarks of the tuner itself."""

__all__: list[str] = []
