"""Checks and small helpers that the ops share."""

from collections.abc import Sequence
from typing import Any

import ocl_dsl
from ocl_dsl.errors import ArgumentError
from ocl_dsl.ir.types import DType, Shape
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array

Group = tuple[Any, ...]
"""Several of a kernel's arguments, passed as one."""


def require_arrays(op: str, required: dict[str, Any], **optional: Any) -> DType:
    """Check that the operands are arrays of one type, and return it."""
    present = required | {name: x for name, x in optional.items() if x is not None}
    for name, array in present.items():
        if not isinstance(array, Array):
            raise ArgumentError(f"{op}: {name} must be an array, not {type(array).__name__}")
    if len({x.dtype for x in present.values()}) > 1:
        listed = ", ".join(f"{name} is {x.dtype}" for name, x in present.items())
        raise ArgumentError(f"{op} needs operands of one type, but {listed}")
    dtype: DType = next(iter(present.values())).dtype
    return dtype


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    result = shapes[0]
    for shape in shapes:
        if shape != result:
            rank = max(len(shape), len(result))
            pairs = list(zip(*((1,) * (rank - len(x)) + x for x in (result, shape)), strict=True))
            if any(a != b and 1 not in (a, b) for a, b in pairs):
                raise ArgumentError(f"shapes {result} and {shape} cannot be broadcast together")
            result = tuple(b if a == 1 else a for a, b in pairs)
    return result


def output(op: str, out: Array | None, shape: Shape, dtype: DType, like: Array) -> Array:
    if out is None:
        return Array.empty(shape, dtype, like.device)
    if out.shape != shape:
        raise ArgumentError(f"{op}: out has shape {out.shape}, but the result has {shape}")
    if (
        0 in out.strides
        and 0 not in shape
        and any(s == 0 and n > 1 for s, n in zip(out.strides, shape, strict=True))
    ):
        raise ArgumentError(f"{op}: several elements of out share one place in memory")
    return out


@ocl_dsl.kernel
def offset_of(index: tensor, sizes: Group, strides: Group) -> tensor:
    """Where a row-major index lies. The axes are listed innermost first."""
    offset = index * 0
    for size, stride in zip(sizes[:-1], strides):  # noqa: B905
        offset += index % size * stride
        index = index // size
    return offset + index * strides[-1] if len(strides) > 0 else offset
