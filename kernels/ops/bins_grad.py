"""Gradients of the sums over bins. `shape` is that of x."""

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops._gradients import check_gradient
from dygrad.kernels.ops.bins import TAPS, crossed, sums_shape, tap_pixels, tap_values, tap_weights
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.index import index_add
from dygrad.kernels.ops.view import transpose


def _infer(g: Tensor, rows: Tensor, down: Tensor, columns: Tensor, across: Tensor, shape: Shape) -> Spec:
    op = "bin_sums_grad"
    check_gradient(op, g, sums_shape(op, shape, g, rows, down, columns, across), g.dtype)
    return shape, g.dtype


def _for_x(g: Tensor, rows: Tensor, down: Tensor, columns: Tensor, across: Tensor, shape: Shape) -> Tensor:
    zeros = full((shape[0] + 1, shape[1]), 0, g.dtype, g._device)  # The last row takes the absent taps.
    shares = g[:, :, :, None, None] * tap_weights(down, across)
    return index_add(zeros, tap_pixels(rows, columns), shares, 0)[:-1]


def _infer_weights(g: Tensor, x: Tensor, *taps: Tensor) -> list[Spec]:
    op = "bin_sums_weight_grad"
    check_gradient(op, g, sums_shape(op, x._shape, x, *taps), x.dtype)
    return [(weights._shape, x.dtype) for weights in taps[1::2]]


def _for_weights(g: Tensor, x: Tensor, *taps: Tensor) -> tuple[Tensor, ...]:
    dots = reduction.sum(g[:, :, :, None, None] * tap_values(x, tap_pixels(*taps[::2]), 0), 5, False)
    down, across = crossed(*taps[1::2])
    sums = reduction.sum(dots * across, (2, 4), False), reduction.sum(dots * down, (1, 3), False)
    return tuple([transpose(part, (1, 2, 0)) for part in sums])


bin_sums_grad = general(
    "bin_sums_grad", f"g, {TAPS}", "shape: Shape", FLOATS, infer=_infer, composite=_for_x, training=True
)
bin_sums_weight_grad = general(
    "bin_sums_weight_grad",
    f"g, x, {TAPS}",
    "",
    FLOATS,
    infer=_infer_weights,
    composite=_for_weights,
    outputs="row_grad, column_grad",
    training=True,
)
