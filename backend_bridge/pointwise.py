"""aten's elementwise ops on the library's one elementwise kernel."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge import fallback, memory, overloads, tensors
from ocl_dsl.errors import ArgumentError
from ocl_dsl.integers import row_major_strides
from ops_library import functions as f
from ops_library import maps
from ops_library.operands import broadcast_shapes

Recipe = Callable[..., tuple[Any, ...] | None]
"""From an op's arguments to a scalar function and its operands, or None if there is none."""

_COMPARISONS = {
    "eq": f.equal,
    "ne": f.not_equal,
    "lt": f.less,
    "le": f.less_equal,
    "gt": f.greater,
    "ge": f.greater_equal,
}
_ON_BOOLEANS = {
    *_COMPARISONS.values(),
    *(f.bitwise_and, f.bitwise_or, f.bitwise_xor, f.bitwise_not, f.where, f.multiply),
}
_SAME_NAME = (
    *("exp", "log", "sqrt", "rsqrt", "sin", "cos", "erf", "tanh", "sigmoid", "relu", "silu"),
    *("reciprocal", "maximum", "minimum", "bitwise_not"),
    *("threshold_backward", "sigmoid_backward", "tanh_backward"),
)
_POWERS = {2: f.square, 3: f.cube, 0.5: f.sqrt, -0.5: f.rsqrt, -1: f.reciprocal}


def _plain(function: Any) -> Recipe:
    return lambda *operands: (function, *operands)


def _scaled(plain: Any, scaled: Any) -> Recipe:
    return lambda x, y, alpha=1: (plain, x, y) if alpha == 1 else (scaled, x, y, alpha)


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> tuple[Any, ...]:
    if min is None or max is None:
        return (f.minimum, x, max) if min is None else (f.maximum, x, min)
    return f.clamp, x, min, max


def _power(x: Tensor, exponent: Any) -> tuple[Any, ...] | None:
    if not x.is_floating_point():
        return None
    return (_POWERS[exponent], x) if exponent in _POWERS else (f.power, x, exponent)


_GELUS = {"none": f.gelu, "tanh": f.gelu_tanh}
_RECIPES: dict[str, Recipe] = {
    **{name: _plain(getattr(f, name)) for name in _SAME_NAME},
    **{
        f"{name}.{kind}": _plain(x)
        for name, x in _COMPARISONS.items()
        for kind in ("Tensor", "Scalar")
    },
    **{
        f"bitwise_{name}.Tensor": _plain(getattr(f, f"bitwise_{name}"))
        for name in ("and", "or", "xor")
    },
    "add.Tensor": _scaled(f.add, f.add_scaled),
    "sub.Tensor": _scaled(f.subtract, f.subtract_scaled),
    "mul.Tensor": _plain(f.multiply),
    "div.Tensor": _plain(f.divide),
    "neg": _plain(f.negative),
    "abs": _plain(f.absolute),
    "where.self": _plain(f.where),
    "lerp.Scalar": _plain(f.lerp),
    "lerp.Tensor": _plain(f.lerp),
    "clamp": _clamp,
    "clamp_min": _plain(f.maximum),
    "clamp_max": _plain(f.minimum),
    "hardtanh": lambda x, min_val=-1, max_val=1: (
        (f.clamp, x, min_val, max_val) if x.is_floating_point() else None
    ),
    "pow.Tensor_Scalar": _power,
    "addcmul": lambda x, y, z, value=1: (f.add_product, x, y, z, value),
    "addcdiv": lambda x, y, z, value=1: (f.add_quotient, x, y, z, value),
    "gelu": lambda x, approximate="none": (_GELUS.get(approximate), x),
}


