"""Scalar functions for the general kernels, with torch's treatment of NaN, infinity and signs."""

__all__: list[str] = []
