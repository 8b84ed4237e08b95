"""Scalar functions for the templates, with torch's treatment of NaN, infinity and signs."""

__all__: list[str] = []
