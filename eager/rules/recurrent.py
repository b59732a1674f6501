"""The gradient of a recurrent layer."""

from dygrad.eager.rule import joint_rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._normalization import by_row
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.recurrent import GRU, LSTM, recurrence, states_before
from dygrad.kernels.ops.recurrent_grad import recurrence_grad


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
    term_grad, weight_grad = recurrent_grad if kind == GRU else projected_grad, None
    if needs[3]:  # one product for all steps
        earlier = by_row(states_before(hidden, hiddens, reverse), 2)
        weight_grad = matmul(by_row(term_grad, 2), earlier, None, True, False, 1.0, 0.0)
    bias_grad = term_grad if needs[4] else None
    return projected_grad, hidden_grad, cell_grad if kind == LSTM else None, weight_grad, bias_grad, None


joint_rule(recurrence, _recurrence)
