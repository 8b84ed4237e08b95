"""Runs the ops of `pointwise_ops`, with torch's promotion, layouts and errors."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from backend_bridge.aten import arrays, factories, overflows
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import (
    Destination,
    call_by_position,
    implement,
    implements,
    require,
)
from backend_bridge.aten.tensor import pointwise_ops
from backend_bridge.core import internals, tensors
from ocl_dsl.errors import ArgumentError
from ocl_dsl.integers import row_major_strides
from ocl_dsl.runtime.driver.device import Device
from ops_library.core import device_errors, views
from ops_library.core.operands import broadcast_shapes
from ops_library.scalar import activations, basic
from ops_library.templates import pointwise

_COMPARES_IN_HALF = {
    *pointwise_ops.COMPARISONS.values(),
    *(activations.threshold_backward, activations.hardshrink, activations.shrink_backward),
}


def kind_of(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.dtype, value.dim() > 0
    return value if value is None or isinstance(value, str) else value.__class__


def _sample(kind: Any) -> Any:
    if isinstance(kind, tuple):
        return torch.ones((1,) * kind[1], dtype=kind[0], device="cpu")
    return kind(1) if isinstance(kind, type) else kind


@functools.cache
def types_of(
    name: str, kinds: tuple[Hashable, ...], default: torch.dtype
) -> tuple[torch.dtype, torch.dtype]:
    """The type to compute in and the result's. torch's CPU kernel knows, and raises its errors."""
    samples = [_sample(kind) for kind in kinds]
    result: torch.dtype = call_by_position(internals.aten_op(name), samples).dtype
    compares = name.partition(".")[0] in pointwise_ops.PREDICATES
    return torch.result_type(samples[0], samples[-1]) if compares else result, result


def _operand(value: Any, common: torch.dtype, device: Device, name: str) -> Any:
    if isinstance(value, device_errors.Fault):
        return device_errors.flag(device, value, name)
    if not isinstance(value, Tensor):
        return value
    return array(value if tensors.computes(value.dtype, device) else value.to(common))


def _number_checked(value: Any, function: Any, dtype: torch.dtype) -> Any:
    if isinstance(value, Tensor) and value.is_cpu:
        value = value.item()
    if isinstance(value, device_errors.Fault) or not isinstance(value, int | float | complex):
        return value
    require(not isinstance(value, complex))
    if not dtype.is_floating_point:
        require(overflows.fits(value, dtype))
    elif dtype.itemsize == 2 and function in _COMPARES_IN_HALF:
        return torch.tensor(value, dtype=dtype, device="cpu").item()
    return value


def _is_half_and_scale(common: torch.dtype, x: Any, scale: Any) -> bool:
    """torch does not round a 0-dim factor or divisor to half, where it may well overflow."""
    if common not in arrays.HALF_TYPES or not isinstance(scale, Tensor):
        return False
    return isinstance(x, Tensor) and x.dtype == common and not scale.dim()


class Resolved(NamedTuple):
    function: Any
    operands: list[Any]
    common: torch.dtype
    dtype: torch.dtype


def resolve(name: str, args: Sequence[Any]) -> Resolved:
    """How to compute an op. Of a tensor that is not on the CPU, only the type and rank count."""
    common, dtype = types_of(name, tuple(map(kind_of, args)), torch.get_default_dtype())
    function, *given = pointwise_ops.RECIPES[name](common, *args)
    require(common != torch.bool or function in pointwise_ops.ON_BOOLEANS)
    operands = [_number_checked(x, function, common) for x in given]
    if function in (basic.multiply, basic.divide) and _is_half_and_scale(common, *operands):
        common = torch.float32
    return Resolved(function, operands, common, dtype)


def result_strides(shape: tuple[int, ...], operands: Sequence[Tensor]) -> Sequence[int]:
    """Dense, with the axes in the order of the first operand that has them all."""
    like = next((x for x in operands if x.shape == shape and 0 not in x.stride()), None)
    if like is None or like.is_contiguous():
        return row_major_strides(shape)
    return tensors.strides_like(like)


def _run(name: str, count: int, *given: Any) -> Tensor:
    args, destination = given[:count], given[count:]
    device = tensors.common_device([*args, *(x.tensor for x in destination)])
    function, operands, common, dtype = resolve(name, args)
    require(tensors.computes(common, device) and tensors.computes(dtype, device))
    values = [_operand(x, common, device, name) for x in operands]
    placed = [x for x in operands if isinstance(x, Tensor)]
    try:
        shape = broadcast_shapes([tuple(x.shape) for x in placed] or [()])
    except ArgumentError as error:
        raise RuntimeError(str(error)) from None
    if destination:
        out: Tensor = destination[0].tensor
        _prepare_output(destination[0], shape, dtype, placed)
    else:
        out = tensors.empty(shape, dtype, device, result_strides(shape, placed))
    pointwise.apply(function, values, array(out), tensors.ELEMENT_TYPES[common])
    return out


def _prepare_output(
    destination: Destination, shape: tuple[int, ...], dtype: torch.dtype, inputs: list[Tensor]
) -> None:
    out, in_place = destination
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
        factories.fit_output(out, shape, result_strides(shape, inputs))


for _name in pointwise_ops.RECIPES:
    _count = len(internals.schema(internals.aten_op(_name)).arguments)
    implement(_name, _run, _name, _count, writes_out=True, takes_numbers=True)

for _kind_of_other in ("Tensor", "Scalar"):
    implement(f"__ilshift__.{_kind_of_other}", Tensor.bitwise_left_shift_, takes_numbers=True)
    implement(f"__irshift__.{_kind_of_other}", Tensor.bitwise_right_shift_, takes_numbers=True)


@implements("log_sigmoid_forward")
def _log_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    arrays.require_floats(x)
    return arrays.fill(torch.empty_like(x), activations.log_sigmoid, x), arrays.new(x, [0])


@implements("log_sigmoid_backward")
def _log_sigmoid_backward(gradient: Tensor, x: Tensor, buffer: Tensor) -> Tensor:
    require(gradient.shape == x.shape)
    return arrays.fill(torch.empty_like(x), activations.log_sigmoid_backward, gradient, x)


@implements("_prelu_kernel_backward")
def _prelu_backward(gradient: Tensor, x: Tensor, slope: Tensor) -> tuple[Tensor, Tensor]:
    require(gradient.shape == x.shape and arrays.broadcasts_to(slope, x.shape))
    outs, operands = (
        (torch.empty_like(x), torch.empty_like(x)),
        arrays.converted([gradient, x, slope]),
    )
    common = operands[1].dtype
    pointwise.apply_to(
        activations.prelu_backward, operands, arrays.converted(outs), common, operands[1].shape
    )
    return outs


@implements("frexp.Tensor")
def _frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    arrays.require_floats(x)
    outs, source = (torch.empty_like(x), torch.empty_like(x, dtype=torch.int32)), array(x)
    pointwise.apply_to(
        basic.mantissa_and_exponent, [source], arrays.converted(outs), source.dtype, source.shape
    )
    return outs


@implements("glu")
def _glu(x: Tensor, dim: int) -> Tensor:
    arrays.require_floats(x)
    axis = arrays.axis_of(x, dim)
    require(x.dim() and x.shape[axis] % 2 == 0)
    halves = views.chunks(array(x), axis, 2)
    return arrays.fill(arrays.new(x, halves[0].shape), activations.glu, *halves)


@implements("glu_backward")
def _glu_backward(gradient: Tensor, x: Tensor, dim: int) -> Tensor:
    out, axis = arrays.new(x, x.shape), arrays.axis_of(x, dim)
    halves, outs = (views.chunks(array(each), axis, 2) for each in (x, out))
    require(gradient.shape == halves[0].shape and x.shape[axis] % 2 == 0)
    operands = [array(gradient), *halves]
    pointwise.apply_to(activations.glu_backward, operands, outs, outs[0].dtype, outs[0].shape)
    return out


@implements("_assert_async", "_assert_async.msg")
def _assert(holds: Tensor, message: str = "_assert_async") -> None:
    require(holds.numel() == 1)
    flag = device_errors.flag(arrays.device_of(holds), device_errors.Fault.ASSERTION, repr(message))
    source = array(holds)
    pointwise.apply_to(basic.require, [source, flag], [], source.dtype, source.shape)
