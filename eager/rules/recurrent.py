"""The gradient of a recurrent layer."""

from dygrad.eager.rule import joint_rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops._normalization import by_row
from dygrad.kernels.ops.activation import tanh
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.recurrent import GRU, LSTM, recurrence, states_before
from dygrad.kernels.ops.recurrent_grad import recurrence_grad
from dygrad.kernels.ops.recurrent_projected import projected_lstm
from dygrad.kernels.ops.recurrent_projected_grad import projected_lstm_grad


def _over_all_steps(left: Tensor, right: Tensor) -> Tensor:
    """The sum of left[t].T @ right[t], as one product."""
    return matmul(by_row(left, 2), by_row(right, 2), None, True, False, 1.0, 0.0)


def _recurrence(
    g: tuple[Tensor | None, ...],
    needs: tuple[bool, ...],
    hiddens: Tensor,
    cells: Tensor,
    gates: Tensor,
    hidden: Tensor,
    cell: Tensor | None,
    weight: Tensor,
    valid: Tensor | None,
    kind: int,
    reverse: bool,
) -> tuple[Tensor | None, ...]:
    projected_grad, recurrent_grad, hidden_grad, cell_grad = recurrence_grad(
        hiddens, cells, gates, *g, hidden, cell, weight, valid, kind, reverse
    )
    term_grad = recurrent_grad if kind == GRU else projected_grad
    weight_grad = _over_all_steps(term_grad, states_before(hidden, hiddens, reverse)) if needs[3] else None
    bias_grad = term_grad if needs[4] else None
    return projected_grad, hidden_grad, cell_grad if kind == LSTM else None, weight_grad, bias_grad, None


def _projected_lstm(
    g: tuple[Tensor | None, ...],
    needs: tuple[bool, ...],
    hiddens: Tensor,
    cells: Tensor,
    gates: Tensor,
    hidden: Tensor,
    cell: Tensor,
    weight: Tensor,
    projection: Tensor,
    valid: Tensor | None,
    reverse: bool,
) -> tuple[Tensor | None, ...]:
    gated_grad, hiddens_grad, *states_grad = projected_lstm_grad(
        hiddens, cells, gates, *g, hidden, cell, weight, projection, valid, reverse
    )
    weight_grad = _over_all_steps(gated_grad, states_before(hidden, hiddens, reverse)) if needs[3] else None
    projection_grad = None
    if needs[5]:  # The output gate is zero at padding.
        projection_grad = _over_all_steps(along(gates, 2, 3 * cells._shape[2]) * tanh(cells), hiddens_grad)
    return gated_grad, *states_grad, weight_grad, gated_grad if needs[4] else None, projection_grad, None


joint_rule(recurrence, _recurrence)
joint_rule(projected_lstm, _projected_lstm)
