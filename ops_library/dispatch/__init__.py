"""From a call of an op to a launch: cached plans, and the log of shapes that ran untuned."""

__all__: list[str] = []
