"""Gradients of batch normalization."""

from dygrad.eager.rule import joint_rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import batch_norm as ops
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.batch_norm_grad import batch_norm_grad
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.math import rsqrt

Gradients = tuple[Tensor | None, ...]


def _by_batch(
    g: Gradients,
    x: Tensor,
    weight: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    axis: int,
    epsilon: float,
    out: Tensor | None = None,
) -> Gradients:
    g_out, g_mean, g_variance = g
    x_grad = weight_grad = bias_grad = passed = None
    if g_out is not None:
        x_grad, weight_grad, bias_grad, passed = batch_norm_grad(
            g_out, x, mean, variance, weight, out, axis, epsilon, False
        )
    # The statistics have gradients of their own in higher orders, and across ranks.
    if x._numel and (g_mean is not None or g_variance is not None):
        # Their share is affine in x for each channel, so a batch norm with a variance of 1 computes it.
        share, ones = x._shape[axis] / x._numel, full(mean._shape, 1, mean.dtype, mean._device)
        slope = ones * 0 if g_variance is None else g_variance * (2 * share)
        shift = None if g_mean is None else g_mean * share
        x_grad = ops.fixed_batch_norm(x, mean, ones, slope, shift, x_grad, axis, 0.0)
    return x_grad, weight_grad, bias_grad, g_out if out is None else passed


def _by_given(
    g: Tensor,
    needs: tuple[bool, ...],
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    axis: int,
    epsilon: float,
    out: Tensor | None = None,
) -> Gradients:
    x_grad, weight_grad, bias_grad, passed = batch_norm_grad(
        g, x, mean, variance, weight, out, axis, epsilon, True
    )
    mean_grad = variance_grad = None
    if needs[1] or needs[2]:
        factor = rsqrt(widen(variance) + epsilon)
        scale = factor if weight is None else factor * weight
        mean_grad, variance_grad = -scale * bias_grad, -0.5 * scale * factor * weight_grad
    return x_grad, mean_grad, variance_grad, weight_grad, bias_grad, g if out is None else passed


# A parameter with a default is not saved.
joint_rule(ops.batch_norm, _by_batch)
joint_rule(ops.fixed_batch_norm, _by_given)
joint_rule(
    ops.batch_norm_relu,
    lambda g, x, weight, mean, variance, axis, epsilon, out: _by_batch(
        g, x, weight, mean, variance, axis, epsilon, out
    ),
)
joint_rule(
    ops.fixed_batch_norm_relu,
    lambda g, needs, x, mean, variance, weight, axis, epsilon, out: _by_given(
        g, needs, x, mean, variance, weight, axis, epsilon, out
    ),
)
