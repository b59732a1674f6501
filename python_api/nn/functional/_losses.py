"""What the loss functions share: argument checks, reductions, and cross-entropy beyond the fused op."""

import math

from dygrad._binding.numbers import choice, real
from dygrad._binding.operands import in_dtype, number
from dygrad.kernels.core.dtype import DType, bool_, default_dtype, float32, float64, int32, int64, promote
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops._axes import reduced_shape, widen
from dygrad.kernels.ops._labels import check_label_shape, checked_labels, pick
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.checks import any_of, checked, reads_are_slow
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.loss import mean_divisor, soft_cross_entropy
from dygrad.kernels.ops.math import log
from dygrad.kernels.ops.reduction import mean, sum
from dygrad.kernels.ops.view import reshape

REDUCTIONS = ("none", "mean", "sum")  # In the order of the cross_entropy op's codes.


def check_reduction(op: str, reduction: str, allowed: tuple[str, ...] = REDUCTIONS) -> str:
    return choice(reduction, op, "reduction", *allowed)


def check_number(op: str, arg: str, value: float, low: float = -math.inf, high: float = math.inf) -> float:
    """As `real`, but it refuses a tensor, which would get no gradient."""
    return real(number(value, op, arg), op, arg, low, high)


def operands(
    op: str, x: Tensor, y: Tensor, same_shape: bool = False, names: tuple[str, str] = ("input", "label")
) -> tuple[Tensor, Tensor, DType]:
    """Both tensors in the dtype that the loss is computed in, and the dtype of the result."""
    dtype = require_tensor(x, op, names[0]).dtype
    if x._shape != require_tensor(y, op, names[1])._shape:
        if same_shape:
            raise InvalidArgumentError(
                f"{op}: {names[0]} and {names[1]} must have the same shape, "
                f"but they are {x.shape} and {y.shape}."
            )
        broadcast_shapes(op, x._shape, y._shape)
    if y.dtype is dtype and (dtype is float32 or dtype is float64):
        return x, y, dtype
    dtype = promote(dtype, y.dtype)
    if dtype.is_complex:
        raise InvalidTypeError(f"{op}: {names[0]} and {names[1]} must be real, but one is complex.")
    if not dtype.is_floating_point:
        dtype = default_dtype()
    wide = float64 if dtype is float64 else float32
    return in_dtype(x, wide), in_dtype(y, wide), dtype


def weighted(op: str, losses: Tensor, weight: Tensor | None, arg: str = "weight") -> Tensor:
    """The losses times an optional weight, which must broadcast to their shape."""
    if weight is None:
        return losses
    if broadcast_shapes(op, require_tensor(weight, op, arg)._shape, losses._shape) != losses._shape:
        raise InvalidArgumentError(f"{op}: {arg} must broadcast to {losses.shape}, but it is {weight.shape}.")
    return losses * in_dtype(weight, losses.dtype)


def hinge(x: Tensor) -> Tensor:
    return where(x <= 0, 0.0, x)


def reduce_losses(op: str, losses: Tensor, reduction: str, dtype: DType) -> Tensor:
    if reduction == "mean":
        losses = mean(losses, None, False)
    elif check_reduction(op, reduction) == "sum":
        losses = sum(losses, None, False)
    return in_dtype(losses, dtype)


def class_labels(op: str, label: Tensor, scores: object = None) -> Tensor:
    """Labels as int32 or int64. Floats are taken when they are whole numbers."""
    dtype = require_tensor(label, op, "label").dtype
    if dtype is int64 or dtype is int32:
        return label
    whole = cast(label, int64)
    if dtype.is_integer or dtype is bool_:
        return whole
    message = (
        f"{op}: label must hold whole class numbers, but some of its values are not. "
        "For probabilities, use cross_entropy with soft_label=True."
    )
    # Probabilities are about to fail on their shape, so a late error would come after that one.
    is_soft = reads_are_slow(label) and isinstance(scores, Tensor) and scores._shape == label._shape
    if is_soft and any_of(whole != label):
        raise InvalidArgumentError(message)
    return checked(whole, whole != label, message)


def whole_numbers(op: str, arg: str, x: Tensor) -> Tensor:
    """A tensor of any integer dtype, as int64."""
    if not require_tensor(x, op, arg).dtype.is_integer:
        raise InvalidTypeError(f"{op}: {arg} must have an integer dtype, not {x.dtype.name}.")
    return in_dtype(x, int64)


def counts(op: str, arg: str, x: Tensor, batch: int, low: int, high: int) -> Tensor:
    """One integer in [low, high] for each sample, as an int64 vector."""
    x = whole_numbers(op, arg, x)
    if x._numel != batch:
        raise InvalidArgumentError(f"{op}: {arg} must have {batch} entries, but it is {x.shape}.")
    x = reshape(x, (batch,))
    return checked(x, (x < low) | (x > high), f"{op}: each of {arg} must be in [{low}, {high}].")


