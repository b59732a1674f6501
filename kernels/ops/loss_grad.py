"""Gradients of the fused losses. Their composites give the higher orders."""

from dygrad.kernels.core.dtype import FLOATS, DType, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import elementwise, general
from dygrad.kernels.ops._axes import Shape, reduced_shape
from dygrad.kernels.ops._labels import checked_labels
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.loss import MEAN, NONE, infer_cross_entropy, mean_divisor
from dygrad.kernels.ops.softmax_grad import check_seed, logsumexp_grad
from dygrad.kernels.ops.view import reshape


def _like_logits(
    g: Tensor, x: Tensor, label: Tensor, axis: int, ignore_index: int, reduction: int
) -> tuple[Shape, DType]:
    shape, dtype = infer_cross_entropy(x, label, axis, ignore_index, reduction)
    check_seed("cross_entropy_grad", g, shape, dtype)
    return x._shape, dtype


def _cross_entropy_grad(
    g: Tensor, x: Tensor, label: Tensor, axis: int, ignore_index: int, reduction: int
) -> Tensor:
    axis %= x.ndim
    classes, lines = x._shape[axis], reduced_shape(x._shape, (axis,), True)
    label, counted = checked_labels("cross_entropy", reshape(label, lines), classes, ignore_index)
    if reduction == NONE:
        g = reshape(g, lines)
    elif reduction == MEAN:
        g = g / mean_divisor(counted, g.dtype)
    seed = where(counted, g, 0.0)
    positions = reshape(arange(classes, int64, x._device), (classes,) + (1,) * (x.ndim - 1 - axis))
    return logsumexp_grad(seed, x, axis) - where(label == positions, seed, 0.0)


cross_entropy_grad = general(
    "cross_entropy_grad",
    "g, x, label",
    "axis: Axis, ignore_index, reduction",
    FLOATS,
    infer=_like_logits,
    composite=_cross_entropy_grad,
    training=True,
)

squared_error_grad = elementwise(
    "squared_error_grad", "g, x, y", FLOATS, body="2 * g * (x - y)", training=True
)
huber_grad = elementwise(
    "huber_grad",
    "g, x, y, delta",
    FLOATS,
    body="d = x - y; g * (delta if d > delta else -delta if d < -delta else d)",
    training=True,
)
binary_cross_entropy_grad = elementwise(
    "binary_cross_entropy_grad",
    "g, x, y",
    FLOATS,
    body="g * (x - y) / maximum(x * (1 - x), 1e-12)",
    training=True,
)
sigmoid_cross_entropy_grad = elementwise(
    "sigmoid_cross_entropy_grad", "g, x, y", FLOATS, body="g * (sigmoid(x) - y)", training=True
)
