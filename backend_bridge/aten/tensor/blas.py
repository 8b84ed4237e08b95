"""aten's matrix products on the library's gemm."""

from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays, factories
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import Destination, implement, implements, require
from ops_library import gemm
from ops_library.ops.gemm import multiply
from ops_library.ops.grouped_gemm import grouped_gemm
from ops_library.scalar import activations
from ops_library.templates.epilogues import NOTHING


def _product(
    rank: int,
    addend: Tensor | None,
    a: Tensor,
    b: Tensor,
    beta: Any,
    alpha: Any,
    destination: Destination | None = None,
    activation: Any = None,
) -> Tensor:
    out = destination and destination.tensor
    require(a.dim() == b.dim() == rank and (*a.shape[:-2], a.shape[-1]) == b.shape[:-1])
    require(
        a.dtype != torch.bool and all(x is None or x.dtype == a.dtype for x in (addend, b, out))
    )
    require(
        all(isinstance(x, int | float if a.is_floating_point() else int) for x in (alpha, beta))
    )
    shape = (*a.shape[:-1], b.shape[-1])
    require(addend is None or arrays.broadcasts_to(addend, shape))
    c, left, right = array(addend), array(a), array(b)
    if alpha == 0:
        # As in BLAS, the product is then not computed, so NaN in it does not spread.
        left = left.view((*left.shape[:-1], 0), left.strides)
        right = right.view((*right.shape[:-2], 0, shape[-1]), right.strides)
    if destination is None:
        result = arrays.new(a, shape)
    else:
        result = destination.tensor
        require(not destination.in_place or result.shape == shape)
        factories.fit_output(result, shape)
    gemm(left, right, c, alpha=alpha, beta=beta, activation=activation, out=array(result))
    return result


def _plain_product(rank: int, a: Tensor, b: Tensor, *destination: Destination) -> Tensor:
    return _product(rank, None, a, b, 1, 1, *destination)


for _rank, _plain, _adding in ((2, "mm", "addmm"), (3, "bmm", "baddbmm")):
    implement(_plain, _plain_product, _rank, writes_out=True)
    implement(_adding, _product, _rank, writes_out=True)


@implements("_addmm_activation")
def _activated(bias: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any, gelu: bool) -> Tensor:
    arrays.require_floats(a)
    activation = activations.gelu if gelu else activations.relu
    return _product(2, bias, a, b, beta, alpha, None, activation)


@implements("addmv")
def _addmv(addend: Tensor, matrix: Tensor, vector: Tensor, beta: Any, alpha: Any) -> Tensor:
    require(vector.dim() == 1 and addend.dim() <= 1)
    return _product(2, addend.unsqueeze(-1), matrix, vector[:, None], beta, alpha).squeeze_(1)


@implements("dot", "vdot")
def _dot(a: Tensor, b: Tensor) -> Tensor:
    require(a.dim() == b.dim() == 1)
    return _plain_product(2, a[None], b[:, None]).squeeze_()


@implements("addbmm")
def _addbmm(addend: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any) -> Tensor:
    require(a.dim() == b.dim() == 3 and a.shape[0] == b.shape[0] and a.shape[2] == b.shape[1])
    return _product(2, addend, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta, alpha)


@implements("_grouped_mm")
def _grouped_mm(a: Tensor, b: Tensor, ends: Tensor | None, bias: Any, dtype: Any) -> Tensor:
    """`ends` cut up the axis that a matrix beside a batch has of its own, or else K."""
    arrays.require_floats(a, b)
    require(bias is None and dtype in (None, a.dtype) and {a.dim(), b.dim()} <= {2, 3})
    require((ends is None) == (a.dim() == b.dim() == 3) and a.shape[-1] == b.shape[-2])
    if ends is None:
        return _plain_product(3, a, b)
    require(ends.dtype == torch.int32 and ends.dim() == 1)
    require(all(x.dim() == 2 or x.shape[0] == ends.shape[0] for x in (a, b)))
    groups = ends.shape if a.dim() == b.dim() else ()
    out = arrays.new(a, (*groups, a.shape[-2], b.shape[-1]))
    grouped_gemm(array(out), array(a), array(b), array(ends))
    return out


@implements("_int_mm")
def _int_mm(a: Tensor, b: Tensor) -> Tensor:
    require(a.dtype == b.dtype == torch.int8)
    require(a.dim() == b.dim() == 2 and a.shape[1] == b.shape[0])
    out = arrays.new(a, (a.shape[0], b.shape[1]), torch.int32)
    if out.numel():
        multiply(array(out), array(a), array(b), (None, None), (1, 1), NOTHING)
    return out
