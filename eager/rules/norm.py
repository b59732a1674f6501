"""Gradients of the norms."""

import math

from dygrad.eager.rule import rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import norm as ops
from dygrad.kernels.ops._axes import Shape, restore_axes, widen
from dygrad.kernels.ops.logic import where


def _euclidean_norm(g: Tensor, x: Tensor, out: Tensor, axes: Shape) -> Tensor:
    """Dividing by infinity in place of 0 gives the zero subgradient."""
    length = restore_axes(where(out == 0, math.inf, widen(out)), x._shape, axes)
    return x / length * restore_axes(g, x._shape, axes)


rule(ops.euclidean_norm, x=_euclidean_norm)
