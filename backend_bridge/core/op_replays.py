"""Lets an op that comes again with like tensors skip its checks and its planning."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor

from backend_bridge.core import internals, tensors
from ocl_dsl.errors import OutOfResources
from ocl_dsl.runtime.driver.device import Buffer
from ocl_dsl.runtime.jit import replays
from ocl_dsl.runtime.jit.replays import Operands, Results, Unrepeatable
from ocl_dsl.runtime.recording import Recording, Slot


def _layout(x: Any) -> tuple[Buffer, Hashable]:
    try:
        buffer = x.untyped_storage()._ocl_buffer
        if not (dtype := x.dtype).is_complex:
            return buffer, (dtype, x.shape, x.stride(), x.storage_offset(), x.is_neg())
    except (AttributeError, RuntimeError):
        pass
    raise Unrepeatable


def install() -> None:
    replays.layouts.update({Tensor: _layout, torch.nn.Parameter: _layout})
    replays.constants.update([torch.dtype, torch.layout, torch.memory_format])


def _maker(result: Any, operands: Operands, recording: Recording, kept: dict[int, Any]) -> Results:
    """`kept` has the type of the first result in each slot, of which any others are views."""
    if isinstance(result, list | tuple):
        kind = list if isinstance(result, list) else tuple
        makers = [_maker(x, operands, recording, kept) for x in result]
        return lambda *given: kind([make(*given) for make in makers])
    if type(result) in replays.constants:
        return lambda *_: result
    if len(places := [i for i, x in enumerate(operands.arrays) if x is result]) == 1:
        return lambda given, _: given.arrays[places[0]]
    buffer = _layout(result)[0]
    slot = recording.placeholder(buffer.memory)
    if type(slot) is not Slot:
        raise Unrepeatable
    number, dtype = slot.number, result.dtype
    size, stride, offset = result.shape, result.stride(), result.storage_offset()
    if result.is_neg() or kept.get(number, dtype) != dtype:
        raise Unrepeatable
    if number < len(operands.slots):
        place = next(i for i, x in enumerate(operands.arrays) if _layout(x)[0] is buffer)
        if operands.arrays[place].dtype != dtype or operands.arrays[place].is_neg():
            raise Unrepeatable
        return lambda given, _: given.arrays[place].as_strided(size, stride, offset)
    if number in kept:
        return lambda _, made: made[number].as_strided(size, stride, offset)
    kept[number], device, nbytes = dtype, buffer.device, buffer.nbytes

    def make(_: Operands, made: dict[int, Any]) -> Any:
        made[number] = tensors.over(
            Buffer(device, made[number], nbytes), size, stride, dtype, offset
        )
        return made[number]

    return make


def _outcome(result: Any, operands: Operands, recording: Recording) -> tuple[Results, set[int]]:
    kept: dict[int, Any] = {}
    return _maker(result, operands, recording, kept), set(kept)


def repeatable(kernel: Callable[..., Any], *, floats_vary: bool = False) -> Callable[..., Any]:
    """See `replays.call`, and `recording` for what a kernel must declare."""

    def without_autocast(*args: Any, **kwargs: Any) -> Any:
        with internals.without_autocast():
            return kernel(*args, **kwargs)

    @functools.wraps(kernel)
    def run(*args: Any, **kwargs: Any) -> Any:
        context = kernel, torch.get_default_dtype(), internals.is_deterministic()
        try:
            return replays.call(without_autocast, args, kwargs, context, _outcome, floats_vary)
        except OutOfResources as error:
            raise torch.OutOfMemoryError(str(error)) from None

    return run