def check_scores(op: str, input: Tensor) -> Tensor:
    if not require_tensor(input, op, "input").dtype.is_floating_point:
        raise InvalidTypeError(f"{op}: input must have a floating dtype, but it is {input.dtype.name}.")
    if input.ndim == 0:
        raise InvalidArgumentError(f"{op}: input needs an axis of classes, but it is 0-d.")
    return input


def scores(op: str, input: Tensor) -> Tensor:
    """The input of a classification loss, in the dtype that the loss is computed in."""
    return widen(check_scores(op, input))


def score_rows(op: str, input: Tensor) -> Tensor:
    """As `scores`, for a matrix with a row for each sample."""
    if require_tensor(input, op, "input").ndim != 2:
        raise InvalidArgumentError(f"{op}: input must have 2 axes, but it is {input.shape}.")
    return scores(op, input)


def class_weights(op: str, weight: Tensor, x: Tensor, axis: int) -> Tensor:
    if require_tensor(weight, op, "weight")._shape != (x._shape[axis],):
        raise InvalidArgumentError(
            f"{op}: weight must have one entry for each class, [{x._shape[axis]}], but it is {weight.shape}."
        )
    return in_dtype(weight, x.dtype)


def hard_label_losses(
    op: str,
    x: Tensor,
    label: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    axis: int,
    are_logarithms: bool = True,
    smoothing: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """The weighted loss of each label, given probabilities or their logarithms; and each label's weight."""
    check_label_shape(op, x._shape, require_tensor(label, op, "label")._shape, axis)
    label, counted = checked_labels(op, class_labels(op, label), x._shape[axis], ignore_index)
    if smoothing and not are_logarithms:
        x = log(where(reshape(counted, reduced_shape(x._shape, (axis,), True)), x, 1.0))
        are_logarithms = True
    picked = pick(x, label, axis)
    if not are_logarithms:
        picked = log(where(counted, picked, 1.0))
    if smoothing:
        picked = _smooth(picked, mean(x, axis, label.ndim == x.ndim), smoothing)
    losses = where(counted, 0.0 - picked, 0.0)
    if weight is None:
        return losses, counted
    return by_class(losses, label, counted, class_weights(op, weight, x, axis), smoothing)


def by_class(
    losses: Tensor, label: Tensor, counted: Tensor, weight: Tensor, smoothing: float = 0.0
) -> tuple[Tensor, Tensor]:
    """The losses times their labels' weights, and those weights. An ignored label must still be a class."""
    weights = take(weight, label, 0)
    if smoothing:
        weights = _smooth(weights, mean(weight, None, False), smoothing)
    weights = where(counted, weights, 0.0)
    return losses * weights, weights


def _smooth(own: Tensor, uniform: Tensor | float, smoothing: float) -> Tensor:
    return own * (1 - smoothing) + uniform * smoothing


def soft_label_losses(
    op: str, x: Tensor, label: Tensor, weight: Tensor | None, axis: int, use_softmax: bool, smoothing: float
) -> tuple[Tensor, Tensor | None]:
    """Each sample's weighted loss, keeping `axis`; and its weight, the dot product of label and `weight`."""
    if label._shape != x._shape:
        raise InvalidArgumentError(
            f"{op}: a soft label must have the input's shape, {x.shape}, but it is {label.shape}."
        )
    if not use_softmax or smoothing or weight is not None or label.dtype is not x.dtype:
        label = in_dtype(label, computed_in(x.dtype))
    if smoothing and x._numel:
        label = _smooth(label, 1 / x._shape[axis], smoothing)
    if use_softmax:
        losses = soft_cross_entropy(x, label, axis)
    else:  # An impossible class that the label also rules out adds 0, not 0 * -inf.
        losses = 0.0 - sum(label * log(where((label == 0) & (x == 0), 1.0, widen(x))), axis, True)
    if weight is None:
        return losses, None
    weight = reshape(class_weights(op, weight, label, axis), (x._shape[axis],) + (1,) * (x.ndim - 1 - axis))
    weights = sum(label * weight, axis, True)
    return losses * weights, weights


def reduce_weighted(op: str, losses: Tensor, weights: Tensor | None, reduction: str, dtype: DType) -> Tensor:
    """As reduce_losses, but the mean divides by the total weight."""
    if weights is None or reduction != "mean":
        return reduce_losses(op, losses, reduction, dtype)
    return in_dtype(sum(losses, None, False) / mean_divisor(weights, losses.dtype), dtype)
