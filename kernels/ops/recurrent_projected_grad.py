"""Training only. Backpropagation through `projected_lstm`.

`hiddens_grad` is the whole gradient of each step's hidden state, from which that of the projection follows.
"""

from typing import Any

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops.copy import zeros_like
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.recurrent import LSTM, in_order, require, stacked, states_before
from dygrad.kernels.ops.recurrent_grad import SEQUENCES, recurrence_grad
from dygrad.kernels.ops.recurrent_projected import infer_sequences
from dygrad.kernels.ops.view import reshape

_OP = "projected_lstm_grad"


def _infer(*args: Any) -> list[Spec]:
    *sequences, hidden, cell, weight, projection, valid, reverse = args
    specs = infer_sequences(sequences[2], hidden, cell, weight, None, projection, valid, reverse)
    for arg, tensor, spec in zip(SEQUENCES, sequences, specs * 2, strict=True):
        require(_OP, arg, tensor, *spec)
    return [specs[2], specs[0], (hidden._shape, hidden.dtype), (cell._shape, cell.dtype)]


def _steps(hiddens: Tensor, cells: Tensor, gates: Tensor, *args: Any) -> list[Tensor]:
    *given, hidden, cell, weight, projection, valid, reverse = args
    given = [zeros_like(saved) if g is None else g for g, saved in zip(given, (hiddens, cells, gates))]
    sequences = [
        in_order(x, not reverse) for x in (cells, gates, *given, states_before(cell, cells, reverse))
    ]
    masks = None if valid is None else in_order(reshape(valid, (*valid._shape, 1)), not reverse)
    dh: Any = 0.0
    dc: Any = 0.0
    steps = []
    for i, (own_cell, own_gates, g_out, g_cell, g_gates, earlier) in enumerate(zip(*sequences, strict=True)):
        dh, dc = g_out + dh, g_cell + dc
        g_wide = matmul(dh, projection, None, False, True, 1.0, 0.0)
        # An LSTM's gradient reads only the shape of its output, which is that of its cell.
        step = [reshape(x, (1, *x._shape)) for x in (own_cell, own_cell, own_gates, g_wide, dc, g_gates)]
        d_sum, _, *passed = recurrence_grad(*step, hidden, earlier, weight, None, LSTM, False)
        found = [reshape(d_sum, own_gates._shape), *passed]
        if masks is not None:
            found = [where(masks[i], new, old) for new, old in zip(found, (0.0, dh, dc), strict=True)]
        steps.append((found[0], dh))
        _, dh, dc = found
    return [*[stacked(list(output), not reverse) for output in zip(*steps, strict=True)], dh, dc]


projected_lstm_grad = general(
    _OP,
    "hiddens, cells, gates, g_hiddens?, g_cells?, g_gates?, hidden, cell, weight, projection, valid?",
    "reverse",
    FLOATS,
    infer=_infer,
    composite=_steps,
    outputs="gated_grad, hiddens_grad, hidden_grad, cell_grad",
    training=True,
)
