"""aten's matrix products on the library's gemm."""

import functools
from typing import Any

import torch
from torch import Tensor

from backend_bridge import memory, overloads, tensors
from ops_library import gemm

_RANKS = {"mm": 2, "addmm": 2, "bmm": 3, "baddbmm": 3}


def _run(
    rank: int,
    op: Any,
    args: tuple[Any, ...],
    scales: dict[str, Any],
    out: Tensor | None,
    in_place: bool,
) -> Tensor | None:
    *addend, a, b = args
    present = [*args, *([] if out is None else [out])]
    device = tensors.common_device(present)
    if (a.dim(), b.dim()) != (rank, rank) or (*a.shape[:-2], a.shape[-1]) != b.shape[:-1]:
        shapes = " and ".join("x".join(map(str, x.shape)) for x in (a, b))
        raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied by {op} ({shapes})")
    if len(dtypes := {x.dtype for x in present}) > 1:
        raise RuntimeError(
            f"{op} expected tensors of the same dtype, but got {sorted(map(str, dtypes))}"
        )
    scale_type = int | float if a.is_floating_point() else int
    usual = all(isinstance(x, scale_type) for x in scales.values()) and all(
        map(tensors.is_ocl, present)
    )
    if not usual or a.dtype == torch.bool or not tensors.computes(a.dtype, device):
        return None
    shape = (*a.shape[:-1], b.shape[-1])
    c = tensors.to_array(addend[0].expand(shape)) if addend else None
    left, right = tensors.to_array(a), tensors.to_array(b)
    if scales.get("alpha") == 0:
        # As in BLAS, the product is then not computed, so NaN in it does not spread.
        left = left.view((*left.shape[:-1], 0), left.strides)
        right = right.view((*right.shape[:-2], 0, shape[-1]), right.strides)
    if out is None:
        out = tensors.empty(shape, a.dtype, device)
    elif in_place and out.shape != shape:
        raise RuntimeError(
            f"Bad in-place call: input has shape {list(out.shape)}, not {list(shape)}"
        )
    else:
        memory.fit_output(out, shape)
    gemm(left, right, c, **scales, out=tensors.to_array(out))
    return out


KERNELS = {
    overload: kernel
    for name, rank in _RANKS.items()
    for overload, kernel in overloads.kernels_for(name, functools.partial(_run, rank)).items()
}
