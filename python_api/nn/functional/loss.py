"""Loss functions. `reduction` is "mean", "sum", or "none" for the loss of each element."""

import math

from dygrad._binding.api import api
from dygrad._binding.numbers import positive
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError, OutOfRangeError
from dygrad.kernels.core.layout import parse_axis, parse_int
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops import loss as ops
from dygrad.kernels.ops._axes import reduced_shape, widen
from dygrad.kernels.ops._labels import bad_label
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import exp, log
from dygrad.kernels.ops.reduction import sum
from dygrad.kernels.ops.softmax import log_softmax, softmax
from dygrad.kernels.ops.view import reshape
from dygrad.nn.functional._losses import (
    REDUCTIONS,
    by_class,
    check_number,
    check_reduction,
    check_scores,
    class_labels,
    class_weights,
    hard_label_losses,
    hinge,
    operands,
    reduce_losses,
    reduce_weighted,
    scores,
    soft_label_losses,
    weighted,
)

__all__ = [
    "gaussian_nll_loss",
    "poisson_nll_loss",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "kl_div",
    "l1_loss",
    "log_loss",
    "margin_ranking_loss",
    "mse_loss",
    "nll_loss",
    "smooth_l1_loss",
    "softmax_with_cross_entropy",
    "square_error_cost",
]


@api
def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """The cross-entropy between the labels and `softmax(input)`.

    Unlike in PyTorch, the classes are on the last axis by default, and soft labels need `soft_label=True`.

    Args:
        input: The logits, such as `[N, classes]`.
        label: Class numbers, in the input's shape without `axis` or with size 1 there.
        weight: A weight for each class. The mean then divides by the total weight of the labels.
        ignore_index: A class number that adds no loss, gradient or weight. If all labels are ignored, the
            mean is 0.
        reduction: "mean", "sum" or "none".
        soft_label: Whether the labels are distributions, in the input's shape.
        axis: The axis of the classes.
        use_softmax: False if the input already holds probabilities.
        label_smoothing: The share of each label that is spread evenly over the classes. When it is set, the
            label's shape and dtype say whether it is soft.
        name: Unused.

    Returns:
        A 0-d tensor. With "none" it has the label's shape, or size 1 on `axis` for soft or smoothed labels.

    Examples:
        >>> logits = dygrad.to_tensor([[0.0, 0.0], [9.0, 0.0]])
        >>> round(F.cross_entropy(logits, dygrad.to_tensor([1, -100])).item(), 4)  # log(2)
        0.6931
    """
    op = "cross_entropy"
    code = ops.MEAN if reduction == "mean" else REDUCTIONS.index(check_reduction(op, reduction))
    if weight is None and use_softmax and not soft_label and label_smoothing == 0:
        if require_tensor(label, op, "label").dtype is not int64:
            label = class_labels(op, label, input)
        return ops.cross_entropy(input, label, axis, ignore_index, code)

    x = check_scores(op, input)
    axis, ignore_index = parse_axis(axis, x.ndim, op), parse_int(ignore_index, op, "ignore_index")
    smoothing = check_number(op, "label_smoothing", label_smoothing, 0, 1)
    require_tensor(label, op, "label")
    if smoothing:
        soft_label = label._shape == x._shape and label.dtype.is_floating_point
    if soft_label:
        losses, weights = soft_label_losses(op, x, label, weight, axis, use_softmax, smoothing)
    elif weight is not None and use_softmax and not smoothing:
        label = class_labels(op, label, input)
        try:
            losses, counted = ops.cross_entropy(x, label, axis, ignore_index, ops.NONE), label != ignore_index
        except OutOfRangeError:
            raise bad_label(op, x._shape[axis], ignore_index) from None
        losses, weights = by_class(
            losses, where(counted, label, 0), counted, class_weights(op, weight, x, axis)
        )
    else:
        x = log_softmax(widen(x), axis) if use_softmax else widen(x)
        losses, weights = hard_label_losses(op, x, label, weight, ignore_index, axis, use_softmax, smoothing)
        if smoothing and reduction == "none":
            losses = reshape(losses, reduced_shape(x._shape, (axis,), True))
    return reduce_weighted(op, losses, weights, reduction, input.dtype)


@api
def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Tensor | tuple[Tensor, Tensor]:
    """The unreduced `cross_entropy`, and with `return_softmax` the softmax. Both modes are stable."""
    losses = cross_entropy(logits, label, None, ignore_index, "none", soft_label, axis)
    return (losses, softmax(logits, axis)) if return_softmax else losses


