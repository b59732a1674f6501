"""Losses that are worth one kernel."""

import math

from dygrad.kernels.core.dtype import FLOATS, DType, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_axis, parse_int
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import binary, elementwise, general
from dygrad.kernels.dispatch.precision import FLOAT32, FLOAT32_AT_O1
from dygrad.kernels.ops._axes import Spec, reduced_shape
from dygrad.kernels.ops._labels import check_label_shape, checked_labels, pick
from dygrad.kernels.ops._normalization import check_operand, computed_in
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.reduction import sum
from dygrad.kernels.ops.softmax import log_softmax

# How cross_entropy reduces its losses. kernels/cpu/norm/lines.h has the same numbers.
NONE, MEAN, SUM = range(3)


def infer_cross_entropy(x: Tensor, label: Tensor, axis: int, ignore_index: int, reduction: int) -> Spec:
    shape, label_shape = x._shape, label._shape
    if axis != -1 or not shape or shape[:-1] != label_shape:
        check_label_shape("cross_entropy", shape, label_shape, parse_axis(axis, len(shape), "cross_entropy"))
    if label.dtype is not int64 and label.dtype is not int32:
        raise InvalidTypeError(f"cross_entropy: label must be int32 or int64, but it is {label.dtype.name}.")
    parse_int(ignore_index, "cross_entropy", "ignore_index")
    if reduction not in (NONE, MEAN, SUM):
        raise InvalidArgumentError(f"cross_entropy: reduction must be 0, 1 or 2, but it is {reduction!r}.")
    return () if reduction else label_shape, x.dtype


def mean_divisor(weights: Tensor, dtype: DType) -> Tensor:
    """The total weight of the labels. A batch whose labels are all ignored has a loss of zero."""
    total = cast(sum(weights, None, False), dtype)
    return where(total == 0, 1.0, total) if weights._numel else total


def _cross_entropy(x: Tensor, label: Tensor, axis: int, ignore_index: int, reduction: int) -> Tensor:
    axis %= x.ndim
    label, counted = checked_labels("cross_entropy", label, x._shape[axis], ignore_index)
    losses = where(counted, 0.0 - pick(log_softmax(x, axis), label, axis), 0.0)
    if reduction == NONE:
        return losses
    total = sum(losses, None, False)
    return total / mean_divisor(counted, x.dtype) if reduction == MEAN else total


cross_entropy = general(
    "cross_entropy",
    "x, label",
    "axis: Axis, ignore_index, reduction",
    FLOATS,
    infer=infer_cross_entropy,
    composite=_cross_entropy,
    precision=FLOAT32_AT_O1,
    data="x",
)


def infer_soft_cross_entropy(x: Tensor, label: Tensor, axis: int) -> Spec:
    op = "soft_cross_entropy"
    check_operand(op, "label", label, x._shape, x.dtype)
    return reduced_shape(x._shape, (parse_axis(axis, x.ndim, op),), True), computed_in(x.dtype)


def log_probabilities(x: Tensor, label: Tensor, axis: int) -> Tensor:
    """An impossible class that the label also rules out gets 0, so that it does not add 0 * -inf."""
    logarithms = log_softmax(x, axis)
    return where((label == 0) & (logarithms == -math.inf), 0.0, logarithms)


# The label is a distribution. The losses keep the axis, and are float32 for a half type.
soft_cross_entropy = general(
    "soft_cross_entropy",
    "x, label",
    "axis: Axis",
    FLOATS,
    infer=infer_soft_cross_entropy,
    composite=lambda x, label, axis: 0.0 - sum(label * log_probabilities(x, label, axis), axis, True),
    precision=FLOAT32_AT_O1,
)

squared_error = binary("squared_error", FLOATS, body="d = x - y; d * d", precision=FLOAT32_AT_O1)
huber = elementwise(
    "huber",
    "x, y, delta",
    FLOATS,
    body="d = abs(x - y); 0.5 * d * d if d <= delta else delta * (d - 0.5 * delta)",
    precision=FLOAT32_AT_O1,
)

# x is a probability and y its target. Each logarithm stops at -100, so that the loss stays finite.
binary_cross_entropy = binary(
    "binary_cross_entropy",
    FLOATS,
    body="(y - 1) * maximum(log1p(-x), -100) - y * maximum(log(x), -100)",
    precision=FLOAT32,
)

# x is a logit. A target that agrees with its sign adds exactly nothing, even to an infinite logit.
sigmoid_cross_entropy = binary(
    "sigmoid_cross_entropy",
    FLOATS,
    body="log1p(exp(-abs(x))) + ((0 if y == 1 else (1 - y) * x) if x > 0 else (0 if y == 0 else -y * x))",
    precision=FLOAT32_AT_O1,
)
