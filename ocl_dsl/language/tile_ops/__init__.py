"""The `tl` names that work across a tile: shapes, reductions, scans, sorting and `dot`."""

__all__: list[str] = []
