"""The gates of an LSTM or a GRU, after its two matrix products."""

from typing import Any

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor
from ops_library.scalar.activations import sigmoid_backward, tanh_backward


@kernel
def _biased(terms: Any, count: tl.constexpr) -> Any:
    """The gates from the input and from the state. Their biases follow them, if there are any."""
    gates = terms[: 2 * count]
    if len(terms) > len(gates):
        gates = [x + bias for x, bias in zip(gates, terms[2 * count :])]  # noqa: B905
    return gates[:count], gates[count:]


@kernel
def lstm(cell: tensor, *terms: tensor) -> Any:
    """The state and the cell, and the four gates for the backward pass."""
    admit, forget, candidate, emit = [x + h for x, h in zip(*_biased(terms, 4))]  # noqa: B905
    admit, forget, emit = tl.sigmoid(admit), tl.sigmoid(forget), tl.sigmoid(emit)
    candidate = tl.math.tanh(candidate)
    cell = forget * cell + admit * candidate
    return emit * tl.math.tanh(cell), cell, admit, forget, candidate, emit


@kernel
def lstm_backward(
    to_state: tensor, to_cell: tensor, old_cell: tensor, cell: tensor,
    admit: tensor, forget: tensor, candidate: tensor, emit: tensor,
) -> Any:  # fmt: skip
    squashed = tl.math.tanh(cell)
    to_cell += tanh_backward(to_state * emit, squashed)
    return (
        to_cell * forget,
        sigmoid_backward(to_cell * candidate, admit),
        sigmoid_backward(to_cell * old_cell, forget),
        tanh_backward(to_cell * admit, candidate),
        sigmoid_backward(to_state * squashed, emit),
    )


@kernel
def gru(state: tensor, *terms: tensor) -> Any:
    """The state, and five values for the backward pass."""
    x, h = _biased(terms, 3)
    reset, update = tl.sigmoid(x[0] + h[0]), tl.sigmoid(x[1] + h[1])
    new = tl.math.tanh(x[2] + reset * h[2])
    return new + update * (state - new), reset, update, new, state, h[2]


@kernel
def gru_backward(
    gradient: tensor, reset: tensor, update: tensor, new: tensor, state: tensor, recalled: tensor
) -> Any:
    """To the old state, the input's gates and the state's gates."""
    to_new = tanh_backward(gradient * (1 - update), new)
    to_reset = sigmoid_backward(to_new * recalled, reset)
    to_update = sigmoid_backward(gradient * (state - new), update)
    return gradient * update, to_reset, to_update, to_new, to_reset, to_update, to_new * reset
