"""Gradients of the reductions."""

from dygrad.eager.rule import no_rule, rule
from dygrad.eager.rules.scan import shift_products
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction as ops
from dygrad.kernels.ops._axes import Shape, flip, reduced_count, restore_axes, widen
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.scan import cumprod
from dygrad.kernels.ops.view import broadcast


def _sum(g: Tensor, x_shape: Shape, axes: Shape) -> Tensor:
    return broadcast(restore_axes(g, x_shape, axes), x_shape)


def _mean(g: Tensor, x_shape: Shape, axes: Shape) -> Tensor:
    return broadcast(restore_axes(g / reduced_count(x_shape, axes), x_shape, axes), x_shape)


def _prod(g: Tensor, x: Tensor, axes: Shape) -> Tensor:
    """The factors before each one, times those after it. Nothing divides, so zeros are safe."""
    result, x = widen(restore_axes(g, x._shape, axes)), widen(x)
    for axis in axes:
        before = shift_products(cumprod(x, axis), axis)
        after = flip(shift_products(cumprod(flip(x, axis), axis), axis), axis)
        result = result * (before * after)
        if axis != axes[-1]:
            x = ops.prod(x, axis, True)
    return result


def _extreme(g: Tensor, x: Tensor, out: Tensor, axes: Shape) -> Tensor:
    """Ties share the gradient evenly. Where there are NaNs, they are the extreme."""
    chosen = (x == restore_axes(out, x._shape, axes)) | (x != x)
    return where(chosen, widen(restore_axes(g, x._shape, axes)) / ops.sum(chosen, axes, True), 0.0)


rule(ops.sum, x=_sum)
rule(ops.mean, x=_mean)
rule(ops.prod, x=_prod)
rule(ops.max, x=_extreme)
rule(ops.min, x=_extreme)
no_rule(ops.argmax, "positions are integers")
no_rule(ops.argmin, "positions are integers")
