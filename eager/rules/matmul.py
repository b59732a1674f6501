from dygrad.eager.rule import rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.copy import zeros_like
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import reshape


def _for_x(g: Tensor, y: Tensor, transpose_x: bool, transpose_y: bool, alpha: float) -> Tensor:
    if transpose_x:
        return matmul(y, g, None, transpose_y, True, alpha, 0.0)
    return matmul(g, y, None, False, not transpose_y, alpha, 0.0)


def _for_y(
    g: Tensor, x: Tensor, y_shape: Shape, transpose_x: bool, transpose_y: bool, alpha: float
) -> Tensor:
    if x.ndim > 2 and len(y_shape) == 2 and not transpose_x and x._numel and g._numel:
        # A shared weight: one long product, in place of a product per batch and their sum.
        x, g = reshape(x, (-1, x._shape[-1])), reshape(g, (-1, g._shape[-1]))
    if transpose_y:
        return matmul(g, x, None, True, transpose_x, alpha, 0.0)
    return matmul(x, g, None, not transpose_x, False, alpha, 0.0)


def _for_addend(g: Tensor, beta: float) -> Tensor:
    return g if beta == 1 else zeros_like(g) if beta == 0 else g * beta


rule(matmul, x=_for_x, y=_for_y, addend=_for_addend)
