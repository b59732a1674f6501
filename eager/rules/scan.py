"""Gradients of the running sums and products."""

from dygrad.eager.rule import rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import along, flip, reduced_shape, widen
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.scan import cumprod, cumsum


def shift_products(products: Tensor, axis: int) -> Tensor:
    """Running products that leave out each element's own factor."""
    if products._numel == 0:
        return products
    shape = reduced_shape(products._shape, (axis % products.ndim,), True)
    return concat(full(shape, 1, products.dtype, products._device), along(products, axis, 0, -1), axis)


def _cumprod(g: Tensor, x: Tensor, axis: int) -> Tensor:
    """The product before i, times tail[i] = g[i] + x[i + 1] * tail[i + 1]. Nothing divides by a factor."""
    if x.ndim == 0:
        return g
    tail, x = widen(g), widen(x)
    # Each round doubles how far the recurrence has been unrolled. factors[i] is x[i + 1] ... x[i + reach].
    factors, reach = along(x, axis, 1), 1
    while reach < x._shape[axis]:
        head = along(tail, axis, 0, -reach) + factors * along(tail, axis, reach)
        tail = concat(head, along(tail, axis, -reach), axis)
        factors = along(factors, axis, 0, -reach) * along(factors, axis, reach)
        reach *= 2
    return shift_products(cumprod(x, axis), axis) * tail


rule(cumsum, x=lambda g, axis: flip(cumsum(flip(g, axis), axis), axis))
rule(cumprod, x=_cumprod)
