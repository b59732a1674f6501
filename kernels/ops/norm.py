"""Vector norms whose powers neither overflow nor underflow."""

import math

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import reduction
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops import reduction as reductions
from dygrad.kernels.ops._axes import Shape, reduced_shape, widen
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape


def power_norm(x: Tensor, p: float, axes: Shape, keepdim: bool) -> Tensor:
    """`sum(|x|^p)^(1/p)` for a finite `p` other than 0, with a zero subgradient where that is zero."""
    shape = reduced_shape(x._shape, axes, keepdim)
    if x._numel == 0:
        return reductions.sum(x, axes, keepdim)
    size = abs(widen(x))
    # Dividing by the element of the largest power keeps every power at most 1. It cancels, so it is constant.
    extreme = (reductions.max if p > 0 else reductions.min)(size.detach(), axes, True)
    vanishes = extreme == 0
    scale = where((extreme > 0) & (extreme < math.inf), extreme, 1.0)
    ratios = size / scale
    if p < 1:  # such a power has no finite slope at 0
        is_zero = ratios == 0
        powers = where(is_zero, 0.0, where(is_zero, 1.0, ratios) ** p)
    else:
        powers = ratios**p
    total = where(vanishes, 1.0, reductions.sum(powers, axes, True))
    result = reshape(where(vanishes, 0.0, total ** (1 / p) * scale), shape)
    return result if result.dtype is x.dtype else cast(result, x.dtype)


euclidean_norm = reduction(
    "euclidean_norm",
    FLOATS,
    composite=lambda x, axes, keepdim: power_norm(x, 2.0, axes, keepdim),
    precision=FLOAT32_AT_O1,
)