@api(precision=FLOAT32_AT_O1)
def nll_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Minus the log-probability of each label. The input is [N, C, ...], and the label [N, ...].

    `weight` and `ignore_index` are as in `cross_entropy`.
    """
    op = "nll_loss"
    x = scores(op, input)
    if x.ndim < 2:
        raise InvalidArgumentError(f"{op}: input must be [N, C, ...], but it is {x.shape}.")
    losses, weights = hard_label_losses(op, x, label, weight, parse_int(ignore_index, op, "ignore_index"), 1)
    if losses.ndim == x.ndim:
        losses = reshape(losses, reduced_shape(x._shape, (1,), False))
    return reduce_weighted(op, losses, weights, reduction, input.dtype)


@api
def mse_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """The squared error, `(input - label) ** 2`.

    Args:
        input: The predictions.
        label: The targets. They broadcast with `input`, so `[N]` against `[N, 1]` compares all pairs.
        reduction: "mean", "sum" or "none".
        name: Unused.

    Returns:
        A 0-d tensor, or with "none" one of the broadcast shape.

    Examples:
        >>> F.mse_loss(dygrad.to_tensor([1.0, 3.0]), dygrad.zeros([2])).item()
        5.0
    """
    x, y, dtype = operands("mse_loss", input, label)
    return reduce_losses("mse_loss", ops.squared_error(x, y), reduction, dtype)


@api
def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """The unreduced `mse_loss`."""
    x, y, dtype = operands("square_error_cost", input, label)
    return in_dtype(ops.squared_error(x, y), dtype)


@api(precision=FLOAT32_AT_O1)
def l1_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """abs(input - label), with broadcasting."""
    x, y, dtype = operands("l1_loss", input, label)
    return reduce_losses("l1_loss", abs(x - y), reduction, dtype)


@api
def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Tensor:
    """The Huber loss: half the squared error up to `delta`, and a line of slope `delta` beyond.

    With `is_huber=False` it is divided by `delta`, so that the slope is 1, and `delta=0` gives `l1_loss`.
    """
    op = "smooth_l1_loss"
    x, y, dtype = operands(op, input, label, same_shape=True)
    delta = check_number(op, "delta", delta, 0)
    if not is_huber and delta == 0:
        return reduce_losses(op, abs(x - y), reduction, dtype)
    losses = ops.huber(x, y, delta)
    return reduce_losses(op, losses if is_huber else losses / delta, reduction, dtype)


@api
def binary_cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """-label * log(input) - (1 - label) * log(1 - input), times `weight`. Each logarithm stops at -100."""
    op = "binary_cross_entropy"
    x, y, dtype = operands(op, input, label, same_shape=True)
    x = checked(
        x,
        (x < 0) | (x > 1),
        f"{op}: input must hold probabilities in [0, 1], but some of its values lie outside. "
        "For logits, use binary_cross_entropy_with_logits.",
    )
    return reduce_losses(op, weighted(op, ops.binary_cross_entropy(x, y), weight), reduction, dtype)


@api
def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The binary cross-entropy of `sigmoid(logit)`, computed without overflow.

    Args:
        logit: The scores, before any sigmoid.
        label: Targets in `[0, 1]`, shaped like `logit`.
        weight: Factors for the losses, which broadcast to them.
        reduction: "mean", "sum" or "none".
        pos_weight: Factors for the positive term only, such as one for each class.
        name: Unused.

    Returns:
        A 0-d tensor, or with "none" one shaped like `logit`.

    Examples:
        >>> F.binary_cross_entropy_with_logits(dygrad.to_tensor([-200.0]), dygrad.ones([1])).item()
        200.0
    """
    op = "binary_cross_entropy_with_logits"
    x, y, dtype = operands(op, logit, label, True, ("logit", "label"))
    if pos_weight is None:
        losses = ops.sigmoid_cross_entropy(x, y)
    else:
        # A logit that is infinite on the side of its label adds 0, not 0 * inf.
        x = where(((x == math.inf) & (y == 1)) | ((x == -math.inf) & (y == 0)), (y - 0.5) * 1e4, x)
        above = weighted(op, y, pos_weight, "pos_weight") * ops.sigmoid_cross_entropy(x, 1.0)
        losses = above + (1 - y) * ops.sigmoid_cross_entropy(x, 0.0)
    return reduce_losses(op, weighted(op, losses, weight), reduction, dtype)


