"""Gradients of the reductions."""

from dygrad.eager.rule import no_rule, rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction as ops
from dygrad.kernels.ops._axes import Shape, reduced_count, restore_axes, widen
from dygrad.kernels.ops.complex import complex_sum
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.scan_grad import other_factors
from dygrad.kernels.ops.view import broadcast


def _sum(g: Tensor, x_shape: Shape, axes: Shape) -> Tensor:
    return broadcast(restore_axes(g, x_shape, axes), x_shape)


def _mean(g: Tensor, x_shape: Shape, axes: Shape) -> Tensor:
    return broadcast(restore_axes(g / reduced_count(x_shape, axes), x_shape, axes), x_shape)


def _prod(g: Tensor, x: Tensor, axes: Shape) -> Tensor:
    result, x = widen(restore_axes(g, x._shape, axes)), widen(x)
    for axis in axes:
        result = result * other_factors(x, axis)
        if axis != axes[-1]:
            x = ops.prod(x, axis, True)
    return result


def _extreme(g: Tensor, x: Tensor, out: Tensor, axes: Shape) -> Tensor:
    """Ties share the gradient evenly. Where there are NaNs, they are the extreme."""
    chosen = (x == restore_axes(out, x._shape, axes)) | (x != x)
    return where(chosen, widen(restore_axes(g, x._shape, axes)) / ops.sum(chosen, axes, True), 0.0)


rule(ops.sum, x=_sum)
rule(complex_sum, x=_sum, complex=True)
rule(ops.mean, x=_mean)
rule(ops.prod, x=_prod)
rule(ops.max, x=_extreme)
rule(ops.min, x=_extreme)
no_rule(ops.argmax, "positions are integers")
no_rule(ops.argmin, "positions are integers")
