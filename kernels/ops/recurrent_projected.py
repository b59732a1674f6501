"""An LSTM whose hidden state is multiplied by `projection` after each step. recurrent.py has the rest."""

from dygrad.kernels.core.dtype import FLOATS, bool_
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.recurrent import GATES, LSTM, in_order, recurrence, require, stacked
from dygrad.kernels.ops.view import reshape

_OP = "projected_recurrence"


def _infer(
    gated: Tensor,
    hidden: Tensor,
    cell: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    projection: Tensor,
    valid: Tensor | None,
    reverse: bool,
) -> list[Spec]:
    if gated.ndim != 3 or not gated._shape[0] or projection.ndim != 2 or type(reverse) is not bool:
        raise InvalidArgumentError(
            f"{_OP}: the sequence must have 3 axes and a step, projection must be a matrix and reverse a "
            f"bool, but they are {gated.shape}, {projection.shape} and {reverse!r}."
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
    return [((steps, batch, width), dtype), ((batch, units), dtype)]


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
    outputs = []
    for i, x in enumerate(in_order(gated, reverse)):
        wide, cells, _ = recurrence(reshape(x, (1, *x._shape)), hidden, cell, weight, bias, None, LSTM, False)
        new = matmul(reshape(wide, cell._shape), projection, None, False, False, 1.0, 0.0)
        new_cell = reshape(cells, cell._shape)
        hidden = new if masks is None else where(masks[i], new, hidden)
        cell = new_cell if masks is None else where(masks[i], new_cell, cell)
        outputs.append(hidden)
    return [stacked(outputs, reverse), cell]


# One op, so that a saved program takes any number of steps.
projected_recurrence = general(
    _OP,
    "gated, hidden, cell, weight, bias?, projection, valid?",
    "reverse",
    FLOATS,
    infer=_infer,
    composite=_steps,
    outputs="hiddens, last_cell",
)
