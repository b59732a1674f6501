"""Training only. Gradients of the fused losses. Their composites give the higher orders."""

from dygrad.kernels.core.dtype import FLOATS, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec, reduced_shape
from dygrad.kernels.ops._gradients import check_gradient, gradient
from dygrad.kernels.ops._labels import checked_labels
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.loss import MEAN, NONE, infer_cross_entropy, infer_soft_cross_entropy, mean_divisor
from dygrad.kernels.ops.softmax import log_softmax
from dygrad.kernels.ops.softmax_grad import log_softmax_grad, logsumexp_grad
from dygrad.kernels.ops.view import reshape


def _like_logits(g: Tensor, x: Tensor, label: Tensor, axis: int, ignore_index: int, reduction: int) -> Spec:
    shape, dtype = infer_cross_entropy(x, label, axis, ignore_index, reduction)
    check_gradient("cross_entropy_grad", g, shape, dtype)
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
    grad = where(counted, g, 0.0)
    positions = reshape(arange(classes, int64, x._device), (classes,) + (1,) * (x.ndim - 1 - axis))
    return logsumexp_grad(grad, x, axis) - where(label == positions, grad, 0.0)


cross_entropy_grad = general(
    "cross_entropy_grad",
    "g, x, label",
    "axis: Axis, ignore_index, reduction",
    FLOATS,
    infer=_like_logits,
    composite=_cross_entropy_grad,
    training=True,
)


def _like_soft_logits(x: Tensor, label: Tensor, g: Tensor, axis: int) -> Spec:
    check_gradient("soft_cross_entropy_grad", g, *infer_soft_cross_entropy(x, label, axis))
    return x._shape, x.dtype


# x comes first, because its dtype chooses the kernel.
soft_cross_entropy_grad = general(
    "soft_cross_entropy_grad",
    "x, label, g",
    "axis: Axis",
    FLOATS,
    infer=_like_soft_logits,
    composite=lambda x, label, g, axis: log_softmax_grad(-g * label, log_softmax(x, axis), axis),
    training=True,
)

squared_error_grad = gradient("squared_error_grad", "g, x, y", body="2 * g * (x - y)")
huber_grad = gradient(
    "huber_grad",
    "g, x, y, delta",
    body="d = x - y; g * (delta if d > delta else -delta if d < -delta else d)",
)
binary_cross_entropy_grad = gradient(
    "binary_cross_entropy_grad", "g, x, y", body="g * (x - y) / maximum(x * (1 - x), 1e-12)"
)
sigmoid_cross_entropy_grad = gradient("sigmoid_cross_entropy_grad", "g, x, y", body="g * (sigmoid(x) - y)")
