"""Expressions and statements of OpenCL C, which both schedules emit."""

__all__: list[str] = []