@api(precision=FLOAT32_AT_O1)
def log_loss(input: Tensor, label: Tensor, epsilon: float = 1e-4, name: str | None = None) -> Tensor:
    """-label * log(input + epsilon) - (1 - label) * log(1 - input + epsilon), unreduced."""
    x, y, dtype = operands("log_loss", input, label, same_shape=True)
    epsilon = check_number("log_loss", "epsilon", epsilon, 0)
    return in_dtype((y - 1) * log(1 - x + epsilon) - y * log(x + epsilon), dtype)


@api(precision=FLOAT32_AT_O1)
def kl_div(
    input: Tensor, label: Tensor, reduction: str = "mean", log_target: bool = False, name: str | None = None
) -> Tensor:
    """label * (log(label) - input), for an input of log-probabilities. A label of 0 or less adds nothing.

    With `log_target` the label holds logarithms too. The reduction "batchmean" divides the sum by the size of
    the first axis, which gives the mean Kullback-Leibler divergence.
    """
    check_reduction("kl_div", reduction, (*REDUCTIONS, "batchmean"))
    x, y, dtype = operands("kl_div", input, label)
    absent = y == -math.inf if log_target else y <= 0
    y = where(absent, 1.0, y)
    probability, logarithm = (exp(y), y) if log_target else (y, log(y))
    losses = where(absent, 0.0, probability * (logarithm - where(absent, 0.0, x)))
    if reduction == "batchmean":
        return in_dtype(sum(losses, None, False) / (losses._shape[0] if losses.ndim else 1), dtype)
    return reduce_losses("kl_div", losses, reduction, dtype)


@api(precision=FLOAT32_AT_O1)
def margin_ranking_loss(
    input: Tensor,
    other: Tensor,
    label: Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """max(0, margin - label * (input - other)). A label is 1 where input should rank higher, and else -1."""
    op = "margin_ranking_loss"
    x, y, dtype = operands(op, input, other, names=("input", "other"))
    difference, sign, _ = operands(op, x - y, label)
    shortfall = check_number(op, "margin", margin) - sign * difference
    return reduce_losses(op, hinge(shortfall), reduction, dtype)


@api(precision=FLOAT32_AT_O1)
def poisson_nll_loss(
    input: Tensor,
    label: Tensor,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """rate - label * log(rate), where the rate is exp(input), or without `log_input` the input itself.

    `epsilon` is added to such an input under the logarithm. `full` adds Stirling's log(label!) above 1.
    """
    op = "poisson_nll_loss"
    x, y, dtype = operands(op, input, label, same_shape=True)
    epsilon = positive(epsilon, op, "epsilon")
    losses = exp(x) - y * x if log_input else x - y * log(x + epsilon)
    if full:
        count = where(y > 1, y, 1.0)
        losses = losses + where(y > 1, (count + 0.5) * log(count) - count + math.log(math.tau) / 2, 0.0)
    return reduce_losses(op, losses, reduction, dtype)


@api(precision=FLOAT32_AT_O1)
def gaussian_nll_loss(
    input: Tensor,
    label: Tensor,
    variance: Tensor,
    full: bool = False,
    epsilon: float = 1e-6,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """(log(variance) + (input - label) ** 2 / variance) / 2, and with `full` the constant log(2 pi) / 2.

    `variance` has the input's shape, or one value along its last axis. One below `epsilon` counts as that,
    and gets the gradient that it would have there.
    """
    op = "gaussian_nll_loss"
    x, y, dtype = operands(op, input, label)
    spread = in_dtype(floating(variance, op, "variance"), x.dtype)
    if spread._shape != x._shape:
        if spread._shape not in (x._shape[:-1], (*x._shape[:-1], 1)):
            raise InvalidArgumentError(
                f"{op}: variance must be {x.shape}, or that with one value or none along the last axis, "
                f"but it is {variance.shape}."
            )
        spread = reshape(spread, (*x._shape[:-1], 1))
    spread = checked(spread, spread < 0, f"{op}: variance must not be negative.")
    epsilon = check_number(op, "epsilon", epsilon, 0)
    spread = where(spread < epsilon, spread - spread.detach() + epsilon, spread)
    losses = (log(spread) + ops.squared_error(x, y) / spread) * 0.5
    return reduce_losses(op, losses + math.log(math.tau) / 2 if full else losses, reduction, dtype)
