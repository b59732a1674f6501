"""Gradients of the scans."""

from dygrad.eager.rule import rule
from dygrad.eager.rules.along_axis import AlongAxis
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import along, widen
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.math_grad import logaddexp_grad
from dygrad.kernels.ops.scan import cumprod, cumsum, logcumsumexp, running_extreme
from dygrad.kernels.ops.scan_grad import cumsum_grad, earlier_factors, weighted_tails


def _cumprod(g: Tensor, x: Tensor, axis: int) -> Tensor:
    """Nothing divides by a factor."""
    x = widen(x)
    return earlier_factors(x, axis) * weighted_tails(widen(g), x, axis)


def _logcumsumexp(g: Tensor, x: Tensor, out: Tensor, axis: int) -> Tensor:
    """The chain rule through out[i] = logaddexp(out[i - 1], x[i])."""
    if x.ndim == 0:
        return g
    if out.dtype.itemsize == 2:
        g, x, out = widen(g), widen(x), logcumsumexp(widen(x), axis)
    before, own = along(out, axis, 0, -1), along(x, axis, 1)
    tails = weighted_tails(g, concat(along(x, axis, 0, 1), logaddexp_grad(1.0, before, own), axis), axis)
    return concat(along(tails, axis, 0, 1), logaddexp_grad(along(tails, axis, 1), own, before), axis)


rule(cumsum, x=lambda g, axis: cumsum_grad(g, axis))
rule(cumsum_grad, g=lambda gradient, axis: cumsum(gradient, axis))
rule(cumprod, x=_cumprod)
rule(logcumsumexp, x=_logcumsumexp)
rule(running_extreme, x=lambda g, x_shape, positions, axis: AlongAxis(g[0], x_shape, (positions, axis)))
