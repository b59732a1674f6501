"""Training only. Launches backpropagation through time, with as many launches a step as forward has."""

from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import by_dtype
from dygrad.kernels.cuda.elementwise.elementwise import copy, dense
from dygrad.kernels.cuda.recurrent.recurrent import DTYPES, Steps, all_dense, at
from dygrad.kernels.cuda.runtime.backend import KIND, backend_of, scratch
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops.recurrent import GATES, GRU, LSTM

_STEP = by_dtype("recurrent/recurrent_grad.cu", "recurrent_step_grad<{}>", DTYPES)


def _backward(sums: Tensor, second: Tensor, hidden_grad: Tensor, cell_grad: Tensor, *args: Any) -> None:
    """`second` is the gradient of a GRU's terms or, with a projection, that of each step's hidden state."""
    *tensors, weight, projection, valid, kind, reverse = args
    hiddens, cells, gates, g_hiddens, g_cells, g_gates, hidden, cell, valid = all_dense(*tensors, valid)
    weight, g_wide = dense(weight), None
    steps, launch = Steps(sums, weight, valid, kind, reverse), backend_of(sums).launch
    states, first = (cells, cell) if kind == LSTM else (hiddens, hidden)
    total, later_cell = at(g_hiddens, steps.order[-1]), 0
    if projection is not None:
        projection, g_wide = dense(projection), scratch(weight, weight.dtype, steps.batch, steps.units)
        copy(second, 0.0 if g_hiddens is None else g_hiddens)
        total = at(second, steps.order[-1])
    for t, before in reversed(list(zip(steps.order, [None, *steps.order]))):
        if projection is not None:
            steps.multiply(at(g_wide), total, projection, True, 0.0)
        terms = at(second if kind == GRU else sums, t)
        passed = at(hidden_grad) if projection is None or before is None else at(second, before)
        g_earlier, earlier = (0, at(first)) if before is None else (at(g_hiddens, before), at(states, before))
        outputs, g_out = (at(sums, t), terms, passed, at(cell_grad)), at(g_wide) or total
        given = total, g_out, later_cell, g_earlier, at(g_cells, t), at(g_gates, t)
        saved = at(cells, t), at(gates if GATES[kind] > 1 else hiddens, t), earlier
        launch(_STEP[weight.dtype], steps.threads, steps.packed(t), *outputs, *given, *saved)
        steps.multiply(passed, terms, weight, False, 1.0)
        total, later_cell = passed, at(cell_grad)


OPS["recurrence_grad"].register(KIND, DTYPES, lambda *args: _backward(*args[:-3], None, *args[-3:]))
OPS["projected_lstm_grad"].register(KIND, DTYPES, lambda *args: _backward(*args[:-1], LSTM, args[-1]))
