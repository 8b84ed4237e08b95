"""From a call of an op to a launch: planning, and the log of shapes that ran untuned."""

__all__: list[str] = []
