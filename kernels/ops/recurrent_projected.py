"""An LSTM whose hidden state is multiplied by `projection` after each step. recurrent.py has the rest."""

from typing import Any

from dygrad.kernels.core.dtype import FLOATS, bool_
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.recurrent import GATES, LSTM, in_order, recurrence, require, stacked
from dygrad.kernels.ops.view import reshape, subscript

_OP = "projected_recurrence"


def infer_sequences(
    gated: Tensor,
    hidden: Tensor,
    cell: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    projection: Tensor,
    valid: Tensor | None,
    reverse: bool,
) -> list[Spec]:
    is_matrix = projection.ndim == 2 and projection._numel
    if gated.ndim != 3 or not gated._shape[0] or not is_matrix or type(reverse) is not bool:
        raise InvalidArgumentError(
            f"{_OP}: the sequence must have 3 axes and a step, projection must be a matrix with elements "
            f"and reverse a bool, but they are {gated.shape}, {projection.shape} and {reverse!r}."
        )
    (steps, batch, _), (units, width), dtype = gated._shape, projection._shape, gated.dtype
    rows = GATES[LSTM] * units
    require(_OP, "the sequence", gated, (steps, batch, rows), dtype)
    require(_OP, "the hidden state", hidden, (batch, width), dtype)
    require(_OP, "the cell state", cell, (batch, units), dtype)
    require(_OP, "weight", weight, (rows, width), dtype)
    require(_OP, "bias", bias, (rows,), dtype)
    require(_OP, "projection", projection, (units, width), dtype)
    require(_OP, "valid", valid, (steps, batch), bool_)
    return [((steps, batch, size), dtype) for size in (width, units, rows)]


def _steps(
    gated: Tensor,
    hidden: Tensor,
    cell: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    projection: Tensor,
    valid: Tensor | None,
    reverse: bool,
) -> list[Tensor]:
    masks = None if valid is None else in_order(reshape(valid, (*valid._shape, 1)), reverse)
    steps = []
    for i, x in enumerate(in_order(gated, reverse)):
        outputs = recurrence(reshape(x, (1, *x._shape)), hidden, cell, weight, bias, None, LSTM, False)
        wide, new_cell, gates = (subscript(output, (0,)) for output in outputs)
        new = matmul(wide, projection, None, False, False, 1.0, 0.0), new_cell, gates
        if masks is not None:
            new = where(masks[i], new[0], hidden), where(masks[i], new[1], cell), where(masks[i], new[2], 0.0)
        steps.append(new)
        hidden, cell, _ = new
    return [stacked(list(output), reverse) for output in zip(*steps, strict=True)]


def _infer_last(*args: Any) -> list[Spec]:
    hiddens, (shape, dtype), _ = infer_sequences(*args)
    return [hiddens, (shape[1:], dtype)]


def _with_last_cell(*args: Any) -> list[Tensor]:
    hiddens, cells, _ = projected_lstm(*args)
    return [hiddens, subscript(cells, (0 if args[-1] else -1,))]


_SIGNATURE = "gated, hidden, cell, weight, bias?, projection, valid?", "reverse", FLOATS

# It has the outputs of `recurrence`, which its gradient reads.
projected_lstm = general(
    "projected_lstm", *_SIGNATURE, infer=infer_sequences, composite=_steps, outputs="hiddens, cells, gates"
)
# What a layer calls, and a saved program holds.
projected_recurrence = general(
    _OP, *_SIGNATURE, infer=_infer_last, composite=_with_last_cell, outputs="hiddens, last_cell"
)
