"""The gradient of the sums over bins. Higher orders come from the composites of the gradient ops."""

from dygrad.eager.rule import joint_rule, no_rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.bins import bin_argmax, bin_sums
from dygrad.kernels.ops.bins_grad import bin_sums_grad, bin_sums_weight_grad


def _bin_sums(
    g: Tensor,
    needs: tuple[bool, ...],
    x: Tensor,
    rows: Tensor,
    row_weights: Tensor,
    columns: Tensor,
    column_weights: Tensor,
) -> tuple[Tensor | None, ...]:
    taps = rows, row_weights, columns, column_weights
    down, across = bin_sums_weight_grad(g, x, *taps) if needs[2] or needs[4] else (None, None)
    return bin_sums_grad(g, *taps, x._shape) if needs[0] else None, None, down, None, across


joint_rule(bin_sums, _bin_sums)
no_rule(bin_argmax, "its result is positions")
