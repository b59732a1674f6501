"""The gradient of batch normalization."""

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._gradients import check_gradient
from dygrad.kernels.ops._normalization import by_channel, check_operand
from dygrad.kernels.ops.activation_grad import relu_grad
from dygrad.kernels.ops.batch_norm import check_channels
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.math import rsqrt
from dygrad.kernels.ops.reduction import sum
from dygrad.kernels.ops.view import reshape


def _infer(
    g: Tensor,
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    rectified: Tensor | None,
    axis: int,
    epsilon: float,
    fixed: bool,
) -> list[Spec]:
    shape, dtype = x._shape, x.dtype
    sums = check_channels("batch_norm_grad", x, axis, epsilon, mean=mean, variance=variance, weight=weight)
    check_gradient("batch_norm_grad", g, shape, dtype)
    check_operand("batch_norm_grad", "rectified", rectified, shape, dtype)
    return [(shape, dtype), sums, sums, ((0,) if rectified is None else shape, dtype)]


def _batch_norm_grad(
    g: Tensor,
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    rectified: Tensor | None,
    axis: int,
    epsilon: float,
    fixed: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    passed = g if rectified is None else relu_grad(g, rectified)
    grad, column = by_channel(passed, axis), (x._shape[axis], 1)
    factor = reshape(rsqrt(variance + epsilon), column)
    standard = (by_channel(x, axis) - reshape(mean, column)) * factor
    weight_grad, bias_grad = sum(grad * standard, (0, 2), False), sum(grad, (0, 2), False)
    if not fixed:
        count = max(grad._shape[0] * grad._shape[2], 1)
        grad = grad - reshape(bias_grad / count, column) - standard * reshape(weight_grad / count, column)
    x_grad = grad * (factor if weight is None else factor * reshape(weight, column))
    if rectified is None:
        passed = full((0,), 0.0, g.dtype, g._device)
    return reshape(x_grad, x._shape), weight_grad, bias_grad, passed


# `rectified` is the result, if a ReLU made it. `passed` is then the part of g that the ReLU lets through, and
# is otherwise empty. Unless the statistics are `fixed`, x_grad includes what reaches x through them.
batch_norm_grad = general(
    "batch_norm_grad",
    "g, x, mean, variance, weight?, rectified?",
    "axis: Axis, epsilon, fixed",
    FLOATS,
    infer=_infer,
    composite=_batch_norm_grad,
    outputs="x_grad, weight_grad, bias_grad, passed",
    training=True,
)
