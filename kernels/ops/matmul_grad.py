"""The gradients of a linear layer's weight and bias together, for devices that compute both in one pass."""

import math

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._gradients import check_gradient
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.reduction import sum
from dygrad.kernels.ops.view import reshape


def _infer(x: Tensor, g: Tensor, transposed: bool) -> list[Spec]:
    if not (x.ndim and g.ndim):
        raise InvalidArgumentError(
            f"linear_grad: x and g need an axis, but they are {x.shape} and {g.shape}."
        )
    sizes = x._shape[-1], g._shape[-1]
    check_gradient("linear_grad", g, x._shape[:-1] + sizes[1:], x.dtype)
    return [(sizes[::-1] if transposed else sizes, x.dtype), (sizes[1:], x.dtype)]


def _linear_grad(x: Tensor, g: Tensor, transposed: bool) -> tuple[Tensor, Tensor]:
    x, g = (reshape(each, (math.prod(each._shape[:-1]), each._shape[-1])) for each in (x, g))
    left, right = (g, x) if transposed else (x, g)
    return matmul(left, right, None, True, False, 1.0, 0.0), sum(g, 0, False)


# The weight is [inputs, outputs], or `transposed`.
linear_grad = general(
    "linear_grad",
    "x, g",
    "transposed",
    FLOATS,
    infer=_infer,
    composite=_linear_grad,
    outputs="weight_grad, bias_grad",
    training=True,
)
