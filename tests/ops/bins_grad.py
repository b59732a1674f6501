import numpy as np

from dygrad.kernels.ops.bins_grad import bin_sums_grad, bin_sums_weight_grad
from tests.ops.bins import each_tap, taps
from tests.ops.table import cases, error, normal, sample


def for_x(g, rows, row_weights, columns, column_weights, shape):
    out = np.zeros(shape)
    for at, pixel, down, across in each_tap(rows, columns):
        out[pixel] += row_weights[down] * column_weights[across] * g[at]
    return out


def for_weights(g, x, rows, row_weights, columns, column_weights):
    row_grad, column_grad = np.zeros(rows.shape), np.zeros(columns.shape)
    for at, pixel, down, across in each_tap(rows, columns):
        row_grad[down] += g[at] @ x[pixel] * column_weights[across]
        column_grad[across] += g[at] @ x[pixel] * row_weights[down]
    return row_grad, column_grad


cases(
    bin_sums_grad,
    reference=for_x,
    samples=[sample(normal(3, 2, 3, 2), *taps(), (12, 2)), sample(normal(1, 2, 3, 19), *taps(1), (12, 19))],
    errors=[error(ValueError, "g must be", normal(3, 2, 3, 2), *taps(), (12, 3))],
)
cases(
    bin_sums_weight_grad,
    reference=for_weights,
    samples=[
        sample(normal(3, 2, 3, 2), normal(12, 2), *taps()),
        sample(normal(1, 2, 3, 19), normal(12, 19), *taps(1)),
    ],
    errors=[error(ValueError, "g must be", normal(3, 2, 3, 2), normal(12, 3), *taps())],
)
