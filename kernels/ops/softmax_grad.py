"""Gradients of the softmax family. Their composites give the higher orders."""

import math
from functools import partial

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.layout import parse_axis
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec, reduced_shape
from dygrad.kernels.ops._gradients import check_gradient
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import exp
from dygrad.kernels.ops.reduction import sum
from dygrad.kernels.ops.softmax import softmax
from dygrad.kernels.ops.view import reshape


def _like_result(name: str, g: Tensor, out: Tensor, axis: int) -> Spec:
    shape, dtype = out._shape, out.dtype
    parse_axis(axis, len(shape), name)
    check_gradient(name, g, shape, dtype)
    return shape, dtype


def _like_input(g: Tensor, x: Tensor, axis: int) -> Spec:
    axes = (parse_axis(axis, x.ndim, "logsumexp_grad"),)
    check_gradient("logsumexp_grad", g, reduced_shape(x._shape, axes, g.ndim == x.ndim), x.dtype)
    return x._shape, x.dtype


def _unless_unused(value: Tensor, grad: Tensor, instead: float) -> Tensor:
    """A fully masked line is all NaN, and must still give zeros where its gradient is zero."""
    return where((value != value) & (grad == 0), instead, value)


def _softmax_grad(g: Tensor, out: Tensor, axis: int) -> Tensor:
    probability = _unless_unused(out, g, 0.0)
    return probability * (g - sum(g * probability, axis, True))


def _log_softmax_grad(g: Tensor, out: Tensor, axis: int) -> Tensor:
    total = sum(g, axis, True)
    return g - exp(_unless_unused(out, total, -math.inf)) * total


def _logsumexp_grad(g: Tensor, x: Tensor, axis: int) -> Tensor:
    g = reshape(g, reduced_shape(x._shape, (parse_axis(axis, x.ndim, "logsumexp_grad"),), True))
    masked = x == -math.inf
    return where(masked, 0.0, g * where(masked, 0.0, _unless_unused(softmax(x, axis), g, 0.0)))


softmax_grad = general(
    "softmax_grad",
    "g, out",
    "axis: Axis",
    FLOATS,
    infer=partial(_like_result, "softmax_grad"),
    composite=_softmax_grad,
    outputs="x_grad",
    training=True,
)
log_softmax_grad = general(
    "log_softmax_grad",
    "g, out",
    "axis: Axis",
    FLOATS,
    infer=partial(_like_result, "log_softmax_grad"),
    composite=_log_softmax_grad,
    outputs="x_grad",
    training=True,
)
logsumexp_grad = general(
    "logsumexp_grad",
    "g, x",
    "axis: Axis",
    FLOATS,
    infer=_like_input,
    composite=_logsumexp_grad,
    training=True,
)
