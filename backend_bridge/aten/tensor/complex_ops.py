"""Ops on complex tensors, through their real and imaginary parts."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays, factories
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import (
    Declined,
    call_by_position,
    implement,
    implement_complex,
    implements,
    require,
)
from backend_bridge.aten.tensor.tensor_iterator import kind_of, result_strides, types_of
from backend_bridge.core import internals, tensors
from ocl_dsl.errors import ArgumentError
from ops_library.core import views
from ops_library.core.operands import broadcast_shapes
from ops_library.scalar import basic, complexes
from ops_library.templates import pointwise

_WIDTHS = (torch.float32, torch.float64)


def _parts(x: Any) -> list[Any]:
    if isinstance(x, Tensor) and x.is_cpu:
        x = x.item()
    if not isinstance(x, Tensor):
        return [x.real, x.imag] if isinstance(x, complex) else [x, 0]
    require(not x.is_neg())
    if x.is_complex():
        return [views.selected(arrays.pairs(x), x.dim(), part) for part in (0, 1)]
    arrays.element(x.dtype, x)
    return [array(x), 0]


def _mapped(
    function: Any, given: Sequence[Any], values: list[Any], real: torch.dtype, dtype: torch.dtype
) -> Tensor:
    device, placed = tensors.common_device(given), [x for x in given if isinstance(x, Tensor)]
    require(real in _WIDTHS and tensors.computes(real, device))
    try:
        shape = broadcast_shapes([tuple(x.shape) for x in placed])
    except ArgumentError:
        raise Declined from None
    out = tensors.empty(shape, dtype, device, result_strides(shape, placed))
    outs = _parts(out)[: 1 + dtype.is_complex]
    pointwise.apply_to(function, values, outs, tensors.ELEMENT_TYPES[real], shape)
    return out


def _elementwise(name: str, recipe: Callable[..., Any], *args: Any) -> Tensor:
    require(any(map(tensors.is_ocl, args)))
    common, dtype = types_of(name, tuple(map(kind_of, args)), torch.get_default_dtype())
    function, *operands = recipe(*args)
    values = [part for x in operands for part in _parts(x)]
    return _mapped(function, operands, values, common.to_real(), dtype)


def _power(x: Tensor, exponent: Any) -> tuple[Any, ...]:
    cheaper = {1: basic.identities, 2: complexes.square, 3: complexes.cube, 0.5: complexes.sqrt}
    cheaper |= {-0.5: complexes.rsqrt, -1: complexes.reciprocal}
    return (cheaper[exponent], x) if exponent in cheaper else (complexes.power, x, exponent)


def _subtract(x: Any, y: Any, alpha: Any) -> tuple[Any, ...]:
    return (complexes.subtract, x, y) if alpha == 1 else (complexes.add_product, x, y, -alpha)


def _plain(function: Any) -> Callable[..., Any]:
    return lambda *operands: (function, *operands)


_SAME_NAMES = "reciprocal angle exp log sqrt rsqrt sin cos tan sinh cosh tanh sigmoid"
_PLAIN = {
    "mul.Tensor": complexes.multiply,
    "div.Tensor": complexes.divide,
    "neg": complexes.negative,
    "abs": complexes.absolute,
    "sgn": complexes.sign,
    "pow.Tensor_Tensor pow.Scalar": complexes.power,
    "addcmul": complexes.add_product,
    "addcdiv": complexes.add_quotient,
    "lerp.Scalar lerp.Tensor": complexes.lerp,
    "eq.Tensor eq.Scalar": complexes.equal,
    "ne.Tensor ne.Scalar": complexes.not_equal,
    "isnan": complexes.is_nan,
    "where.self": complexes.where,
    **{name: getattr(complexes, name) for name in _SAME_NAMES.split()},
}
_RECIPES: dict[str, Callable[..., Any]] = {
    **{names: _plain(function) for names, function in _PLAIN.items()},
    "add.Tensor": lambda x, y, alpha: (
        (complexes.add, x, y) if alpha == 1 else (complexes.add_product, x, y, alpha)
    ),
    "sub.Tensor": _subtract,
    "rsub.Tensor": lambda x, y, alpha: _subtract(y, x, alpha),
    "pow.Tensor_Scalar": _power,
    "masked_fill.Scalar masked_fill.Tensor": lambda x, mask, y: (complexes.where, mask, y, x),
}
for _names, _recipe in _RECIPES.items():
    for _name in _names.split():
        implement_complex(_name, _elementwise, _name, _recipe)


def _from_reals(function: Any, x: Tensor, y: Tensor) -> Tensor:
    require(x.dtype == y.dtype and x.dtype in _WIDTHS)
    return _mapped(function, (x, y), [array(x), array(y)], x.dtype, x.dtype.to_complex())


implement("complex", _from_reals, basic.identities, any_type=True)
implement("polar", _from_reals, complexes.polar, any_type=True)


@implements("_conj_physical", any_type=True)
def _conjugate(x: Tensor) -> Tensor:
    if not x.is_complex():
        return x.clone()
    return _mapped(complexes.conjugate, [x], _parts(x), x.dtype.to_real(), x.dtype)


@implements("conj_physical_", any_type=True)
def _conjugate_in_place(x: Tensor) -> Tensor:
    return x.copy_(_conjugate(x))


@implements("conj_physical.out", any_type=True)
def _conjugate_into(x: Tensor, out: Tensor) -> Tensor:
    require(x.dtype == out.dtype)
    result = _conjugate(x)
    factories.fit_output(out, result.shape, result.stride())
    return out.copy_(result)


_LINEAR = """
    sum.dim_IntList mean.dim cumsum flip tril triu index.Tensor index_select gather take
    masked_select _index_put_impl_ put_ scatter_.src scatter_.value scatter_add_ index_add_
    index_copy_ index_fill_.int_Scalar masked_scatter_ unfold_backward im2col col2im
    reflection_pad1d reflection_pad1d_backward reflection_pad2d reflection_pad2d_backward
    replication_pad1d replication_pad1d_backward replication_pad2d replication_pad2d_backward
