"""Gradients of the norms and distances."""

import math

from dygrad.eager.rule import joint_rule, rule
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import norm as ops
from dygrad.kernels.ops._axes import Shape, restore_axes, widen
from dygrad.kernels.ops._matrices import transposed
from dygrad.kernels.ops.distances import distances
from dygrad.kernels.ops.distances_grad import distances_grad
from dygrad.kernels.ops.logic import where


def _euclidean_norm(g: Tensor, x: Tensor, out: Tensor, axes: Shape) -> Tensor:
    """Dividing by infinity in place of 0 gives the zero subgradient."""
    length = restore_axes(where(out == 0, math.inf, widen(out)), x._shape, axes)
    return x / length * restore_axes(g, x._shape, axes)


def _distances(
    g: Tensor, needs: tuple[bool, bool], x: Tensor, y: Tensor, out: Tensor, p: float, by_products: bool
) -> tuple[Tensor | None, Tensor | None]:
    """A subnormal distance counts as 0, since its reciprocal overflows."""
    if p == 2:
        g = g / where(out < (2.0**-126 if out.dtype is float32 else 2.0**-1022), math.inf, out)
    return (
        distances_grad(g, x, y, p, by_products) if needs[0] else None,
        distances_grad(transposed(g), y, x, p, by_products) if needs[1] else None,
    )


joint_rule(distances, _distances)
rule(ops.euclidean_norm, x=_euclidean_norm)