def _kind(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.dtype, value.dim() > 0
    return value if value is None or isinstance(value, str) else type(value)


def _sample(kind: Any) -> Any:
    if isinstance(kind, tuple):
        return torch.ones((1,) * kind[1], dtype=kind[0], device="cpu")
    return kind(1) if isinstance(kind, type) else kind


@functools.cache
def _types(
    op: Any,
    kinds: tuple[Hashable, ...],
    named: tuple[tuple[str, Hashable], ...],
    default: torch.dtype,
) -> tuple[torch.dtype, torch.dtype]:
    """The type to compute in and the result's. torch's CPU kernel knows, and raises its errors."""
    samples = [_sample(kind) for kind in kinds]
    options = {name: _sample(kind) for name, kind in named}
    result: torch.dtype = fallback.call(op, samples, options).dtype
    compares = op.overloadpacket.__name__ in _COMPARISONS
    return torch.result_type(*samples) if compares else result, result


def _number(value: Any, function: Any, dtype: torch.dtype) -> Any:
    """A scalar operand as the kernel takes it, or None if it is out of the type's range."""
    number: Any = value.item() if isinstance(value, Tensor) else value
    if not dtype.is_floating_point:
        return number if tensors.ELEMENT_TYPES[dtype].holds(number) else None
    if dtype.itemsize == 2 and function in (*_COMPARISONS.values(), f.threshold_backward):
        return torch.tensor(number, dtype=dtype, device="cpu").item()
    return number


def _is_half_and_scale(common: torch.dtype, x: Any, scale: Any) -> bool:
    """torch does not round a 0-dim factor or divisor to half, where it may well overflow."""
    if common not in (torch.float16, torch.bfloat16) or not tensors.is_ocl(scale):
        return False
    return isinstance(x, Tensor) and x.dtype == common and not scale.dim()


def _result_strides(shape: tuple[int, ...], operands: Sequence[Tensor]) -> Sequence[int]:
    """Dense, with the axes in the order of the first operand that has them all."""
    like = next((x for x in operands if x.shape == shape and 0 not in x.stride()), None)
    if like is None or like.is_contiguous():
        return row_major_strides(shape)
    return torch.empty_like(like, device="meta").stride()


def _run(
    recipe: Recipe,
    op: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    out: Tensor | None,
    in_place: bool,
) -> Tensor | None:
    device = tensors.common_device((*args, out))
    named = tuple((name, _kind(value)) for name, value in kwargs.items())
    common, dtype = _types(op, tuple(map(_kind, args)), named, torch.get_default_dtype())
    function, *operands = recipe(*args, **kwargs) or (None,)
    placed = [x for x in operands if tensors.is_ocl(x)]
    dtypes = (common, dtype if out is None else out.dtype, *(x.dtype for x in placed))
    if function is None or not all(tensors.computes(x, device) for x in dtypes):
        return None
    if (common == torch.bool and function not in _ON_BOOLEANS) or not (
        out is None or tensors.is_ocl(out)
    ):
        return None
    values = [
        tensors.to_array(x) if tensors.is_ocl(x) else _number(x, function, common) for x in operands
    ]
    if any(value is None for value in values):
        return None
    try:
        shape = broadcast_shapes([tuple(x.shape) for x in placed] or [()])
    except ArgumentError as error:
        raise RuntimeError(str(error)) from None
    if out is None:
        out = tensors.empty(shape, dtype, device, _result_strides(shape, placed))
    else:
        _prepare_output(out, shape, dtype, placed, in_place)
    if function in (f.multiply, f.divide) and _is_half_and_scale(common, *operands):
        common = torch.float32
    maps.apply(function, values, tensors.to_array(out), tensors.ELEMENT_TYPES[common])
    return out


def _prepare_output(
    out: Tensor, shape: tuple[int, ...], dtype: torch.dtype, inputs: list[Tensor], in_place: bool
) -> None:
    if out.dtype != dtype and not torch.can_cast(dtype, out.dtype):
        raise RuntimeError(
            f"result type {dtype} can't be cast to the desired output type {out.dtype}"
        )
    if out.shape == shape:
        tensors.require_distinct_elements(out)
    elif in_place or any(out is x for x in inputs):
        raise RuntimeError(
            f"output with shape {list(out.shape)} doesn't match the broadcast shape {list(shape)}"
        )
    else:
        memory.fit_output(out, shape, _result_strides(shape, inputs))


KERNELS = {
    overload: kernel
    for name, recipe in _RECIPES.items()
    for overload, kernel in overloads.kernels_for(name, functools.partial(_run, recipe)).items()
}
