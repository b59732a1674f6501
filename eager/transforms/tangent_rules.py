"""Tangents that are written by hand, for speed. All others are derived: see tangents.py."""

from collections.abc import Sequence
from typing import Any

from dygrad.eager.transforms.tangents import tangent_rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops.matmul import matmul


@tangent_rule(matmul)
def _matmul(
    op: Op, tangents: Sequence[Any], out: Tensor, x: Tensor, y: Tensor, addend: Any, *attrs: Any
) -> Any:
    (dx, dy, result), (*flips, alpha, beta) = tangents[:3], attrs
    if dx is None and dy is None:
        return result * beta if beta else None
    for left, right in (dx, y), (x, dy):
        if left is not None and right is not None:
            result, beta = matmul(left, right, result, *flips, alpha, 0.0 if result is None else beta), 1.0
    return result
