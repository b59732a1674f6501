"""Backpropagation through time, from the outputs of `recurrence` and their gradients.

`recurrent_grad` is the gradient of `hidden @ weight.T + bias`. It is empty except for a GRU: elsewhere it
would equal `projected_grad`. `cell_grad` is empty except for an LSTM.
"""

from typing import Any

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops.activation import tanh
from dygrad.kernels.ops.activation_grad import sigmoid_grad, tanh_grad
from dygrad.kernels.ops.copy import concat, full, zeros_like
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.recurrent import (
    GRU,
    LSTM,
    TANH,
    by_gate,
    in_order,
    output_shapes,
    require,
    stacked,
    states_before,
)
from dygrad.kernels.ops.view import reshape

SEQUENCES = ("hiddens", "cells", "gates", "g_hiddens", "g_cells", "g_gates")


def _infer(*args: Any) -> list[Spec]:
    *sequences, hidden, cell, weight, valid, kind, _ = args
    shapes = output_shapes("recurrence_grad", sequences[0], hidden, cell, weight, valid, kind)
    dtype, (steps, batch, units), rows = hidden.dtype, shapes[0], weight._shape[0]
    for arg, tensor, shape in zip(SEQUENCES, sequences, shapes * 2, strict=True):
        require("recurrence_grad", arg, tensor, shape, dtype)
    recurrent, cell_shape = (steps, batch, rows * (kind == GRU)), (batch, units * (kind == LSTM))
    return [(shape, dtype) for shape in ((steps, batch, rows), recurrent, hidden._shape, cell_shape)]


def _lstm_step(dh: Tensor, dc: Tensor, cell: Tensor, earlier: Tensor, *gates: Tensor) -> list[Tensor]:
    (in_gate, forget, candidate, out_gate), grads = (by_gate(item, LSTM) for item in gates)
    squashed = tanh(cell)
    dc = dc + tanh_grad(dh * out_gate, squashed)
    parts = [
        sigmoid_grad(dc * candidate + grads[0], in_gate),
        sigmoid_grad(dc * earlier + grads[1], forget),
        tanh_grad(dc * in_gate + grads[2], candidate),
        sigmoid_grad(dh * squashed + grads[3], out_gate),
    ]
    return [concat(*parts, 1), dc * forget]


def _gru_step(dh: Tensor, g_term: Tensor, term: Tensor, earlier: Tensor, *gates: Tensor) -> list[Tensor]:
    (reset, update, candidate), grads = (by_gate(item, GRU) for item in gates)
    d_candidate = tanh_grad(dh * (1 - update) + grads[2], candidate)
    d_reset = sigmoid_grad(d_candidate * term + grads[0], reset)
    shared = d_reset, sigmoid_grad(dh * (earlier - candidate) + grads[1], update)
    return [concat(*shared, d_candidate, 1), concat(*shared, d_candidate * reset + g_term, 1), dh * update]


def _recurrence_grad(*args: Any) -> list[Tensor]:
    *sequences, hidden, cell, weight, valid, kind, reverse = args
    sequences = [zeros_like(sequences[i - 3]) if item is None else item for i, item in enumerate(sequences)]
    sequences.append(
        states_before(*((cell, sequences[1]) if kind == LSTM else (hidden, sequences[0])), reverse)
    )
    masks = None if valid is None else in_order(reshape(valid, (*valid._shape, 1)), not reverse)
    nothing = full((hidden._shape[0], 0), 0.0, hidden.dtype, hidden._device)
    dh: Any = 0.0
    dc: Any = 0.0 if kind == LSTM else nothing
    projected, recurrent = [], []
    for i, step in enumerate(zip(*[in_order(item, not reverse) for item in sequences], strict=True)):
        out, own_cell, gates, g_out, g_cell, g_gates, earlier = step
        dh, passed, passed_cell = g_out + dh, None, dc
        if kind == LSTM:
            dc = g_cell + dc
            d_sum, passed_cell = _lstm_step(dh, dc, own_cell, earlier, gates, g_gates)
            d_term = d_sum
        elif kind == GRU:
            d_sum, d_term, passed = _gru_step(dh, g_cell, own_cell, earlier, gates, g_gates)
        else:
            d_sum = d_term = tanh_grad(dh, out) if kind == TANH else where(out > 0, dh, 0.0)
        if masks is not None:
            d_sum, d_term = where(masks[i], d_sum, 0.0), where(masks[i], d_term, 0.0)
            passed = where(masks[i], 0.0 if passed is None else passed, dh)
            passed_cell = where(masks[i], passed_cell, dc)
        projected.append(d_sum)
        recurrent.append(d_term if kind == GRU else nothing)
        dh, dc = matmul(d_term, weight, passed, False, False, 1.0, 1.0), passed_cell
    return [stacked(projected, not reverse), stacked(recurrent, not reverse), dh, dc]


recurrence_grad = general(
    "recurrence_grad",
    "hiddens, cells, gates, g_hiddens?, g_cells?, g_gates?, hidden, cell?, weight, valid?",
    "kind, reverse",
    FLOATS,
    infer=_infer,
    composite=_recurrence_grad,
    outputs="projected_grad, recurrent_grad, hidden_grad, cell_grad",
    training=True,
)
