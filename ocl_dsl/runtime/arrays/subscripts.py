"""NumPy's basic indexing, over a shape and its strides."""

from typing import Any

import numpy as np

from ocl_dsl.errors import ArgumentError
from ocl_dsl.ir.types import Shape


def select(
    shape: Shape, strides: tuple[int, ...], index: Any
) -> tuple[int, Shape, tuple[int, ...]]:
    """The view's offset from the first element, its shape and its strides."""
    parts = index if isinstance(index, tuple) else (index,)
    for part in parts:
        is_basic = part is ... or isinstance(part, int | np.integer | slice | None)
        if not is_basic or isinstance(part, bool):
            raise ArgumentError(
                "an Array takes integers, slices, ... and None as indices, not a "
                f"{type(part).__name__}; index the copy that its numpy() gives"
            )
    # NumPy does the arithmetic, on a view of one byte whose elements are never read.
    whole = np.lib.stride_tricks.as_strided(np.empty(1, np.uint8), shape, strides)
    view = whole[parts if any(part is ... for part in parts) else (*parts, ...)]
    start = view.ctypes.data - whole.ctypes.data if view.size else 0
    return start, view.shape, view.strides
