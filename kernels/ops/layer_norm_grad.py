"""The gradient of layer and RMS normalization. It finds each row's moments again, while the row is cached."""

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._gradients import check_gradient
from dygrad.kernels.ops._normalization import average, by_row, computed_in
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.layer_norm import check_rows, standardized
from dygrad.kernels.ops.reduction import sum
from dygrad.kernels.ops.view import reshape


def _infer(
    g: Tensor, x: Tensor, weight: Tensor | None, axis: int, epsilon: float, centers: bool, affine: bool
) -> list[Spec]:
    shape, dtype = x._shape, x.dtype
    row = check_rows("layer_norm_grad", x, weight, axis, epsilon)
    sums = row if affine else (0,), computed_in(dtype)
    check_gradient("layer_norm_grad", g, shape, dtype)
    return [(shape, dtype), sums, sums]


def _layer_norm_grad(
    g: Tensor, x: Tensor, weight: Tensor | None, axis: int, epsilon: float, centers: bool, affine: bool
) -> tuple[Tensor, Tensor, Tensor]:
    rows, factor = standardized(x, axis, epsilon, centers)
    g = by_row(g, axis)
    weighted = g if weight is None else g * weight
    rest = weighted - rows * average(weighted * rows, (1,))
    if centers:
        rest = rest - average(weighted, (1,))
    x_grad = reshape(rest * factor, x._shape)
    if affine:
        return x_grad, sum(g * rows, 0, False), sum(g, 0, False)
    nothing = full((0,), 0.0, g.dtype, g._device)
    return x_grad, nothing, nothing


# Unless `affine`, the gradients of weight and bias are empty.
layer_norm_grad = general(
    "layer_norm_grad",
    "g, x, weight?",
    "axis: Axis, epsilon, centers, affine",
    FLOATS,
    infer=_infer,
    composite=_layer_norm_grad,
    outputs="x_grad, weight_grad, bias_grad",
    training=True,
)
