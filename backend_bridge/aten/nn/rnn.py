"""The cells that torch's LSTM and GRU expect of every accelerator. The CPU has no such ops."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import KERNELS
from backend_bridge.core import tensors
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import views
from ops_library.scalar import rnn_cells
from ops_library.templates import pointwise


def _gates(count: int, *whole: Tensor | None) -> list[Array]:
    present = [array(x) for x in whole if x is not None]
    return [gate for x in present for gate in views.chunks(x, len(x.shape) - 1, count)]


def _map(function: Any, operands: Sequence[Any], outs: Sequence[Any]) -> None:
    targets = arrays.converted(outs)
    pointwise.apply_to(
        function, arrays.converted(operands), targets, targets[0].dtype, targets[0].shape
    )


def _check(count: int, state: Tensor, gates: Sequence[Tensor], biases: Sequence[Any]) -> None:
    present = [state, *gates, *(x for x in biases if x is not None)]
    device = tensors.common_device(present)
    if len({x.dtype for x in present}) > 1 or not tensors.computes(state.dtype, device):
        raise RuntimeError(f"a recurrent cell cannot take {[x.dtype for x in present]} on {device}")
    shape = (*state.shape[:1], count * state.shape[-1])
    expected = [(shape[0], shape[1] // count), shape, shape, shape[1:], shape[1:]]
    if [x.shape for x in present] not in (expected, expected[:3]):
        raise RuntimeError(f"a recurrent cell's shapes do not fit: {[x.shape for x in present]}")


def _lstm(from_input: Tensor, from_state: Tensor, cell: Tensor, *biases: Tensor | None) -> Any:
    _check(4, cell, [from_input, from_state], biases)
    outs = [arrays.new(cell, x.shape) for x in (cell, cell, from_input)]
    operands = [cell, *_gates(4, from_input, from_state, *biases)]
    _map(rnn_cells.lstm, operands, [*outs[:2], *_gates(4, outs[2])])
    return tuple(outs)


def _lstm_backward(
    to_state: Tensor | None,
    to_cell: Tensor | None,
    old_cell: Tensor,
    cell: Tensor,
    gates: Tensor,
    has_bias: bool,
) -> Any:
    to_gates, to_old_cell = torch.empty_like(gates), torch.empty_like(cell)
    given = [0 if x is None else x for x in (to_state, to_cell)]
    outs = [to_old_cell, *_gates(4, to_gates)]
    _map(rnn_cells.lstm_backward, [*given, old_cell, cell, *_gates(4, gates)], outs)
    return to_gates, to_old_cell, to_gates.sum(0) if has_bias else None


def _gru(from_input: Tensor, from_state: Tensor, state: Tensor, *biases: Tensor | None) -> Any:
    _check(3, state, [from_input, from_state], biases)
    out, saved = arrays.new(state, state.shape), arrays.new(state, (len(state), 5 * state.shape[1]))
    _map(
        rnn_cells.gru,
        [state, *_gates(3, from_input, from_state, *biases)],
        [out, *_gates(5, saved)],
    )
    return out, saved


def _gru_backward(gradient: Tensor, saved: Tensor, has_bias: bool) -> Any:
    to_state = arrays.new(saved, gradient.shape)
    to_gates = [arrays.new(saved, (len(saved), 3 * gradient.shape[1])) for _ in range(2)]
    _map(rnn_cells.gru_backward, [gradient, *_gates(5, saved)], [to_state, *_gates(3, *to_gates)])
    return *to_gates, to_state, *(x.sum(0) if has_bias else None for x in to_gates)


KERNELS.update(
    _thnn_fused_lstm_cell=_lstm,
    _thnn_fused_lstm_cell_backward_impl=_lstm_backward,
    _thnn_fused_gru_cell=_gru,
    _thnn_fused_gru_cell_backward=_gru_backward,
)
