"""The gradient of a convolution's weight."""

import math

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops._windows import gather_windows
from dygrad.kernels.ops.convolution import SETTINGS, convolved_shape, same_dtype
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import reshape, transpose


def _infer(x: Tensor, g: Tensor, shape: Shape, *settings: object) -> Spec:
    expected = convolved_shape("conv_weight_grad", x._shape, shape, *settings)
    if g._shape != expected:
        raise InvalidArgumentError(f"conv_weight_grad: g must be {list(expected)}, but it is {g.shape}.")
    return shape, same_dtype("conv_weight_grad", x, g, "g")


def _weight_grad(
    x: Tensor, g: Tensor, shape: Shape, stride: Shape, padding: Shape, dilation: Shape, groups: int
) -> Tensor:
    counts = g._shape[2:]
    rank, terms = len(counts), g._shape[0] * math.prod(counts)
    taps = gather_windows(x, counts, shape[2:], stride, padding, dilation)
    # The batch joins the windows, so that one product sums over both.
    columns = transpose(taps, (*range(1, 2 + rank), 0, *range(2 + rank, 2 + 2 * rank)))
    columns = reshape(columns, (groups, math.prod(shape[1:]), terms))
    rows = reshape(transpose(g, (1, 0, *range(2, 2 + rank))), (groups, shape[0] // groups, terms))
    return reshape(matmul(rows, columns, None, False, True, 1.0, 0.0), shape)


# `shape` is the weight's.
conv_weight_grad = general(
    "conv_weight_grad",
    "x, g",
    f"shape: Shape, {SETTINGS}",
    FLOATS,
    infer=_infer,
    composite=_weight_grad,
    training=True,
)
