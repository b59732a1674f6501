"""Gradients of layer and RMS normalization."""

from dygrad.eager.rule import joint_rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.layer_norm import layer_norm, rms_norm, standardized
from dygrad.kernels.ops.layer_norm_grad import layer_norm_grad
from dygrad.kernels.ops.view import reshape


def _rms_norm(
    g: tuple[Tensor | None, Tensor | None],
    needs: tuple[bool, ...],
    x: Tensor,
    weight: Tensor | None,
    axis: int,
    epsilon: float,
) -> tuple[Tensor | None, Tensor | None]:
    g_out, g_factor = g
    x_grad = weight_grad = None
    if g_out is not None:
        x_grad, weight_grad, _ = layer_norm_grad(g_out, x, weight, axis, epsilon, False, needs[1])
    if g_factor is not None:
        rows, factor = standardized(widen(x), axis, epsilon, False)
        slope = reshape(g_factor, factor._shape) * (factor * factor) / -max(rows._shape[1], 1)
        through_factor = reshape(rows * slope, x._shape)
        x_grad = through_factor if x_grad is None else x_grad + through_factor
    return x_grad, weight_grad


joint_rule(
    layer_norm,
    lambda g, needs, x, weight, axis, epsilon: layer_norm_grad(
        g, x, weight, axis, epsilon, True, needs[1] or needs[2]
    ),
)
joint_rule(rms_norm, _rms_norm)
