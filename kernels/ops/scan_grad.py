"""Training only. The scans in the gradients of scans and of prod. Their composites give the higher orders."""

from functools import partial

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec, along, flip, infer_along, reduced_shape
from dygrad.kernels.ops._gradients import check_gradient
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.scan import cumprod, cumsum

# Running sums from the end of each line.
cumsum_grad = general(
    "cumsum_grad",
    "g",
    "axis: Axis",
    FLOATS,
    infer=partial(infer_along, "cumsum_grad"),
    composite=lambda g, axis: flip(cumsum(flip(g, axis), axis), axis),
    linear=True,
    training=True,
)


def earlier_factors(x: Tensor, axis: int) -> Tensor:
    """Running products that leave out each element's own factor."""
    if x._numel == 0 or x.ndim == 0:
        return full(x._shape, 1, x.dtype, x._device)
    ones = full(reduced_shape(x._shape, (axis % x.ndim,), True), 1, x.dtype, x._device)
    return concat(ones, along(cumprod(x, axis), axis, 0, -1), axis)


# The product of each line without each of its elements. Nothing divides, so zeros are safe.
other_factors = general(
    "other_factors",
    "x",
    "axis: Axis",
    FLOATS,
    infer=partial(infer_along, "other_factors"),
    composite=lambda x, axis: earlier_factors(x, axis) * flip(earlier_factors(flip(x, axis), axis), axis),
    training=True,
)


def _infer_tails(g: Tensor, factors: Tensor, axis: int) -> Spec:
    check_gradient("weighted_tails", g, factors._shape, factors.dtype)
    return infer_along("weighted_tails", g, axis)


def _tails(tail: Tensor, factors: Tensor, axis: int) -> Tensor:
    """Each round doubles how far the recurrence is unrolled. spans[i] is factors[i + 1] ... [i + reach]."""
    if tail.ndim == 0:
        return tail
    spans, reach = along(factors, axis, 1), 1
    while reach < tail._shape[axis]:
        head = along(tail, axis, 0, -reach) + spans * along(tail, axis, reach)
        tail = concat(head, along(tail, axis, -reach), axis)
        spans = along(spans, axis, 0, -reach) * along(spans, axis, reach)
        reach *= 2
    return tail


# out[i] = g[i] + factors[i + 1] * out[i + 1].
weighted_tails = general(
    "weighted_tails", "g, factors", "axis: Axis", FLOATS, infer=_infer_tails, composite=_tails, training=True
)