"""
"""They move or add elements, and so never mix the two parts."""


def _by_parts(name: str, *args: Any) -> Tensor:
    op, dtype = internals.aten_op(name), args[0].dtype
    names = [x.name for x in internals.schema(op).arguments]
    require(dtype.is_complex and dtype.to_real() in _WIDTHS)

    def part(name: str, x: Any, which: str) -> Any:
        if name == "value" and not isinstance(x, Tensor):
            return getattr(complex(x), which)
        if isinstance(x, Tensor) and (x.is_complex() or x.is_floating_point()):
            require(x.dtype == dtype)
            return getattr(x, which)
        require(not isinstance(x, complex) and (name != "dtype" or x in (None, dtype)))
        return None if name == "dtype" else x

    calls = [[part(*x, which) for x in zip(names, args, strict=True)] for which in ("real", "imag")]
    real, imaginary = (call_by_position(op, values) for values in calls)
    result: Tensor = args[0] if real is calls[0][0] else torch.complex(real, imaginary)
    return result


for _name in _LINEAR.split():
    implement_complex(_name, _by_parts, _name)


def _product(rank: int, a: Tensor, b: Tensor) -> Tensor:
    """One real product: a's rows hold both parts, and each of b's elements becomes 2 by 2."""
    require(a.dtype == b.dtype and a.dtype.to_real() in _WIDTHS and a.dim() == b.dim() == rank)
    require((*a.shape[:-2], a.shape[-1]) == b.shape[:-1])
    left = torch.view_as_real(a.resolve_conj()).flatten(-2)
    b = b.resolve_conj()
    turned = torch.complex(-b.imag, b.real)
    right = torch.view_as_real(torch.stack([b, turned], -2)).flatten(-2).flatten(-3, -2)
    out = arrays.new(a, (*a.shape[:-1], b.shape[-1]))
    torch.matmul(left, right, out=torch.view_as_real(out).flatten(-2))
    return out


def _scaled_sum(product: Tensor, addend: Tensor, beta: Any, alpha: Any) -> Tensor:
    require(addend.dtype == product.dtype and arrays.broadcasts_to(addend, product.shape))
    product = product if alpha == 1 else product.mul_(alpha) if alpha else product.zero_()
    return product.add_(addend, alpha=beta) if beta else product


def _add_product(rank: int, addend: Tensor, a: Tensor, b: Tensor, *factors: Any) -> Tensor:
    return _scaled_sum(_product(rank, a, b), addend, *factors)


def _add_vector_product(addend: Tensor, a: Tensor, b: Tensor, *factors: Any) -> Tensor:
    require(b.dim() == 1)
    return _scaled_sum(_product(2, a, b[:, None]).squeeze_(1), addend, *factors)


def _dot(conjugates: bool, a: Tensor, b: Tensor) -> Tensor:
    require(a.dim() == 1 and (a.shape, a.dtype) == (b.shape, b.dtype))
    return ((a.conj() if conjugates else a) * b).sum()


for _rank, _alone, _adding in ((2, "mm", "addmm"), (3, "bmm", "baddbmm")):
    implement_complex(_alone, _product, _rank)
    implement_complex(_adding, _add_product, _rank)
implement_complex("addmv", _add_vector_product)
implement_complex("dot", _dot, False)
implement_complex("vdot", _dot, True)


def _vector_norm(x: Tensor, order: Any, dims: Any, keepdim: bool, dtype: Any) -> Any:
    require(x.is_complex() and dtype in (None, x.dtype))
    return torch.linalg.vector_norm(x.abs(), order, dims, keepdim)


implement_complex("linalg_vector_norm", _vector_norm)
